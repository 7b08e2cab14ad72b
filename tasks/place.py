"""Puts an image's pixels on the ground, by the best method that its facts allow."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np
import pyproj
import shapely
from pyproj.exceptions import ProjError
from shapely import MultiPolygon, Point

from ..schemas.values import Georeference, ImageFacts, Stated
from .ground import Frame, metres_per_degree
from .orientation import stored_offsets
from .shapes import as_multipolygon

ToGround = Callable[[np.ndarray], np.ndarray]  # (x, y) pixels to (longitude, latitude).

MAX_TILT_DEGREES = 15  # Further from straight down, a level plane is too poor a guess.
_GPS_ERROR_M = 3.0
_MOSAIC_ERROR_M = 1.0  # A file does not say how well it was georeferenced.
_UNKNOWN_RANGE_M = 30.0
# Relative errors of scale.
_MOSAIC_SCALE_ERROR, _STATED_GSD_ERROR, _STATED_DISTANCE_ERROR = 0.02, 0.05, 0.15


@dataclass(frozen=True)
class Placement:
    method: str = "none"
    error_m: float | None = None
    to_ground: ToGround | None = None
    camera: Point | None = None
    gsd_mm: float | None = None  # The same everywhere; used where `to_ground` is unknown.
    scale_error: float | None = None  # None where the scale is a guess that settles no grade.

    def on_map(self, outline_px: MultiPolygon) -> MultiPolygon | None:
        if self.to_ground is None:
            return None
        # Long edges bend under a lens or a projection.
        placed = shapely.transform(outline_px.segmentize(256), self.to_ground)
        return as_multipolygon(shapely.make_valid(placed))

    def mm_per_px(self, at: Point) -> np.ndarray | None:
        """The 2 x 2 matrix that takes a step in pixels to one in millimetres."""
        if self.to_ground is None:
            return None if self.gsd_mm is None else np.eye(2) * self.gsd_mm
        lonlat = self.to_ground(np.array([[0, 0], [8, 0], [0, 8]]) + np.array([at.x, at.y]))
        return (lonlat[1:] - lonlat[0]) * metres_per_degree(lonlat[0, 1]) * 1000 / 8

    def gsd_at(self, at: Point) -> float | None:
        matrix = self.mm_per_px(at)
        return None if matrix is None else math.sqrt(abs(np.linalg.det(matrix)))


def place(facts: ImageFacts, stated: Stated) -> Placement:
    if facts.georeference and (placed := _from_georeference(facts, facts.georeference)):
        return placed
    tags = facts.camera
    unplaced, range_m = Placement(), stated.distance_m
    if stated.gsd_mm:
        unplaced = Placement(gsd_mm=stated.gsd_mm, scale_error=_STATED_GSD_ERROR)
        range_m = stated.gsd_mm * tags.focal_px / 1000 if tags.focal_px else range_m
    elif range_m and tags.focal_px:
        unplaced = Placement(
            gsd_mm=1000 * range_m / tags.focal_px, scale_error=_STATED_DISTANCE_ERROR
        )
    if tags.lon is None or tags.lat is None:
        return unplaced

    camera, height_m = Point(tags.lon, tags.lat), range_m or tags.above_take_off_m or 0
    looks_down = tags.pitch is not None and abs(tags.pitch + 90) <= MAX_TILT_DEGREES
    # The tangent of the angle out to a corner. A panorama's rays would miss the ground.
    spread = math.hypot(facts.width_px, facts.height_px) / 2 / (tags.focal_px or 1e-9)
    if looks_down and tags.yaw is not None and spread < 2 and 0.5 <= height_m <= 10_000:
        radius_m = height_m * spread
        # The compass is off by degrees, and the true surface is not at the take-off point's height.
        error_m = _GPS_ERROR_M + 0.05 * height_m + (0.1 if range_m else 0.3) * radius_m
        method = "tags_stated_range" if range_m else "tags_take_off_plane"
        to_ground = cast_onto_plane(facts, height_m)
        return replace(unplaced, method=method, error_m=error_m, to_ground=to_ground, camera=camera)
    error_m = _GPS_ERROR_M + (1.5 * range_m if range_m else _UNKNOWN_RANGE_M)
    return replace(unplaced, method="camera_position", error_m=error_m, camera=camera)


@lru_cache(maxsize=16)
def _to_wgs84(crs_wkt: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(crs_wkt, 4326, always_xy=True)


def _from_georeference(facts: ImageFacts, georeference: Georeference) -> Placement | None:
    """None when the CRS is missing or local, or the coordinates cannot be in it."""
    try:
        transformer = _to_wgs84(georeference.crs_wkt)
    except ProjError:
        return None
    affine = np.reshape(georeference.transform, (2, 3))

    def to_ground(points_px: np.ndarray) -> np.ndarray:
        x, y = (points_px @ affine[:, :2].T + affine[:, 2]).T
        return np.column_stack(transformer.transform(x, y))

    size = np.array([facts.width_px, facts.height_px])
    if not (
        np.abs(to_ground(size * np.array([[0, 0], [0, 1], [1, 0], [1, 1]]))) <= (180, 90)
    ).all():
        return None
    placement = Placement("georeferenced", None, to_ground, scale_error=_MOSAIC_SCALE_ERROR)
    gsd_mm = placement.gsd_at(Point(size / 2)) or 0
    return replace(placement, error_m=max(_MOSAIC_ERROR_M, 2 * gsd_mm / 1000))


def cast_onto_plane(facts: ImageFacts, height_m: float) -> ToGround:
    """Rays from a camera with a position and angles, onto a level plane `height_m` below it."""
    tags = facts.camera
    fx, fy, cx, cy, *distortion = tags.lens or (tags.focal_px or 0, tags.focal_px or 0, 0, 0)
    # The camera's forward, right and down, turned into north, east and down.
    turns = np.diag(np.radians([tags.roll or 0, tags.pitch or 0, tags.yaw or 0]))
    roll, pitch, yaw = (cv2.Rodrigues(turn)[0] for turn in turns)
    rotation, frame = yaw @ pitch @ roll, Frame(tags.lon or 0, tags.lat or 0)

    def to_ground(points_px: np.ndarray) -> np.ndarray:
        offsets = stored_offsets(
            points_px - (facts.width_px / 2, facts.height_px / 2), tags.orientation
        )
        ideal = _undistort((offsets - (cx, cy)) / (fx, fy), distortion)
        north, east, down = rotation @ np.vstack([np.ones(len(ideal)), ideal.T])
        return frame.degrees(np.column_stack([east, north]) * (height_m / down)[:, None])

    return to_ground


def _undistort(seen: np.ndarray, coefficients: list[float]) -> np.ndarray:
    """Invert Brown's lens model. OpenCV's five rounds leave a wide lens's corners pixels off."""
    if not coefficients:
        return seen
    k1, k2, p1, p2, k3 = coefficients
    ideal = seen
    for _ in range(40):
        x, y = ideal.T
        r2 = x**2 + y**2
        shift = [2 * p1 * x * y + p2 * (r2 + 2 * x**2), 2 * p2 * x * y + p1 * (r2 + 2 * y**2)]
        radial = np.maximum(1 + r2 * (k1 + r2 * (k2 + r2 * k3)), 0.5)
        ideal = (seen - np.column_stack(shift)) / radial[:, None]
    return ideal
