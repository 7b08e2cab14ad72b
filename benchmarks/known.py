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


def reshot(rgb: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a picture as from another viewpoint, light and focus, and the homography to that."""
    size = np.array(rgb.shape[1::-1])
    corners = np.float32([(0, 0), (1, 0), (1, 1), (0, 1)] * size)
    turn = cv2.getRotationMatrix2D(size / 2, rng.uniform(-6, 6), rng.uniform(0.9, 1.12))
    moved = cv2.transform(corners[None], turn)[0] + rng.uniform(-0.04, 0.04, (4, 2)) * size
    matrix = cv2.getPerspectiveTransform(corners, np.float32(moved))
    # What the first photo did not show is plain, so that it holds no copy of a defect.
    plain = rgb.mean(axis=(0, 1)).tolist()
    view = cv2.warpPerspective(rgb, matrix, size, None, cv2.INTER_CUBIC, cv2.BORDER_CONSTANT, plain)
    shade = cv2.resize(
        np.float32(rng.uniform(0.65, 1.1, (4, 5))), size, interpolation=cv2.INTER_CUBIC
    )
    tones = (
        255 * (np.arange(256) / 255)[:, None] ** rng.uniform(0.75, 1.3) * rng.uniform(0.93, 1.07, 3)
    )
    lit = cv2.LUT(view, np.float32(tones[:, None])) * shade[..., None]
    lit = cv2.GaussianBlur(lit, (0, 0), rng.uniform(0.4, 1.5))
    lit += rng.uniform(1, 3) * rng.standard_normal((*lit.shape[:2], 1), np.float32)
    return cv2.convertScaleAbs(np.maximum(lit, 0)), matrix


def with_crack(rgb: np.ndarray, path: np.ndarray, width_px: float, darkness: float) -> np.ndarray:
    """Return a copy of a picture with a crack drawn along (x, y) points, if there are any."""
    rgb = rgb.copy()
    if len(path):
        low, high = (
            np.maximum(path.min(axis=0) - 20, 0).astype(int),
            path.max(axis=0).astype(int) + 20,
        )
        part = rgb[low[1] : high[1], low[0] : high[0]]
        fine = np.zeros(np.multiply(part.shape[:2], 4), np.uint8)
        cv2.polylines(fine, [np.int32(4 * (path - low))], False, 255, round(4 * width_px))
        cover = cv2.resize(np.float32(fine) / 255, part.shape[1::-1], interpolation=cv2.INTER_AREA)
        part[:] = part * (1 - darkness * cv2.GaussianBlur(cover, (0, 0), 0.7))[..., None]
    return rgb
