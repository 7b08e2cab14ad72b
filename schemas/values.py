"""The values that pass between the steps."""

import datetime
from dataclasses import dataclass
from enum import StrEnum

from shapely import MultiPolygon


class Outcome(StrEnum):
    PENDING = "pending"  # Listed, and not yet taken.
    DONE = "done"
    DUPLICATE = "duplicate"
    SKIPPED = "skipped"
    FAILED = "failed"


@dataclass(frozen=True)
class Stated:
    """What the user said about the images of a run."""

    asset_id: str | None = None
    date: datetime.date | None = None
    gsd_mm: float | None = None
    distance_m: float | None = None


@dataclass(frozen=True)
class Georeference:
    crs_wkt: str
    transform: tuple[float, ...]  # Affine a to f, from pixel corners to map coordinates.


@dataclass(frozen=True)
class CameraTags:
    """What a photo says of how it was taken. Angles are in degrees; pitch -90 is straight down."""

    lon: float | None = None
    lat: float | None = None
    above_take_off_m: float | None = None
    yaw: float | None = None
    pitch: float | None = None
    roll: float | None = None
    focal_px: float | None = None
    lens: tuple[float, ...] | None = None  # fx, fy, cx, cy from the centre, k1, k2, p1, p2, k3.
    orientation: int = 1  # EXIF's: how the stored pixels were turned upright.


@dataclass(frozen=True)
class ImageFacts:
    """All that placing an image needs, so that it can be placed again without its pixels."""

    width_px: int  # Upright, like every pixel coordinate in Soffit.
    height_px: int
    captured_on: datetime.date | None = None
    georeference: Georeference | None = None
    camera: CameraTags = CameraTags()


@dataclass(frozen=True)
class CrackSize:
    length_px: float
    width_px: float  # Typical.
    max_width_px: float
    # The interval that the pixels leave open for the greatest width.
    max_width_low_px: float
    max_width_high_px: float


@dataclass(frozen=True)
class Finding:
    """What one image shows. In `outline`, (0, 0) is the top-left corner of the image."""

    defect_class: str
    score: float
    outline: MultiPolygon
    element: str | None = None
    apparent_severity: str | None = None
    crack: CrackSize | None = None
