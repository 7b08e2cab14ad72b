"""How many units of its element each finding takes up. A unit counts once, in its worst state."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import shapely

from ...config.elements import FOOT_M, kind_of
from ...schemas.bulk import Row
from ..merge.point_set import Picture


def units_taken(
    rows: Sequence[Row], pictures: Mapping[int, Picture]
) -> tuple[np.ndarray, np.ndarray]:
    """Each finding's square feet or feet; and the share that no worse one in its image takes.

    The first is NaN without a scale, and for an element that is counted by the piece.
    """
    whole, free = np.full(len(rows), np.nan), np.ones(len(rows))
    together: dict[tuple[int, str | None], list[int]] = defaultdict(list)
    for index, row in enumerate(rows):
        counts = row.possible_state and row.review != "rejected"
        if counts and row.gsd_mm and kind_of(row.element).unit != "each":
            together[row.image, row.element].append(index)
    for (image, element), indices in together.items():
        indices.sort(key=lambda n: (-(rows[n].state or 1), -rows[n].possible_state, n))
        by_length = kind_of(element).unit == "ft"
        measure = _stretches if by_length and not pictures[image].row.from_above else _patches
        shapes, whole[indices] = measure([rows[index] for index in indices])
        if by_length and measure is _patches:  # From above, the member may run any way.
            whole[indices] = [max(rows[index].extent_mm / 1000 / FOOT_M, 1) for index in indices]
        free[indices] = free_shares(shapes)
    return whole, free


def _patches(rows: Sequence[Row]) -> tuple[np.ndarray, np.ndarray]:
    """A crack takes a strip a foot wide along it. Anything else takes its area, or a unit."""
    foot_px = np.array([1000 * FOOT_M / row.gsd_mm for row in rows])
    shapes = np.array([row.line_px or row.outline_px for row in rows], object)
    lines = np.array([row.line_px is not None for row in rows])
    # At this width, a crack's wiggles lie inside its strip.
    straight = shapely.simplify(shapes[lines], foot_px[lines] / 16, preserve_topology=False)
    shapes[lines] = shapely.buffer(straight, foot_px[lines] / 2, quad_segs=2, cap_style="flat")
    small = shapely.area(shapes) < foot_px**2
    middles = shapely.centroid([row.outline_px for row in rows])[small]
    shapes[small] = shapely.buffer(middles, foot_px[small] / 2, cap_style="square")
    return shapes, shapely.area(shapes) / foot_px**2


def _stretches(rows: Sequence[Row]) -> tuple[np.ndarray, np.ndarray]:
    """A member runs across its photo, and a defect takes the feet of it that it spans."""
    foot_px = np.array([1000 * FOOT_M / np.hypot(*row.mm_per_px[:2]) for row in rows])
    left, _, right, _ = shapely.bounds([row.line_px or row.outline_px for row in rows]).T
    middle, half = (left + right) / 2, np.maximum(right - left, foot_px) / 2
    return np.asarray(shapely.box(middle - half, 0, middle + half, 1)), 2 * half / foot_px


def free_shares(shapes: np.ndarray) -> np.ndarray:
    """Of each shape, the share that none before it covers."""
    shares = np.ones(len(shapes))
    later, earlier = shapely.STRtree(shapes).query(shapes, "intersects")
    later, earlier = later[earlier < later], earlier[earlier < later]
    left, turn = shapes.copy(), np.arange(len(later)) - np.searchsorted(later, later)
    for now in np.split(np.argsort(turn, kind="stable"), np.cumsum(np.bincount(turn))[:-1]):
        now = now[~shapely.is_empty(left[later[now]])]
        left[later[now]] = shapely.difference(left[later[now]], shapes[earlier[now]])
    shares[later] = shapely.area(left[later]) / np.maximum(shapely.area(shapes[later]), 1e-9)
    return shares
