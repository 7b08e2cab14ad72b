"""Finds the faint stretches between pieces of one crack."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ...models.inference.sliding_window import Pixels
from ..geometry.polygons import near_pairs
from .dark_paths import CRACK_CONTRAST, darkest_paths, darkness_in, strip_between

# Lengths are in the pixels of the level that found the pieces.
_MOST_GAP_PX = 160
_BLIND_GAP_PX = 24  # Pieces in line are joined this far with nothing to be seen between.
_FORK_GAP_PX = 48  # The most from one crack's end to another's side.
_END_PX = 40  # This much of a piece gives its end a direction.
_FACING = 0.6  # The cosine between an end's direction and the gap's.
_IN_LINE = 0.6  # The share of the shorter piece that it must add to the extent of the longer.
_HALF_WIDTH_PX = 2  # Of a faint stretch's outline.
_WIDEST_PX = 9  # Of a faint stretch in the image.


def faint_stretches(
    pieces: Sequence[BaseGeometry], reductions: Sequence[float], pixels: Pixels
) -> Iterator[tuple[list[int], BaseGeometry]]:
    """Yield the indices of two pieces, and the outline that joins them. None closes a loop.

    `reductions` says how many times smaller the copy was in which each piece was found.
    """
    if len(pieces) < 2:
        return
    shapes, factors = np.asarray(pieces, object), np.asarray(reductions)
    pairs = near_pairs(shapes, _MOST_GAP_PX * factors.max())
    gaps = shapely.shortest_line(*shapes[pairs])
    sizes = 2 * shapely.minimum_bounding_radius(shapes)
    crack = np.arange(len(shapes))  # The crack that each piece belongs to so far.
    for index in np.argsort(shapely.length(gaps), kind="stable"):
        pair = pairs[:, index]
        ends = shapely.get_coordinates(gaps[index])
        factor = float(factors[pair].min())
        gap_px = gaps[index].length / factor
        if crack[pair[0]] == crack[pair[1]] or not 0 < gap_px <= _MOST_GAP_PX:
            continue
        if gap_px > sizes[pair].min() / factor:
            continue
        facing = sum(
            _facing(pieces[int(piece)], own, other, _END_PX * factor) > _FACING
            for piece, own, other in zip(pair, ends, ends[::-1], strict=True)
        )
        # Where a crack steps aside, its two ends pass each other and neither faces the gap.
        together_px = 2 * shapely.minimum_bounding_radius(shapely.geometrycollections(shapes[pair]))
        in_line = facing == 2 or together_px > sizes[pair].max() + _IN_LINE * sizes[pair].min()
        blind = in_line and gap_px <= _BLIND_GAP_PX
        if not (blind or facing == 2 or (facing and gap_px <= _FORK_GAP_PX)):
            continue
        path, contrast = _darkest_path(ends, factor, pixels)
        if blind or contrast > CRACK_CONTRAST:
            crack[crack == crack[pair[1]]] = crack[pair[0]]
            line = shapely.LineString(path).simplify(factor / 2)
            yield pair.tolist(), line.buffer(_HALF_WIDTH_PX * factor, 2)


def _facing(piece: BaseGeometry, own: np.ndarray, other: np.ndarray, reach_px: float) -> float:
    """Return about 1 if `own` is an end of the piece that points at `other`, and 0 on its side."""
    near = shapely.clip_by_rect(piece, *(own - reach_px), *(own + reach_px))
    if near.is_empty:
        return 0.0
    farthest = np.hypot(*(shapely.get_coordinates(near) - own).T).max()
    outwards = (own - shapely.get_coordinates(near.centroid)[0]) / (farthest / 2)
    return float(outwards @ (other - own) / np.hypot(*(other - own)))


def _darkest_path(ends: np.ndarray, factor: float, pixels: Pixels) -> tuple[np.ndarray, float]:
    """Return the (x, y) points of the darkest path across a gap, and its contrast.

    Noise always holds some dark path, so the contrast is its darkness over that of those beside it.
    """
    half = max(round(float(np.hypot(*(ends[1] - ends[0]))) / factor) // 4, 4)  # Of one lane.
    strip = strip_between(ends, factor, 3 * half + 1)
    lanes = darkness_in(strip, factor, pixels, _WIDEST_PX).reshape(len(strip), 3, -1)
    columns, darkness = darkest_paths(lanes)
    one_side, own, other_side = darkness + 1
    path = strip[np.arange(len(strip)), 2 * half + 1 + columns]
    return path, float(2 * own / (one_side + other_side))
