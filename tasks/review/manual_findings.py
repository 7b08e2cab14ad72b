"""A finding whose outline and class are a person's."""

from dataclasses import replace

import numpy as np
import shapely
import sqlalchemy as sa
from shapely import MultiPolygon

from ...config.errors import BadInputError
from ...config.settings import Settings
from ...schemas import bulk
from ...schemas.bulk import Row
from ...schemas.tables import crops, findings, images
from ...schemas.values import CrackSize, Crop, Finding
from ..geometry.polygons import as_multipolygon
from ..georeference.geolocation_grid import locate_by_grid
from ..georeference.stage import points_to_place, spot_columns
from ..measure.crack import measure_crack
from ..publish.evidence.source_pixels import Preview, best_pixels
from ..raster.previews import crop_of
from ..store import images as store


def outline_of(points: list[tuple[float, float]], is_line: bool, slack_px: float) -> MultiPolygon:
    """A line is widened by how far a click may miss the crack."""
    if len(set(points)) < (2 if is_line else 3):
        raise BadInputError("Click two points or more along a crack, or three around anything else")
    shape = shapely.LineString(points).buffer(slack_px, 2) if is_line else shapely.Polygon(points)
    return as_multipolygon(shapely.make_valid(shape))


def add_finding(
    connection: sa.Connection,
    image_id: int,
    defect_class: str,
    outline_px: MultiPolygon,
    settings: Settings,
    like: Row = None,
) -> int:
    """`like` is a finding with the same outline, whose crop, element and surface it takes."""
    image = connection.execute(sa.select(images).filter_by(id=image_id)).first()
    if image is None or image.method is None:
        raise BadInputError("That image is not stored")
    if (outline_px := as_multipolygon(outline_px & image.valid_px)).area < 4:
        raise BadInputError("That outline holds none of the image")
    finding = Finding(defect_class, 1.0, outline_px, like and like.apparent_element)
    if like:  # A person's class does not make a patch head's outline fit to measure.
        finding = replace(
            finding, apparent_material=like.apparent_material, from_patches=like.from_patches
        )
    with best_pixels(connection, image, settings) as pixels:
        crop = _crop_of(connection, like.id) if like else crop_of(outline_px, pixels)
        if defect_class == "crack" and not finding.from_patches:
            size = measure_crack(outline_px, pixels)
            if isinstance(pixels, Preview) and pixels.reduction > 1.2:
                size = _unsure(size, pixels.reduction)
            finding = replace(finding, crack=size)
    (key,) = store.add_findings(connection, image_id, [finding], [crop])
    row = connection.execute(sa.select(findings).filter_by(id=key)).one()
    spot = locate_by_grid(image, outline_px, points_to_place(row))
    model_class = like and (like.model_class or (None if like.added else like.defect_class))
    origin = {"added": True, "model_class": model_class}
    bulk.update(connection, findings, [spot_columns(row, spot) | origin])
    return key


def _crop_of(connection: sa.Connection, finding: int) -> Crop:
    columns = crops.c["jpeg", "box", "detail", "detail_box"]
    return Crop(*connection.execute(sa.select(*columns).filter_by(finding=finding)).one())


def _unsure(size: CrackSize, reduction: float) -> CrackSize:
    """The preview's pixels are larger than those that the interval allows for."""
    lows = np.maximum(np.array([size.width_low_px, size.max_width_low_px]) - 2 * reduction, 0)
    return replace(size, width_low_px=float(lows[0]), max_width_low_px=float(lows[1]))
