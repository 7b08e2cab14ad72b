"""Between degrees and metres, over the size of a structure."""

from dataclasses import dataclass

import numpy as np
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


def grown(geometries: np.ndarray, by_m: np.ndarray | float) -> np.ndarray:
    """Each geometry in degrees, with all the ground within `by_m` of it."""
    scales = metres_per_degree(shapely.bounds(geometries)[:, 1])

    def scaled(shapes: np.ndarray, power: int) -> np.ndarray:
        points, owner = shapely.get_coordinates(shapes, return_index=True)
        return np.asarray(shapely.set_coordinates(shapes.copy(), points * scales[owner] ** power))

    return scaled(shapely.buffer(scaled(geometries, 1), by_m, quad_segs=4), -1)


@dataclass(frozen=True)
class Frame:
    """A flat map in metres east and north of a point."""

    lon: float
    lat: float

    @classmethod
    def around(cls, geometry: BaseGeometry) -> "Frame":
        west, south, east, north = geometry.bounds
        return cls((west + east) / 2, (south + north) / 2)

    def metres(self, geometry: BaseGeometry) -> BaseGeometry:
        scale = metres_per_degree(self.lat)
        return shapely.transform(geometry, lambda points: (points - (self.lon, self.lat)) * scale)

    def degrees(self, points_m: np.ndarray) -> np.ndarray:
        return points_m / metres_per_degree(self.lat) + (self.lon, self.lat)
