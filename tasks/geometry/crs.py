"""Between degrees and metres, over the size of a structure."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyproj
import shapely
from shapely.geometry.base import BaseGeometry

_EQUATOR_RADIUS_M = 6_378_137.0  # WGS 84.
_ECCENTRICITY_SQUARED = 0.00669437999014


def metres_per_degree(lat: float | np.ndarray) -> np.ndarray:
    """East and north, along the last axis."""
    phi = np.radians(lat)
    flattened = 1 - _ECCENTRICITY_SQUARED * np.sin(phi) ** 2
    east = np.cos(phi) / np.sqrt(flattened)
    north = (1 - _ECCENTRICITY_SQUARED) / flattened**1.5
    return np.radians(_EQUATOR_RADIUS_M) * np.stack([east, north], axis=-1)


def buffer_m(geometries: np.ndarray, by_m: np.ndarray | float) -> np.ndarray:
    """Each geometry in degrees, with all the ground within `by_m` of it."""
    scales = metres_per_degree(shapely.bounds(geometries)[:, 1])

    def scaled(shapes: np.ndarray, power: int) -> np.ndarray:
        points, owner = shapely.get_coordinates(shapes, return_index=True)
        return np.asarray(shapely.set_coordinates(shapes.copy(), points * scales[owner] ** power))

    return scaled(shapely.buffer(scaled(geometries, 1), by_m, quad_segs=4), -1)


@dataclass(frozen=True)
class LocalFrame:
    """A flat map in metres east and north of a point."""

    lon: float
    lat: float

    @classmethod
    def around(cls, geometry: BaseGeometry) -> "LocalFrame":
        west, south, east, north = geometry.bounds
        return cls((west + east) / 2, (south + north) / 2)

    def metres(self, geometry: BaseGeometry) -> BaseGeometry:
        scale = metres_per_degree(self.lat)
        return shapely.transform(geometry, lambda points: (points - (self.lon, self.lat)) * scale)

    def degrees(self, points_m: np.ndarray) -> np.ndarray:
        return points_m / metres_per_degree(self.lat) + (self.lon, self.lat)


@lru_cache(maxsize=32)
def _to_wgs84(crs: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(crs, 4326, always_xy=True)


@dataclass(frozen=True)
class ProjectedCrs:
    """The coordinates of a file: a CRS, less an offset. Raises ProjError if it is not on Earth."""

    crs: str
    offset: tuple[float, float, float] = (0, 0, 0)

    @classmethod
    def utm(cls, lon: float, lat: float) -> "ProjectedCrs":
        return cls(f"EPSG:{(32601 if lat >= 0 else 32701) + int((lon + 180) // 6) % 60}")

    @property
    def height_unit_m(self) -> float:
        """That of its vertical axis; without one, that of a projection's other axes."""
        crs = pyproj.CRS(self.crs)
        has_unit = len(crs.axis_info) > 2 or crs.is_projected
        return crs.axis_info[-1].unit_conversion_factor if has_unit else 1.0

    def degrees(self, points: np.ndarray) -> np.ndarray:
        x, y = (points[:, :2] + self.offset[:2]).T
        return np.column_stack(_to_wgs84(self.crs).transform(x, y))

    def coordinates(self, degrees: np.ndarray) -> np.ndarray:
        points = _to_wgs84(self.crs).transform(degrees[:, 0], degrees[:, 1], direction="INVERSE")
        return np.column_stack(points) - self.offset[:2]

    def world(self, points: np.ndarray) -> np.ndarray:
        """Longitude, latitude and height in metres. The heights keep their datum."""
        heights = (points[:, 2] + self.offset[2]) * self.height_unit_m
        return np.column_stack([self.degrees(points), heights])

    def turn_at(self, point: np.ndarray) -> np.ndarray:
        """The rotation from its axes to east, north and up. Grid north is not true north."""
        here, beyond = self.degrees(point[:2] + np.array([[0, 0], [0, 1e-3]]))
        east, north = (beyond - here) * metres_per_degree(here[1])
        sine, cosine = np.array([east, north]) / np.hypot(east, north)
        return np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])
