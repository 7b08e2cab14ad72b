"""A georeferenced raster."""

from dataclasses import dataclass, replace

import numpy as np
import shapely
from pyproj.exceptions import ProjError
from shapely import MultiPolygon, Point

from ...schemas.values import ImageMetadata
from ..geometry.crs import ProjectedCrs, buffer_m, metres_per_degree
from ..geometry.polygons import as_multipolygon
from .types import NO_POINTS, Footprint, Location, Scale

_ERROR_M = 1.0  # A file does not say how well it was georeferenced.
_SCALE_ERROR = 0.02


@dataclass(frozen=True)
class OrthomosaicPlacement:
    grid: ProjectedCrs
    affine: np.ndarray
    middle: Point

    @classmethod
    def of(cls, metadata: ImageMetadata) -> "OrthomosaicPlacement | None":
        """None when the CRS is missing or local, or the coordinates cannot be in it."""
        if metadata.georeference is None:
            return None
        size = np.array([metadata.width_px, metadata.height_px])
        affine = np.reshape(metadata.georeference.transform, (2, 3))
        mosaic = cls(ProjectedCrs(metadata.georeference.crs_wkt), affine, Point(size / 2))
        try:
            corners = mosaic.degrees(size * np.array([[0, 0], [0, 1], [1, 0], [1, 1]]))
        except ProjError:
            return None
        return mosaic if (np.abs(corners) <= (180, 90)).all() else None

    def degrees(self, points_px: np.ndarray) -> np.ndarray:
        return self.grid.degrees(points_px @ self.affine[:, :2].T + self.affine[:, 2])

    def pixels(self, degrees: np.ndarray) -> np.ndarray:
        shifted = self.grid.coordinates(degrees) - self.affine[:, 2]
        return np.linalg.solve(self.affine[:, :2], shifted.T).T

    def locate(self, shape_px: Point | MultiPolygon, points_px: np.ndarray = NO_POINTS) -> Location:
        at = shapely.get_coordinates(shape_px.centroid)
        lonlat = self.degrees(at + np.array([[0, 0], [8, 0], [0, 8]]))
        steps_mm = (lonlat[1:] - lonlat[0]) * metres_per_degree(lonlat[0, 1]) * 1000 / 8
        scale = Scale(steps_mm, _SCALE_ERROR)
        spot = Location(
            "georeferenced", max(_ERROR_M, scale.gsd_mm / 500), Point(lonlat[0]), None, scale
        )
        if isinstance(shape_px, Point):
            return spot
        points = np.column_stack([self.degrees(points_px), np.zeros(len(points_px))])
        return replace(spot, outline=self._on_map(shape_px), points=points)

    def _on_map(self, outline_px: MultiPolygon) -> MultiPolygon:
        # Long edges bend under a projection.
        placed = shapely.transform(outline_px.segmentize(256), self.degrees)
        return as_multipolygon(shapely.make_valid(placed))

    def view(self, valid_px: MultiPolygon) -> Footprint:
        middle, footprint = self.locate(self.middle), self._on_map(valid_px) or None
        reach = buffer_m(np.array([footprint]), middle.error_m or 0)[0] if footprint else None
        return Footprint(middle, footprint, reach, from_above=True)
