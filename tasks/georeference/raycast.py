"""Casts a photo's pixels onto the first surface that they hit, and says how far off that may be."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely
from shapely import MultiPolygon, Point
from shapely.geometry.base import BaseGeometry

from ..geometry.crs import LocalFrame, buffer_m
from ..geometry.polygons import as_multipolygon
from .camera import Camera
from .camera_only import CameraOnlyPlacement
from .surfaces.plane import Target
from .types import NO_POINTS, Footprint, Location, Scale

_LEAST_COSINE = 0.2  # Of the angle from a surface's normal; flatter views are held at this.
_THINNEST_M = 0.005  # On the map, a finding on a pier's face would be a line.
_FROM_ABOVE = 0.7  # The sine of the least dip, about 45 degrees.
_GRID = 13  # Rays along each side, for the footprint.


@dataclass(frozen=True)
class RaycastPlacement:
    camera: Camera
    targets: Sequence[Target]  # The best first.
    position_error_m: float
    angle_error: float  # In radians.
    otherwise: CameraOnlyPlacement
    stated_scale: Scale | None = None  # Stands in for that of a stated range.

    @property
    def _frame(self) -> LocalFrame:
        return LocalFrame(self.camera.pose.lon, self.camera.pose.lat)

    def locate(self, shape_px: Point | MultiPolygon, points_px: np.ndarray = NO_POINTS) -> Location:
        outline = shape_px.segmentize(128)  # Long edges bend under a lens.
        inside = shapely.get_coordinates(shape_px.point_on_surface())
        points = np.vstack([inside, points_px, shapely.get_coordinates(outline)])
        rays = self.camera.rays(points)
        # Each point once, or the two ends of a ring could land a hair apart.
        _, first, copies = np.unique(points, axis=0, return_index=True, return_inverse=True)
        for target in self.targets:
            lengths, normals = (
                each[copies] for each in target.surface.cast(self.camera.pose, rays[first])
            )
            if np.isfinite(lengths).mean() >= 0.5:
                break
        else:
            return self.otherwise.locate(shape_px)

        # At a structure's edge some rays fly past, to the ground far behind.
        typical = np.sort(lengths)[(np.isfinite(lengths).sum() - 1) // 2]
        sound = np.abs(lengths / typical - 1) < (0.3 if target.measured else np.inf)
        facing = -np.sign((normals * rays).sum(1, keepdims=True)) * normals
        normal = np.median(facing[sound], axis=0) - 1e-6 * rays[0]
        normal /= np.linalg.norm(normal)
        anchor = int(np.where(sound, np.hypot(*(points - inside).T), np.inf).argmin())
        spot = self._at(points[anchor], float(lengths[anchor]), normal, target)
        if isinstance(shape_px, Point):
            return spot

        on_plane = (normal @ rays[anchor]) / np.minimum(rays @ normal, -1e-3)
        lengths = np.where(sound, lengths, lengths[anchor] * np.clip(on_plane, 0.7, 1.3))
        asked, hits = np.split((rays * lengths[:, None])[1:], [len(points_px)])
        up_m = self.camera.pose.height_m or 0
        plan = shapely.set_coordinates(shapely.transform(outline, np.copy), hits[:, :2])
        mapped = as_multipolygon(shapely.make_valid(plan))
        if abs(normal[2]) < _LEAST_COSINE or mapped.is_empty:
            mapped = plan.convex_hull.buffer(_THINNEST_M, quad_segs=1)
        placed = as_multipolygon(shapely.transform(mapped, self._frame.degrees))
        return replace(
            spot,
            outline=placed,
            points=np.column_stack([self._frame.degrees(asked[:, :2]), asked[:, 2] + up_m]),
            sight=self._sight(placed) if target.guessed else None,
        )

    def _sight(self, seen: BaseGeometry) -> BaseGeometry:
        pose = self.camera.pose
        return shapely.GeometryCollection([seen, Point(pose.lon, pose.lat)]).convex_hull

    def _at(
        self, point_px: np.ndarray, length_m: float, normal: np.ndarray, target: Target
    ) -> Location:
        camera, pose = self.camera, self.camera.pose
        ray, *beside = camera.rays(point_px + np.array([[0, 0], [1, 0], [0, 1]]))
        cosine = max(float(-ray @ normal), _LEAST_COSINE)
        # A pixel's steps across the ray, slid along the ray onto the surface.
        across = (np.array(beside) - ray) * length_m
        steps = across + np.outer(across @ normal / cosine, ray)
        mm_per_px = 1000 * np.linalg.cholesky(steps @ steps.T)

        off_axis = float(np.arccos(np.clip(ray @ camera.rotation[:, 2], -1, 1)))
        lens_error = 0.01 if camera.lens.calibrated else 0.05
        sideways_m = self.position_error_m + length_m * (
            self.angle_error + lens_error * off_axis / 2
        )
        # Under a bump that faces the camera, the ground at large is still level.
        slant = min(cosine, max(abs(ray[2]), _LEAST_COSINE)) if target.name == "dsm" else cosine
        error_m = (sideways_m + target.error_m * float(np.hypot(*ray[:2]))) / slant
        if target.ranged:
            on_axis_m = sideways_m + (target.range_error_m or 0)
            error_m = float(np.interp(off_axis, (0, 0.25), (on_axis_m, max(error_m, on_axis_m))))

        scale_error = None
        if target.range_error_m is not None and (target.name != "dsm" or normal[2] > 0.5):
            stretch = 1 / cosine - 1
            range_error = target.range_error_m / (length_m * cosine)
            scale_error = lens_error + range_error + target.tilt_error * stretch
        scale = Scale(mm_per_px, scale_error if scale_error and scale_error < 1 else None)
        position = Point(self._frame.degrees(ray[:2] * length_m))
        return Location(
            f"{'poses' if pose.solved else 'tags'}_{target.name}",
            error_m,
            position,
            None if pose.height_m is None else pose.height_m + float(ray[2]) * length_m,
            self.stated_scale if self.stated_scale and target.name == "stated_range" else scale,
            sight=self._sight(position) if target.guessed else None,
        )

    def view(self, valid_px: MultiPolygon) -> Footprint:
        (width, height), steps = self.camera.size, np.linspace(0, 1, _GRID)
        points = np.dstack(np.meshgrid(steps * width, steps * height)).reshape(-1, 2)
        rays = self.camera.rays(points)
        middle = self.locate(Point(width / 2, height / 2))
        casts = ((each, each.surface.cast(self.camera.pose, rays)[0]) for each in self.targets)
        target, lengths = next((c for c in casts if np.isfinite(c[1]).mean() > 0.1), (None, None))
        if target is None or lengths is None:
            return replace(self.otherwise.view(valid_px), middle=middle)

        if middle.method == "camera_position":  # The middle looks past everything.
            nearest = np.where(np.isfinite(lengths), np.hypot(*(points - points.mean(0)).T), np.inf)
            middle = self.locate(Point(points[nearest.argmin()]))
        first = np.arange(_GRID**2).reshape(_GRID, _GRID)[:-1, :-1].ravel()
        cells = first[:, None] + (0, 1, _GRID + 1, _GRID)
        # A cell that spans a jump in range holds ground that the camera did not see.
        whole = lengths[cells].max(1) < 1.5 * lengths[cells].min(1)
        plan = rays[:, :2] * lengths[:, None]
        seen = shapely.convex_hull(shapely.multipoints(plan[cells[whole]]))
        united = shapely.union_all(shapely.buffer(seen, _THINNEST_M, quad_segs=1)).simplify(
            _THINNEST_M
        )
        footprint = as_multipolygon(shapely.transform(united, self._frame.degrees)) or None

        near = shapely.MultiPoint(self._frame.degrees(plan[np.isfinite(lengths)])).convex_hull
        reach = buffer_m(
            np.array([self._sight(near) if target.guessed else near]), middle.error_m or 0
        )[0]
        if target.guessed and np.isnan(lengths).any():  # What stands above the horizon.
            reach = shapely.union(reach, self.otherwise.view(valid_px).reach).convex_hull
        return Footprint(middle, footprint, reach, bool(self.camera.rotation[2, 2] <= -_FROM_ABOVE))
