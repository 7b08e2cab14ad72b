"""Pictures whose right answer is known, for the tests and for `measuring.py`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import shapely
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

_FINE = 8


def known_crack(
    rng: Generator, tiles: Sequence[Path], width_px: float
) -> tuple[np.ndarray, shapely.LineString]:
    """Draw a crack on real sound concrete, blur it and save it as JPEG. Return its line too."""
    tile = cv2.imread(str(tiles[rng.integers(len(tiles))]))[..., ::-1]
    rgb = np.pad(tile, ((0, 256), (0, 256), (0, 0)), "reflect").astype(np.float32)
    turns = gaussian_filter1d(rng.normal(0, 1, 70), 1.5) * rng.uniform(0.2, 0.8)
    heading = rng.uniform(0, np.pi) + turns
    path = np.cumsum(6 * np.column_stack([np.cos(heading), np.sin(heading)]), axis=0)
    line = shapely.LineString(path - path.mean(0) + 256)

    # Filling takes in the pixels on the edge: half a fine pixel on each side.
    band = line.buffer(width_px / 2 - 0.5 / _FINE, cap_style="flat")
    corners = np.rint((shapely.get_coordinates(band) * _FINE - 0.5) * 16).astype(np.int32)
    canvas = cv2.fillPoly(np.zeros((512 * _FINE,) * 2, np.uint8), [corners], 255, shift=4)
    cover = cv2.resize(canvas, (512, 512), interpolation=cv2.INTER_AREA) / 255
    cover *= width_px * line.length / cover.sum()
    rgb *= 1 - rng.uniform(0.45, 0.9) * np.minimum(cover, 1)[..., None]
    rgb = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.5, 1.4)) + rng.normal(0, 1.5, (512, 512, 1))
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(75, 96))]
    saved = cv2.imencode(".jpg", cv2.convertScaleAbs(np.maximum(rgb, 0)), quality)[1]
    return cv2.imdecode(saved, cv2.IMREAD_COLOR), line


def warped(rgb: np.ndarray, rng: Generator, box: Sequence[float]) -> np.ndarray:
    """Return a view of about this (left, top, right, bottom), from a little to one side."""
    left, top, right, bottom = box
    corners = np.float32([(left, top), (right, top), (right, bottom), (left, bottom)])
    size = np.array([right - left, bottom - top], np.int32)
    moved = corners + np.float32(rng.uniform(-0.04, 0.04, (4, 2)) * size)
    matrix = cv2.getPerspectiveTransform(moved, np.float32([(0, 0), (1, 0), (1, 1), (0, 1)] * size))
    return cv2.warpPerspective(
        rgb, matrix, size.tolist(), None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE
    )


def five_views(rgb: np.ndarray, rng: Generator) -> Iterator[np.ndarray]:
    """Yield views of a picture's corners and its middle, each 65% of it across."""
    for x, y in [(0, 0), (0.35, 0), (0, 0.35), (0.35, 0.35), (0.17, 0.17)]:
        yield warped(rgb, rng, np.tile(rgb.shape[1::-1], 2) * (x, y, x + 0.65, y + 0.65))
