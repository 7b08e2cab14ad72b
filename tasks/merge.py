"""Finds which findings of one survey are the same physical defect."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from shapely.geometry.base import BaseGeometry

from .ground import Frame
from .shapes import linked_groups, near_pairs

_TOLERANCE_M = 0.05
_SHARED = 0.3  # Of the smaller one. Cracks that only cross share far less.


@dataclass(frozen=True)
class Evidence:
    image: int
    defect_class: str
    outline: BaseGeometry | None  # In degrees.
    heights_m: tuple[float, float] | None = None  # Its lowest and highest, where they are known.


def _at_one_height(a: Evidence, b: Evidence) -> bool:
    """On the map, a pier's whole face is one line, and a soffit lies under its deck."""
    if a.heights_m is None or b.heights_m is None:
        return True
    (low_a, high_a), (low_b, high_b) = a.heights_m, b.heights_m
    shared_m = min(high_a, high_b) - max(low_a, low_b) + 2 * _TOLERANCE_M
    return shared_m >= _SHARED * min(high_a - low_a, high_b - low_b)


def merge(findings: Sequence[Evidence]) -> list[list[int]]:
    """Groups of indices. Findings from different images are one where they coincide on the map."""
    placed = [(index, each.outline) for index, each in enumerate(findings) if each.outline]
    same: list[tuple[int, int]] = []
    if len({findings[index].image for index, _ in placed}) > 1:
        frame = Frame.around(placed[0][1])
        outlines = [frame.metres(outline) for _, outline in placed]
        for pair in near_pairs(outlines, _TOLERANCE_M).T:
            a, b = (placed[index][0] for index in pair)
            if findings[a].image == findings[b].image or not _at_one_height(
                findings[a], findings[b]
            ):
                continue
            if findings[a].defect_class == findings[b].defect_class:
                small, large = sorted((outlines[index] for index in pair), key=lambda o: o.area)
                if (small & large.buffer(_TOLERANCE_M, quad_segs=2)).area >= _SHARED * small.area:
                    same.append((a, b))
    groups = linked_groups(len(findings), np.array(same, int).reshape(-1, 2).T)
    return [group.tolist() for group in groups]
