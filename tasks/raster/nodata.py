"""Finds the collar: the black or white nodata around a map that has no mask to mark it."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...models.inference.tiling import Box
from .levels import cells_under

_TOLERANCE = 6  # JPEG leaves a black or white collar a few levels off.
_EXTREMES = ((0, _TOLERANCE), (255 - _TOLERANCE, 255))
_SPECK = np.ones((5, 5), np.uint8)


def _in_range(bands: np.ndarray, low: float, high: float) -> np.ndarray:
    lows, highs = (np.full(bands.shape[2], float(bound)) for bound in (low, high))
    return cv2.inRange(bands, lows, highs)


def areas_in_range(bands: np.ndarray, low: float, high: float) -> np.ndarray:
    """Mask where all bands are in a range, but not specks and lines: cracks are black too."""
    return cv2.morphologyEx(_in_range(bands, low, high), cv2.MORPH_OPEN, _SPECK) > 0


def _black_or_white(rgb: np.ndarray) -> np.ndarray:
    black, white = (areas_in_range(rgb, *extreme) for extreme in _EXTREMES)
    return black | white


@dataclass(frozen=True)
class Collar:
    """Where a map's black or white pixels are nodata."""

    near: np.ndarray  # Over the whole image: the cells in which black or white is the collar.
    cell_px: int

    def covers(self, rgb: np.ndarray, box: Box, factor: int) -> np.ndarray | None:
        """Mask the collar in `box` of a copy reduced by `factor`, or return None if not there."""
        full = Box(*(edge * factor for edge in box.edges))
        if not self.near[cells_under(full, (self.cell_px, self.cell_px)).slices].any():
            return None
        if factor == 1:
            blank = _black_or_white(rgb)
        else:  # Reducing has washed out the specks, and mixed the collar into the pixels beside it.
            black, white = (_in_range(rgb, *extreme) for extreme in _EXTREMES)
            blank = cv2.dilate(cv2.max(black, white), np.ones((3, 3), np.uint8)) > 0
        rows, columns = (np.r_[part] * factor // self.cell_px for part in box.slices)
        return blank & self.near[rows].take(columns, axis=1)


def find_collar(samples: np.ndarray, step_px: int) -> Collar | None:
    """Find the collar from every `step_px`-th pixel. It reaches the edge, unlike glare or shade."""
    _, regions = cv2.connectedComponents(_black_or_white(samples).view(np.uint8))
    at_edge = np.concatenate([regions[0], regions[-1], regions[:, 0], regions[:, -1]])
    if not at_edge.any():
        return None
    collar = np.isin(regions, at_edge[at_edge > 0]).view(np.uint8)
    return Collar(cv2.dilate(collar, _SPECK, iterations=2) > 0, step_px)
