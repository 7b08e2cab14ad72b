"""A crack's centre line."""

import numpy as np
import shapely
from shapely import MultiLineString
from skimage.morphology import skeletonize

from ...models.windows import Box

_TANGENT_RADIUS_PX = 5
_STAIRS_PX = 0.9  # Enough to straighten the steps of a line of pixels.
_LEAST_PANEL_PX = 30  # A smaller loop is a crack passing both sides of a stone.
_LEAST_PANELS = 3


def skeleton(mask: np.ndarray, core: Box) -> tuple[np.ndarray, np.ndarray]:
    """The (x, y) pixels of the mask's middle within `core`, and its unit direction at each."""
    # The default method eats the ends of a diagonal line.
    line = np.asarray(skeletonize(mask.view(bool), method="lee"))
    rows, columns = np.nonzero(line[core.slices])
    rows, columns = rows + core.top, columns + core.left
    radius = _TANGENT_RADIUS_PX
    dy, dx = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1)
    near = np.pad(line, radius)[rows[:, None] + radius + dy, columns[:, None] + radius + dx]
    angle = np.arctan2(near @ (2.0 * dx * dy), near @ (dx**2.0 - dy**2)) / 2
    return np.column_stack([columns, rows]), np.column_stack([np.cos(angle), np.sin(angle)])


def centre_line(pixels: np.ndarray, spur_px: float) -> MultiLineString:
    """Joins a skeleton's pixels. A branch under `spur_px` is a bump of the mask, and is cut."""
    keys = pixels @ (1, 2**32)

    def has(dx: int, dy: int) -> np.ndarray:
        return np.isin(keys + dx + dy * 2**32, keys, assume_unique=True)

    right, down, left = has(1, 0), has(0, 1), has(-1, 0)
    steps = {(1, 0): right, (0, 1): down}
    steps |= {(1, 1): has(1, 1) & ~right & ~down, (-1, 1): has(-1, 1) & ~left & ~down}
    edges = np.concatenate([pixels[chosen, None] + [(0, 0), to] for to, chosen in steps.items()])
    if not len(edges):
        return MultiLineString()
    parts = _joined(np.asarray(shapely.linestrings(edges + 0.5)))
    ends = shapely.get_coordinates(shapely.get_point(parts[:, None], [0, -1]))
    _, nodes, degrees = np.unique(ends, axis=0, return_inverse=True, return_counts=True)
    free_ends = (degrees[nodes].reshape(-1, 2) == 1).sum(1)
    spurs = (free_ends == 1) & (shapely.length(parts) < spur_px)
    kept = parts if spurs.all() else _joined(parts[~spurs])
    return MultiLineString(list(shapely.simplify(kept, _STAIRS_PX)))


def _joined(lines: np.ndarray) -> np.ndarray:
    return shapely.get_parts(shapely.line_merge(shapely.multilinestrings(lines)))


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
