"""Thins a mask to a skeleton one pixel wide, and joins that into lines."""

import cv2
import numpy as np
import shapely

from ...models.inference.tiling import Box

# A pixel's neighbours as (x, y), anticlockwise from the right.
_AROUND = np.array([(1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1)])
_SIDES = (2, 6, 0, 4)  # Opposite sides take turns, which keeps the line in the middle.
_ROW = 2**32  # A pixel's key is its x plus its y times this.
_TANGENT_RADIUS_PX = 5
_DY, _DX = np.indices((2 * _TANGENT_RADIUS_PX + 1,) * 2).reshape(2, -1) - _TANGENT_RADIUS_PX
_MOMENTS = np.array([2 * _DX * _DY, _DX**2 - _DY**2], np.float32).T


def _removable() -> np.ndarray:
    """Tell, for each byte of neighbours, whether a pixel is no end and can go without a break."""
    free = 1 - (np.arange(256)[:, None] >> np.arange(10) % 8 & 1)
    links = (free[:, 0:8:2] * (1 - free[:, 1:9:2] * free[:, 2:10:2])).sum(axis=1)  # Yokoi's number.
    return (links == 1) & (free[:, :8].sum(axis=1) < 7)


_REMOVABLE = _removable()


def thin(mask: np.ndarray) -> np.ndarray:
    """Thin a mask of 0 and 1 in place, and return the flat indices left. Its border must be 0."""
    # scikit-image's `skeletonize` takes 2.8 times as long and 0.3 s to import, a sixth of a small
    # `predict`. It also makes real cracks 2% longer on average, and up to 15%.
    steps, reach = (_AROUND @ (1, mask.shape[1])).tolist(), mask.shape[1] + 1
    flat = mask.reshape(-1)
    # With a shifted view for each neighbour, one array of indices serves for all eight.
    own, around = flat[reach:], [flat[reach + step :] for step in steps]
    left = np.flatnonzero(own.view(bool))
    count, by_diamond = -1, False
    while count != len(left):
        count, by_diamond = len(left), not by_diamond
        edges = (left.compress(around[side].take(left) == 0) for side in _SIDES)
        # Finding each side's edge after the last is peeled wears the mask down by a square, and
        # finding them all first by a diamond. Either alone eats the ends of lines at some angles.
        for edge in list(edges) if by_diamond else edges:
            bits = np.zeros(len(edge), np.uint8)
            for neighbour in reversed(around):
                bits += bits
                bits += neighbour.take(edge)
            own[edge.compress(_REMOVABLE.take(bits))] = 0
        left = left.compress(own.take(left))
    return left + reach


class Skeleton:
    """The skeleton of a mask of 0 and 1. Its `points` are the (x, y) pixels within `core`."""

    def __init__(self, mask: np.ndarray, core: Box) -> None:
        pad = _TANGENT_RADIUS_PX
        self._line = cv2.copyMakeBorder(mask, pad, pad, pad, pad, cv2.BORDER_CONSTANT)
        rows, columns = np.divmod(thin(self._line), self._line.shape[1])
        x, y = columns - pad, rows - pad
        inside = (core.left <= x) & (x < core.right) & (core.top <= y) & (y < core.bottom)
        self.points = np.column_stack([x[inside], y[inside]])

    def tangents(self, points: np.ndarray) -> np.ndarray:
        """Return the skeleton's unit direction at some of its points."""
        width = self._line.shape[1]
        places = (points + _TANGENT_RADIUS_PX) @ (1, width)
        near = self._line.take(places[:, None] + (_DY * width + _DX))
        angle = np.arctan2(*(near.astype(np.float32) @ _MOMENTS).T.astype(float)) / 2
        return np.column_stack([np.cos(angle), np.sin(angle)])


def chains(pixels: np.ndarray) -> np.ndarray:
    """Join (x, y) pixels that touch into lines through their middles, between ends and forks."""
    keys = pixels @ (1, _ROW)
    left, right, down, down_left, down_right = np.isin(
        np.add.outer([-1, 1, _ROW, _ROW - 1, _ROW + 1], keys), keys
    )
    # A diagonal step counts only where two straight ones do not make the same link.
    links = {
        (1, 0): right,
        (0, 1): down,
        (1, 1): down_right & ~(right | down),
        (-1, 1): down_left & ~(left | down),
    }
    steps = np.concatenate([pixels[has, None] + [(0, 0), step] for step, has in links.items()])
    return merge_lines(np.asarray(shapely.linestrings(steps + 0.5)))


def merge_lines(lines: np.ndarray) -> np.ndarray:
    """Join lines end to end wherever exactly two meet."""
    return shapely.get_parts(shapely.line_merge(shapely.multilinestrings(lines)))
