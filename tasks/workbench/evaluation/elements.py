"""The map of elements in an image. No finding holds it, so it is read from the head's tiles."""

import cv2
import numpy as np

from ....models.inference.runtime import Runtime
from ....models.inference.sliding_window import Pixels, scan


def element_map(pixels: Pixels, runtime: Runtime) -> np.ndarray:
    """Return each pixel's likeliest element, as an index into the head's classes."""
    heads, (width, height) = runtime.bundle.manifest.heads, pixels.size
    tiles = (tile for tile in scan(pixels, runtime) if heads[tile.head].role == "elements")
    first = next(tiles)  # Of the coarsest level at which the head runs.
    columns, rows = np.ceil(np.divide(pixels.size, first.cell_px) - 1e-6).astype(int)
    scores = np.zeros((len(first.scores), rows, columns), np.float32)
    tile, left = first, rows * columns
    while tile and tile.cell_px == first.cell_px:
        scores[:, *tile.cells.slices] = tile.scores
        left -= tile.scores[0].size
        tile = next(tiles, None) if left > 0 else None  # Finer levels need not be scanned.

    said, best = np.zeros((height, width), np.uint8), np.zeros((height, width), np.float32)
    for index, plane in enumerate(scores):
        enlarged = cv2.resize(plane, None, None, *first.cell_px)[:height, :width]
        said[enlarged > best] = index
        np.maximum(best, enlarged, out=best)
    return said
