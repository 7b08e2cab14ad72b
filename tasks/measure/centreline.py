"""A crack's centre line, its direction, and the spacing of map cracking."""

import numpy as np
import shapely
from shapely import MultiLineString

from .skeleton import chains, merge_lines

_STAIRS_PX = 0.9  # Enough to straighten the steps of a line of pixels.
_LEAST_PANEL_PX = 30  # A smaller loop is a crack passing both sides of a stone.
_LEAST_PANELS = 3


def centre_line(pixels: np.ndarray, spur_px: float) -> MultiLineString:
    """Join a skeleton's pixels into lines, without the branches shorter than `spur_px`."""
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
    return merge_lines(parts[~spurs]) if spurs.any() and not spurs.all() else parts


def pattern_spacing_px(line: MultiLineString) -> float | None:
    """Return the side of a typical panel of map cracking, or None if there are too few panels."""
    sides = np.sqrt(shapely.area(shapely.get_parts(shapely.polygonize(shapely.get_parts(line)))))
    panels = sides[sides >= _LEAST_PANEL_PX]
    return float(np.median(panels)) if len(panels) >= _LEAST_PANELS else None


def steps_of(line: MultiLineString) -> np.ndarray:
    """Return the (x, y) step from each vertex of a line to the next."""
    if shapely.get_num_geometries(line) == 1:
        points = shapely.get_coordinates(line)
        return points[1:] - points[:-1]
    points, parts = shapely.get_coordinates(shapely.get_parts(line), return_index=True)
    return np.diff(points, axis=0)[np.diff(parts) == 0]


def direction(steps: np.ndarray) -> float:
    """Return the main direction of (x, y) steps, in degrees from y towards x, from 0 up to 180."""
    turned = steps[:, 1] + 1j * steps[:, 0]
    doubled = (turned**2 / np.maximum(np.abs(turned), 1e-12)).sum()
    return round(float(np.degrees(np.angle(doubled))) / 2, 1) % 180
