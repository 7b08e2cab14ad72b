"""What placing an image gives: for the whole of it, and for one pixel or finding."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from shapely import MultiPolygon, Point
from shapely.geometry.base import BaseGeometry

NO_POINTS = np.empty((0, 2))


@dataclass(frozen=True)
class Scale:
    mm_per_px: np.ndarray  # The 2 x 2 matrix that takes a step in pixels to one on the surface.
    error: float | None  # Relative. None where it is a guess that settles no grade.

    @property
    def gsd_mm(self) -> float:
        (a, b), (c, d) = self.mm_per_px.tolist()
        return math.sqrt(abs(a * d - b * c))


@dataclass(frozen=True)
class Location:
    """Geometries are in degrees."""

    method: str = "none"
    error_m: float | None = None
    position: Point | None = None
    height_m: float | None = None
    scale: Scale | None = None
    outline: MultiPolygon | None = None
    sight: BaseGeometry | None = None  # Where the range is a guess: all that it may lie on.
    points: np.ndarray | None = None  # Longitude, latitude and height of those that were asked for.

    def summary(self) -> dict[str, str | float | None]:
        def rounded(value: float | None, places: int) -> float | None:
            return None if value is None else round(float(value), places)

        lon, lat = self.position.coords[0] if self.position else (None, None)
        return {
            "lon": rounded(lon, 9),
            "lat": rounded(lat, 9),
            "height_m": rounded(self.height_m, 3),
            "method": self.method,
            "error_m": rounded(self.error_m, 2),
            "gsd_mm": rounded(self.scale.gsd_mm if self.scale else None, 3),
        }


@dataclass(frozen=True)
class Footprint:
    """A whole image. Geometries are in degrees."""

    middle: Location = Location()
    footprint: MultiPolygon | None = None
    reach: BaseGeometry | None = None  # All the ground that it may show.
    from_above: bool = False


class Placement(Protocol):
    """Pixel shapes are of the upright image, with (0, 0) at its top-left corner."""

    def locate(
        self, shape_px: Point | MultiPolygon, points_px: np.ndarray = NO_POINTS
    ) -> Location: ...

    def view(self, valid_px: MultiPolygon) -> Footprint: ...
