"""Reads labels that were drawn in a GIS over an orthomosaic, as blocks of labelled pixels."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import shapely
from geopandas import GeoSeries
from rasterio import Affine, features

from ...config.errors import BadInputError
from ...models.bundles.manifest import PATCH_STRIDE_PX
from ...models.datasets.labelled import UNKNOWN, Annotated, LabelledImage, Region, class_name
from ...models.datasets.patches import CUT_PX
from ...models.inference.tiling import Box
from ..georeference.ancillary.local import local_file
from ..ingest.discovery import download
from ..inventory.readers import naming, read_table
from ..inventory.table import Hints
from ..raster.reader import Image, open_image

# Each block counts as a source photo. They share no pixel, so no two splits do.
_BLOCK_PX = CUT_PX + 6 * PATCH_STRIDE_PX
_CLASS_COLUMNS = ("class", "label", "defect", "category", "type")


@contextmanager
def open_drawn(
    layer: Path, ortho: Path, class_column: str | None, reduction: float
) -> Iterator[list[LabelledImage]]:
    """Yield the orthomosaic's blocks that hold a shape. Nobody may have looked at the rest."""
    names, shapes = _read_layer(layer, class_column)
    source, file = local_file(ortho)
    with (
        tempfile.TemporaryDirectory(prefix="soffit-") as scratch,
        open_image(download(source, file, Path(scratch)), ortho.name) as image,
    ):
        shapes, lock = _in_pixels(shapes, image), threading.Lock()

        def load(box: Box, inside: np.ndarray) -> Annotated:
            with lock:  # A GDAL dataset serves one thread at a time.
                rgb, valid = image.pixels.read(box, (box.width, box.height))
            regions = [Region(names[i], mask=_mask(shapes.item(i), box)) for i in inside.tolist()]
            nodata = [] if valid is None else [Region(UNKNOWN, mask=~valid)]
            return Annotated(rgb, regions + nodata)

        width, height = image.pixels.size
        side = round(_BLOCK_PX * reduction)
        tree, blocks = shapely.STRtree(shapes), []
        for top, left in product(range(0, height, side), range(0, width, side)):
            box = Box(left, top, left + side, top + side).within(width, height)
            inside = tree.query(shapely.box(left, top, box.right, box.bottom), "intersects")
            if len(inside):
                name = f"{ortho.stem}_{left}_{top}"
                blocks.append(LabelledImage(f"{name}.tif", partial(load, box, inside), group=name))
        if not blocks:
            raise BadInputError(f"No shape in {layer} lies on {ortho}")
        yield blocks


def _read_layer(layer: Path, class_column: str | None) -> tuple[list[str], GeoSeries]:
    with naming(layer):
        table = read_table(layer, Hints())
        wanted = [class_column.casefold()] if class_column else _CLASS_COLUMNS
        matches = [name for name in table.names if name.casefold() in wanted]
        if len(matches) != 1:
            columns = ", ".join(table.names)
            raise BadInputError(f"Name the column of classes with --class-column, from: {columns}")
        drawn = ~(table.shapes.isna() | table.shapes.is_empty)
        names = table.cells.loc[drawn, matches[0]]
        if len(blank := names.index[names == ""]):
            raise BadInputError(f"{blank[0]} has no class under '{matches[0]}'")
    return [class_name(name) for name in names], table.shapes.loc[drawn]


def _in_pixels(shapes: GeoSeries, image: Image) -> np.ndarray:
    place = image.metadata.georeference
    if place is None or not place.crs_wkt:
        raise BadInputError("The orthomosaic has no CRS, so the shapes cannot be laid on it")
    to_pixels = Affine.to_shapely(~Affine(*place.transform))
    return shapes.to_crs(place.crs_wkt).affine_transform(to_pixels).make_valid().to_numpy()


def _mask(shape: shapely.Geometry, box: Box) -> np.ndarray:
    """Rasterise a shape in a block. A crack drawn as a line counts as the pixels it touches."""
    corner = Affine.translation(box.left, box.top)
    drawn = features.rasterize([shape], (box.height, box.width), transform=corner, all_touched=True)
    return np.asarray(drawn) > 0
