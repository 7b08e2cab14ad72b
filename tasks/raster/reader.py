"""Opens a JPEG, PNG or TIFF: its metadata at once, its pixels by the window."""

import datetime
import math
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS
from rasterio.enums import ColorInterp
from rasterio.errors import CRSError, RasterioError
from rasterio.io import DatasetReader
from rasterio.session import DummySession

from ...config.errors import BadInputError, first_line
from ...schemas.values import Georeference, ImageMetadata
from ..ingest.discovery import DSM_NAME
from .capture_date import capture_date
from .decode import FileLevel, OnAlive
from .exif import camera_tags, is_thermal, read_xmp
from .limits import check_layout, check_work
from .overviews import chunks_of, in_memory, on_disk
from .windows import RasterPixels

MAX_WHOLE_PIXELS = 50_000_000  # Anything larger is read by the window.
MAX_BANDS = 16
# Others, such as VRT, could make a file in the bucket read other files or addresses.
_DRIVERS = ["GTiff", "JPEG", "PNG"]
# The PNG optimisation would hide a file that is cut short.
_GDAL = {"GDAL_CACHEMAX": 128 * 2**20, "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO"}
_ELEVATION_NAME = re.compile(rf"{DSM_NAME.pattern}|(?<![a-z])dtm(?![a-z])", re.IGNORECASE)


class _QuietReader(DatasetReader):
    def _has_gcps_or_rpcs(self) -> bool:
        # Otherwise rasterio warns that each photo is no map, and a warnings filter is global.
        return True


class NotImageryError(BadInputError):
    """A sound file that is not a picture to inspect."""


@dataclass(frozen=True)
class Image:
    """An open image: its metadata, and its pixels."""

    metadata: ImageMetadata
    pixels: RasterPixels


@contextmanager
def open_image(path: Path, name: str, on_alive: OnAlive | None = None) -> Iterator[Image]:
    """Open a staged file whose own name is `name`. Its folder is used as scratch space.

    `on_alive` is called for every chunk that is read, both here and later from the pixels.
    """
    if path.stat().st_size == 0:
        raise BadInputError("The file is empty")
    with gdal_options(), ExitStack() as stack:
        try:
            dataset = stack.enter_context(open_raster(path))
        except RasterioError as error:
            raise BadInputError(_why_not_opened(path, error)) from error
        try:
            metadata = _metadata_of(dataset, path)
            _check_picture(dataset, metadata, name)
            orientation = metadata.camera.orientation
            check_layout(dataset, orientation)
            file = FileLevel(dataset)
            on_alive = on_alive or (lambda: None)
            if dataset.width * dataset.height <= MAX_WHOLE_PIXELS or orientation != 1:
                pyramid = in_memory(file.whole(orientation))
            else:
                file.find_absent_blocks(on_alive)
                chunks = chunks_of(file)
                check_work(chunks, path.stat().st_size)
                pyramid = on_disk(file, chunks, path.parent, stack, on_alive)
            is_map = metadata.georeference is not None
            yield Image(metadata, RasterPixels(pyramid, is_map, on_alive))
        except (RasterioError, CPLE_BaseError) as error:
            raise BadInputError(f"The file is cut short or damaged: {_cause(error)}") from error


def gdal_options(**more: str) -> rasterio.Env:
    """Return GDAL's environment, with no session: rasterio's would look for AWS credentials."""
    return rasterio.Env(session=DummySession(), **_GDAL, **more)  # pyright: ignore


def open_raster(path: Path | str, overviews: bool = False) -> DatasetReader:
    """Open a JPEG, PNG or TIFF. Its own overviews may be stale, so they are only fit to view."""
    return _QuietReader(path, driver=_DRIVERS, **({} if overviews else {"OVERVIEW_LEVEL": "NONE"}))


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return re.sub(r"^\S*image\.\w+[:,] ?| \(this error can be.*", "", first_line(error))


def _why_not_opened(path: Path, error: RasterioError) -> str:
    if "not recognized" in str(error):
        return f"It is named {path.suffix}, but holds no JPEG, PNG or TIFF image"
    return f"The file is cut short or damaged: {_cause(error)}"


def read_metadata(path: Path) -> ImageMetadata:
    """Read a staged file's metadata without its pixels, whether or not it is a picture to scan."""
    try:
        with gdal_options(), open_raster(path) as dataset:
            return _metadata_of(dataset, path)
    except RasterioError as error:
        raise BadInputError(_why_not_opened(path, error)) from error


def _tags(dataset: DatasetReader) -> tuple[dict[str, str], dict[str, str]]:
    xmp = read_xmp("".join(dataset.tags(ns="xml:XMP").values()))
    return dataset.tags(ns="EXIF") | dataset.tags(), xmp


def _metadata_of(dataset: DatasetReader, path: Path) -> ImageMetadata:
    exif, xmp = _tags(dataset)
    size = dataset.width, dataset.height
    georeference = georeference_of(dataset, path)
    camera = camera_tags(exif, xmp, size)
    if georeference:  # Its transform is of the pixels as stored.
        camera = replace(camera, orientation=1)
    width, height = size[::-1] if camera.orientation > 4 else size
    date, remark = capture_date(exif, xmp, datetime.date.today())
    return ImageMetadata(width, height, date, georeference, camera, remark)


def _check_picture(dataset: DatasetReader, metadata: ImageMetadata, name: str) -> None:
    is_picture = dataset.dtypes[0] in ("uint8", "uint16")
    is_map = metadata.georeference is not None
    if is_thermal(*_tags(dataset), name):
        raise NotImageryError("A thermal photo; the models are trained on visible light")
    if dataset.count < 3 and (not is_picture or (is_map and _ELEVATION_NAME.search(name))):
        raise NotImageryError(
            "An elevation model or other measurements. To place photos on it, put dsm in its name"
        )
    if not is_picture:
        raise BadInputError(
            f"Its pixels are {dataset.dtypes[0]}: save it with 8 or 16 bit integers"
        )
    if ColorInterp.cyan in dataset.colorinterp or dataset.count > MAX_BANDS:
        raise BadInputError(f"Its {dataset.count} bands are not RGB or grey: save it as RGB")


def georeference_of(dataset: DatasetReader, path: Path) -> Georeference | None:
    """Return a map's CRS and transform, with the CRS from a .prj if need be. A photo has none."""
    transform = dataset.transform
    if transform.is_identity or transform.is_degenerate or not all(map(math.isfinite, transform)):
        return None
    crs, prj = dataset.crs, path.with_suffix(".prj")
    if not crs and prj.exists():
        try:
            crs = CRS.from_wkt(prj.read_text("utf-8-sig"))
        except (CRSError, UnicodeError) as error:
            raise BadInputError(f"Its .prj file holds no CRS: {first_line(error)}") from error
    return Georeference(crs.to_wkt() if crs else "", tuple(transform)[:6])
