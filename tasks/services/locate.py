"""Locates one pixel of an image, with no database."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from shapely import Point

from ...config.errors import BadInputError
from ...schemas.values import Overrides
from ..georeference.ancillary.local import local_file, local_resolver
from ..georeference.types import Location
from ..ingest.discovery import download
from ..raster.reader import read_metadata


@dataclass(frozen=True)
class Located:
    """A pixel's location, why no better method was used, and the URIs of the files that were."""

    location: Location
    remarks: list[str]
    used: list[str]


def locate(
    image: Path,
    pixel: tuple[float, float],
    overrides: Overrides,
    poses: Path | None,
    surface: Path | None,
    height_m: float | None,
) -> Located:
    """Locate a pixel in the world. (0, 0) is the centre of the upright image's top-left pixel."""
    source, file = local_file(image)
    try:
        with tempfile.TemporaryDirectory(prefix="soffit-") as scratch:
            metadata = read_metadata(download(source, file, Path(scratch)))
    except BadInputError as error:
        raise BadInputError(f"{image}: {error}") from error
    x, y = pixel[0] + 0.5, pixel[1] + 0.5
    if not (0 <= x <= metadata.width_px and 0 <= y <= metadata.height_px):
        raise BadInputError(
            f"That pixel is outside the image, which is {metadata.width_px} x {metadata.height_px}"
        )

    with local_resolver([source], [file], poses, surface, height_m) as resolver:
        georeferenced = resolver.georeference(file.uri, metadata, overrides)
    if georeferenced.unread_notes:
        raise BadInputError(georeferenced.unread_notes)
    # An answer from anything but the file that the user named would mislead.
    for path in filter(None, (poses, surface)):
        for remark in georeferenced.remarks:
            if remark.startswith(f"{path.name} was not"):
                raise BadInputError(remark)
    location = georeferenced.placement.locate(Point(x, y))
    return Located(location, georeferenced.remarks, georeferenced.used)
