"""Traces the crack that a person's rough line follows."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
import shapely

from ...config.errors import BadInputError
from ...models.inference.sliding_window import Pixels
from ..detect.dark_paths import darkest_paths, darkness_in, strip_between

_MISS_PX = 8  # How far a point may be from the crack.
_STRAY_SHARE, _MOST_STRAY_PX = 0.15, 100  # And the crack from a segment, by the segment's length.
_FINE_PX, _WIDEST_PX = 11, 65
_SMOOTH_PX = 7
_DARKEST_SHARE = 0.7  # Of the darkness at the points. More would let a joint beside the crack win.


@dataclass(frozen=True)
class Trace:
    """The darkest path along a line."""

    path_px: np.ndarray  # (x, y), about a pixel apart.
    width_px: float  # Roughly.
    contrast: float  # Its darkness over that of the darkest path beside it.


def trace_along(pixels: Pixels, line_px: np.ndarray) -> Trace:
    """Follow the darkest path near a line of (x, y) points, where (0, 0) is the image's corner."""
    points, size = np.asarray(line_px, float), np.array(pixels.size)
    if points.shape[1:] != (2,) or not np.isfinite(points).all():
        raise BadInputError("Give the line as a list of (x, y) points in pixels")
    if (points < -_MISS_PX).any() or (points > size + _MISS_PX).any():
        raise BadInputError(f"The line leaves the image of {size[0]} x {size[1]} pixels")
    points = points.clip(0, size)
    if not len(points) or np.ptp(points, axis=0).max() < _MISS_PX:
        raise BadInputError(f"Give two points or more along the crack, {_MISS_PX} pixels apart")
    corners = shapely.get_coordinates(shapely.LineString(points).simplify(_MISS_PX / 4))
    segments = [_follow(np.array(ends), pixels) for ends in pairwise(corners)]
    paths = [each.path_px for each in segments]
    path = size - abs(size - abs(np.concatenate(paths)))  # Past the edge lies a mirror image.
    width_px, contrast = np.average(
        [(each.width_px, each.contrast) for each in segments], 0, list(map(len, paths))
    )
    return Trace(
        cv2.blur(path, (1, _SMOOTH_PX), borderType=cv2.BORDER_REPLICATE), width_px, contrast
    )


def _follow(ends: np.ndarray, pixels: Pixels) -> Trace:
    """Trace the darkest path along one straight segment."""
    stray = _MISS_PX + int(min(_STRAY_SHARE * np.hypot(*(ends[1] - ends[0])), _MOST_STRAY_PX))
    middle, lane = 3 * stray + _WIDEST_PX // 2, 2 * stray + 1
    strip = strip_between(ends, 1, middle)
    fine, wide = (darkness_in(strip, 1, pixels, widest) for widest in (_FINE_PX, _WIDEST_PX))
    wide -= np.median(wide)
    darkness = fine + np.maximum(wide, 0) / 2
    # The crack's own lane, and one to each side that even a wide crack does not reach.
    lanes = np.stack(
        [darkness[:, :lane], darkness[:, middle - stray :][:, :lane], darkness[:, -lane:]], 1
    )
    one_side, own, other_side = darkest_paths(lanes, _MISS_PX)[1] + 1
    at_points = darkness[[0, -1], middle - _MISS_PX : middle + _MISS_PX + 1].max()
    columns, _ = darkest_paths(np.minimum(lanes, _DARKEST_SHARE * at_points), _MISS_PX)
    rows, columns = np.arange(len(strip)), columns + middle - stray

    # The valley is the run of columns around the path that are over half as dark as the crack.
    dark = wide > max(np.median(wide[rows, columns]), 2) / 2
    dark[rows, columns] = True
    runs = np.cumsum(~dark, axis=1)
    valley = dark & (runs == runs[rows, columns][:, None])
    widths_px = valley.sum(axis=1)
    width_px = int(np.median(widths_px))
    columns += (valley.argmax(axis=1) + widths_px // 2 - columns).clip(
        -(width_px // 2), width_px // 2
    )
    return Trace(strip[rows, columns], width_px, float(own / min(one_side, other_side)))
