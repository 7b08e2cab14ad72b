"""Finds the faint stretches between pieces of one crack."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ...models.inference.sliding_window import Pixels
from ...models.inference.tiling import Box
from ..geometry.polygons import near_pairs

# Lengths are in the pixels of the level that found the pieces.
_MOST_GAP_PX = 160
_BLIND_GAP_PX = 24  # Pieces in line are joined this far with nothing to be seen between.
_FORK_GAP_PX = 48  # The most from one crack's end to another's side.
_END_PX = 40  # Of a piece: the part that gives its end a direction.
_FACING = 0.6  # The cosine between an end's direction and the gap's.
# The darkest way across a gap, over those beside it. On validation tiles, one gap in twenty of
# sound concrete reaches this, and four in five along a crack.
_DARKER = 1.8
_IN_LINE = 0.6  # Of the shorter of two pieces: how much it adds to the extent of the longer.
_HALF_WIDTH_PX = 2


def faint_stretches(
    pieces: Sequence[BaseGeometry], reductions: Sequence[float], pixels: Pixels
) -> Iterator[tuple[int, int, BaseGeometry]]:
    """Yield the indices of two pieces, and the outline that joins them. None closes a loop.

    `reductions` says how many times smaller the copy was in which each piece was found.
    """
    if len(pieces) < 2:
        return
    shapes, factors = np.asarray(pieces, object), np.asarray(reductions)
    pairs = near_pairs(shapes, _MOST_GAP_PX * factors.max())
    gaps = shapely.shortest_line(*shapes[pairs])
    sizes, crack = 2 * shapely.minimum_bounding_radius(shapes), np.arange(len(shapes))
    for index in np.argsort(shapely.length(gaps), kind="stable"):
        pair, ends = pairs[:, index], shapely.get_coordinates(gaps[index])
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
        together_px = 2 * shapely.minimum_bounding_radius(
            shapely.GeometryCollection(list(shapes[pair]))
        )
        in_line = facing == 2 or together_px > sizes[pair].max() + _IN_LINE * sizes[pair].min()
        blind = in_line and gap_px <= _BLIND_GAP_PX
        if not (blind or facing == 2 or (facing and gap_px <= _FORK_GAP_PX)):
            continue
        path, darker = _darkest_way(ends, factor, pixels)
        if blind or darker > _DARKER:
            crack[crack == crack[pair[1]]] = crack[pair[0]]
            line = shapely.LineString(path).simplify(factor / 2)
            yield int(pair[0]), int(pair[1]), line.buffer(_HALF_WIDTH_PX * factor, 2)


def _facing(piece: BaseGeometry, own: np.ndarray, other: np.ndarray, reach_px: float) -> float:
    """About 1 where `own` is an end of the piece that points at `other`, and 0 on its side."""
    near = shapely.clip_by_rect(piece, *(own - reach_px), *(own + reach_px))
    if near.is_empty:
        return 0.0
    farthest = np.hypot(*(shapely.get_coordinates(near) - own).T).max()
    outwards = (own - shapely.get_coordinates(near.centroid)[0]) / (farthest / 2)
    return float(outwards @ (other - own) / np.hypot(*(other - own)))


def _darkest_way(ends: np.ndarray, factor: float, pixels: Pixels) -> tuple[np.ndarray, float]:
    """The (x, y) points of the darkest line between two ends, and how many times as dark it is as
    those beside it. Noise always holds some dark line, so only the comparison tells."""
    steps = max(round(float(np.hypot(*(ends[1] - ends[0]))) / factor), 2)
    half = max(steps // 4, 4)  # How far a way may stray to each side.
    along = np.linspace(ends[0], ends[1], steps + 1)
    aside = (ends[1] - ends[0])[::-1] * (1, -1) / steps
    places = along[:, None] + np.arange(-3 * half - 1, 3 * half + 2)[:, None] * aside
    grey = cv2.GaussianBlur(_grey_at(places, factor, pixels), (0, 0), 0.8)
    darkness = cv2.morphologyEx(grey, cv2.MORPH_BLACKHAT, np.ones((1, 9), np.uint8))

    lanes = darkness.reshape(steps + 1, 3, 2 * half + 1)  # The gap, and one to each side of it.
    sums = np.full((steps + 1, 3, 2 * half + 3), -np.inf, np.float32)
    sums[0, :, half + 1] = 0
    for row in range(1, steps + 1):
        before = sums[row - 1]
        turning = np.maximum(before[:, :-2], before[:, 2:]) - 0.25
        sums[row, :, 1:-1] = np.maximum(before[:, 1:-1], turning) + lanes[row]
    columns = [half + 1]
    for row in sums[-2::-1, 1]:
        columns.append(columns[-1] - 1 + int(row[columns[-1] - 1 : columns[-1] + 2].argmax()))
    one_side, own, other_side = sums[-1, :, half + 1] / steps + 1
    path = along + (np.array(columns[::-1]) - half - 1)[:, None] * aside
    return path, float(2 * own / (one_side + other_side))


def _grey_at(places: np.ndarray, factor: float, pixels: Pixels) -> np.ndarray:
    low, high = np.floor(places.min((0, 1))).astype(int), np.ceil(places.max((0, 1))).astype(int)
    box = Box(*(low - 1).tolist(), *(high + 1).tolist()).within(*pixels.size)
    size = max(round(box.width / factor), 1), max(round(box.height / factor), 1)
    grey = cv2.cvtColor(pixels.read(box, size)[0], cv2.COLOR_RGB2GRAY).astype(np.float32)
    inside = (places - box.edges[:2]) * np.divide(size, (box.width, box.height)) - 0.5
    x, y = inside.astype(np.float32).transpose(2, 0, 1).copy()
    return cv2.remap(grey, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
