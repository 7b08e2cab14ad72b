"""How many units of its element each finding takes up. A unit counts once, in its worst state."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import shapely

from ...config.elements import FOOT_M, kind_of
from ...schemas.records import GradedFinding, ImageRecord
from ..merge.observations import Units


def units_taken(findings: Sequence[GradedFinding], images: Sequence[ImageRecord]) -> Units:
    """Return each finding's square feet or feet, and the share that no worse one takes."""
    from_above = {image.id: image.from_above for image in images}
    whole, free = np.full(len(findings), np.nan), np.ones(len(findings))
    together: dict[tuple[int, str | None], list[int]] = defaultdict(list)
    for index, each in enumerate(findings):
        counts = each.possible_state and each.review != "rejected"
        if counts and each.gsd_mm and kind_of(each.element).unit != "each":
            together[each.image, each.element].append(index)
    for (image, element), indices in together.items():
        indices.sort(key=lambda n: (-(findings[n].state or 1), -(findings[n].possible_state or 1)))
        worst_first = [findings[index] for index in indices]
        by_length = kind_of(element).unit == "ft"
        if by_length and not from_above[image]:
            shapes, whole[indices] = _stretches(worst_first)
        else:
            shapes, whole[indices] = _patches(worst_first)
            if by_length:  # From above, the member may run any way.
                extents_mm = np.array([each.extent_mm for each in worst_first])
                whole[indices] = np.maximum(extents_mm / 1000 / FOOT_M, 1)
        free[indices] = free_shares(shapes)
    return Units([None if math.isnan(each) else each for each in whole.tolist()], free.tolist())


def _patches(findings: Sequence[GradedFinding]) -> tuple[np.ndarray, np.ndarray]:
    """Return shapes and square feet: a crack's strip a foot wide, else the area or one unit."""
    foot_px = 1000 * FOOT_M / np.array([each.gsd_mm for each in findings])
    shapes = np.array([each.line_px or each.outline_px for each in findings], object)
    lines = np.array([each.line_px is not None for each in findings])
    # At this width, a crack's wiggles lie inside its strip.
    straight = shapely.simplify(shapes[lines], foot_px[lines] / 16, preserve_topology=False)
    shapes[lines] = shapely.buffer(straight, foot_px[lines] / 2, quad_segs=2, cap_style="flat")
    small = shapely.area(shapes) < foot_px**2
    middles = shapely.centroid([each.outline_px for each in findings])[small]
    shapes[small] = shapely.buffer(middles, foot_px[small] / 2, cap_style="square")
    return shapes, shapely.area(shapes) / foot_px**2


def _stretches(findings: Sequence[GradedFinding]) -> tuple[np.ndarray, np.ndarray]:
    """Return shapes and feet: a member runs across its photo, and a defect takes what it spans."""
    across_mm = np.hypot(*np.array([each.mm_per_px for each in findings])[:, :2].T)
    foot_px = 1000 * FOOT_M / across_mm
    left, _, right, _ = shapely.bounds([each.line_px or each.outline_px for each in findings]).T
    middle, half = (left + right) / 2, np.maximum(right - left, foot_px) / 2
    return np.asarray(shapely.box(middle - half, 0, middle + half, 1)), 2 * half / foot_px


def free_shares(shapes: np.ndarray) -> np.ndarray:
    """Return the share of each shape that none before it covers."""
    shares = np.ones(len(shapes))
    later, earlier = shapely.STRtree(shapes).query(shapes, "intersects")
    later, earlier = later[earlier < later], earlier[earlier < later]
    left = shapes.copy()
    # In each turn, every shape loses one of those that cover it, all in one call.
    turn = np.arange(len(later)) - np.searchsorted(later, later)
    for now in np.split(np.argsort(turn, kind="stable"), np.cumsum(np.bincount(turn))[:-1]):
        now = now[~shapely.is_empty(left[later[now]])]
        left[later[now]] = shapely.difference(left[later[now]], shapes[earlier[now]])
    shares[later] = shapely.area(left[later]) / np.maximum(shapely.area(shapes[later]), 1e-9)
    return shares
