"""An image whose pixels cannot be put on a surface. It may still have a scale or a camera."""

from dataclasses import dataclass

import numpy as np
import shapely
from shapely import MultiPolygon, Point

from ..geometry.crs import LocalFrame, buffer_m
from .camera import Pose
from .types import NO_POINTS, Footprint, Location, Scale

_UNKNOWN_RANGE_M = 30.0
_HALF_VIEW = 1.0  # The tangent of the angle out to a picture's edge, for a wide lens.


@dataclass(frozen=True)
class CameraOnlyPlacement:
    pose: Pose | None
    position_error_m: float
    range_m: float | None
    scale: Scale | None

    @property
    def _reach_m(self) -> float:
        return 1.5 * self.range_m if self.range_m else _UNKNOWN_RANGE_M

    def locate(self, shape_px: Point | MultiPolygon, points_px: np.ndarray = NO_POINTS) -> Location:
        if (pose := self.pose) is None:
            return Location(scale=self.scale)
        error_m = self.position_error_m + self._reach_m
        return Location("camera_position", error_m, Point(pose.lon, pose.lat), scale=self.scale)

    def view(self, valid_px: MultiPolygon) -> Footprint:
        middle, pose = self.locate(valid_px), self.pose
        if pose is None:
            return Footprint(middle)
        if pose.rotation is None:
            return Footprint(
                middle, None, buffer_m(np.array([middle.position]), middle.error_m or 0)[0]
            )
        # What is behind the camera is not in the picture.
        rays = (
            np.array([(x, y, 1 / _HALF_VIEW) for x in (-1, 0, 1) for y in (-1, 0, 1)])
            @ pose.rotation.T
        )
        ends = rays[:, :2] / np.linalg.norm(rays, axis=1, keepdims=True) * self._reach_m
        wedge = shapely.MultiPoint(
            LocalFrame(pose.lon, pose.lat).degrees(np.vstack([ends, (0, 0)]))
        )
        return Footprint(
            middle, None, buffer_m(np.array([wedge.convex_hull]), self.position_error_m)[0]
        )
