"""Where one pixel of an image is."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from shapely import Point

from ...config.errors import BadInputError
from ...schemas.values import Stated
from ..georeference.ancillary.local import local_context, local_file
from ..georeference.types import Spot
from ..ingest.discovery import stage
from ..raster.reader import read_facts


@dataclass(frozen=True)
class Located:
    spot: Spot
    remarks: list[str]
    used: list[str]


def locate(
    image: Path,
    pixel: tuple[float, float],
    stated: Stated,
    poses: Path | None,
    surface: Path | None,
    height_m: float | None,
) -> Located:
    """(0, 0) is the middle of the upright image's top-left pixel."""
    source, file = local_file(image)
    try:
        with tempfile.TemporaryDirectory(prefix="soffit-") as scratch:
            facts = read_facts(stage(source, file, Path(scratch)))
    except BadInputError as error:
        raise BadInputError(f"{image}: {error}") from error
    x, y = pixel[0] + 0.5, pixel[1] + 0.5
    if not (0 <= x <= facts.width_px and 0 <= y <= facts.height_px):
        raise BadInputError(
            f"That pixel is outside the image, which is {facts.width_px} x {facts.height_px}"
        )

    with local_context([source], [file], poses, surface, height_m) as context:
        situated = context.situate(file.uri, facts, stated)
    if situated.unread_notes:
        raise BadInputError(situated.unread_notes)
    # To answer from something else than the file that the user named would mislead.
    for path in filter(None, (poses, surface)):
        if refusal := next(
            (r for r in situated.remarks if r.startswith(f"{path.name} was not")), None
        ):
            raise BadInputError(refusal)
    return Located(situated.placement.spot(Point(x, y)), situated.remarks, situated.used)
