"""Places an image whose pixels cannot be cast onto a surface."""

from dataclasses import dataclass

import numpy as np
from shapely import MultiPoint, MultiPolygon, Point

from ...config.thresholds import placement
from ..geometry.crs import LocalFrame
from .camera import Pose
from .types import NO_POINTS, Footprint, Location, Scale, grown

# Rays through the corners, edges and middle of a wide lens's image, 45 degrees to each side.
_WIDE_RAYS = np.array([(x, y, 1.0) for x in (-1, 0, 1) for y in (-1, 0, 1)])


@dataclass(frozen=True)
class CameraOnlyPlacement:
    """Gives each finding the camera's position and a uniform scale, where those are known."""

    pose: Pose | None
    position_error_m: float
    range_m: float | None
    scale: Scale | None

    @property
    def _reach_m(self) -> float:
        return placement.REACH_RATIO * self.range_m if self.range_m else placement.UNKNOWN_REACH_M

    def locate(self, shape_px: Point | MultiPolygon, points_px: np.ndarray = NO_POINTS) -> Location:
        if (pose := self.pose) is None:
            return Location(scale=self.scale)
        error_m = self.position_error_m + self._reach_m
        return Location("camera_position", error_m, Point(pose.lon, pose.lat), scale=self.scale)

    def footprint(self, valid_px: MultiPolygon) -> Footprint:
        middle = self.locate(valid_px)
        if (pose := self.pose) is None:
            return Footprint(middle)
        if pose.rotation is None:
            return Footprint(middle, reach=grown(Point(pose.lon, pose.lat), middle.error_m))
        rays = _WIDE_RAYS @ pose.rotation.T  # What is behind the camera is not in the image.
        ends = rays[:, :2] / np.linalg.norm(rays, axis=1, keepdims=True) * self._reach_m
        wedge = MultiPoint(LocalFrame(pose.lon, pose.lat).degrees(np.vstack([ends, (0, 0)])))
        return Footprint(middle, reach=grown(wedge.convex_hull, self.position_error_m))
