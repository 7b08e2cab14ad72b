"""A crack's centre line."""

import cv2
import numpy as np
import shapely
from shapely import MultiLineString

from ...models.inference.tiling import Box
from .chains import chains, joined
from .thinning import thin

_TANGENT_RADIUS_PX = 5
_STAIRS_PX = 0.9  # Enough to straighten the steps of a line of pixels.
_LEAST_PANEL_PX = 30  # A smaller loop is a crack passing both sides of a stone.
_LEAST_PANELS = 3
_DY, _DX = np.indices((2 * _TANGENT_RADIUS_PX + 1,) * 2).reshape(2, -1) - _TANGENT_RADIUS_PX
_MOMENTS = np.array([2 * _DX * _DY, _DX**2 - _DY**2], np.float32).T


class Skeleton:
    """The middle of a mask of 0 and 1."""

    def __init__(self, mask: np.ndarray, core: Box) -> None:
        pad = _TANGENT_RADIUS_PX
        self._line = cv2.copyMakeBorder(mask, pad, pad, pad, pad, cv2.BORDER_CONSTANT)
        rows, columns = np.divmod(thin(self._line), self._line.shape[1])
        x, y = columns - pad, rows - pad
        inside = (core.left <= x) & (x < core.right) & (core.top <= y) & (y < core.bottom)
        self.points = np.column_stack([x[inside], y[inside]])  # Those within `core`.

    def tangents(self, points: np.ndarray) -> np.ndarray:
        """Its unit direction at some of its points."""
        width = self._line.shape[1]
        places = (points + _TANGENT_RADIUS_PX) @ (1, width)
        near = self._line.take(places[:, None] + (_DY * width + _DX))
        angle = np.arctan2(*(near.astype(np.float32) @ _MOMENTS).T.astype(float)) / 2
        return np.column_stack([np.cos(angle), np.sin(angle)])


def centre_line(pixels: np.ndarray, spur_px: float) -> MultiLineString:
    """Joins a skeleton's pixels. A branch under `spur_px` is a bump of the mask, and is cut."""
    parts = chains(pixels)
    if len(parts) > 1:
        parts = _without_spurs(parts, spur_px)
    rings = shapely.is_closed(parts)  # Only these can collapse, and guarding against that is slow.
    parts[rings] = shapely.simplify(parts[rings], _STAIRS_PX)
    parts[~rings] = shapely.simplify(parts[~rings], _STAIRS_PX, preserve_topology=False)
    return MultiLineString(list(parts))


def _without_spurs(parts: np.ndarray, spur_px: float) -> np.ndarray:
    ends = shapely.get_coordinates(shapely.get_point(parts[:, None], [0, -1]))
    _, nodes, degrees = np.unique(ends @ (1, 1j), return_inverse=True, return_counts=True)
    free_ends = (degrees[nodes].reshape(-1, 2) == 1).sum(1)
    spurs = (free_ends == 1) & (shapely.length(parts) < spur_px)
    return joined(parts[~spurs]) if spurs.any() and not spurs.all() else parts


def pattern_spacing_px(line: MultiLineString) -> float | None:
    """Of map cracking: the side of a typical panel that the cracks enclose."""
    sides = np.sqrt(shapely.area(shapely.get_parts(shapely.polygonize(shapely.get_parts(line)))))
    panels = sides[sides >= _LEAST_PANEL_PX]
    return float(np.median(panels)) if len(panels) >= _LEAST_PANELS else None


def steps_of(line: MultiLineString) -> np.ndarray:
    if shapely.get_num_geometries(line) == 1:
        points = shapely.get_coordinates(line)
        return points[1:] - points[:-1]
    points, parts = shapely.get_coordinates(shapely.get_parts(line), return_index=True)
    return np.diff(points, axis=0)[np.diff(parts) == 0]


def direction(steps: np.ndarray) -> float:
    """The main direction of (x, y) steps: degrees from y towards x, from 0 up to 180."""
    turned = steps[:, 1] + 1j * steps[:, 0]
    doubled = (turned**2 / np.maximum(np.abs(turned), 1e-12)).sum()
    return round(float(np.degrees(np.angle(doubled))) / 2, 1) % 180
