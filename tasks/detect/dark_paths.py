"""Follows the darkest path between two points, through a strip of the image along them."""

import cv2
import numpy as np

from ...models.inference.sliding_window import Pixels
from ...models.inference.tiling import Box

# A path's darkness over that of the darkest paths beside it. On validation tiles, one path in
# twenty on sound concrete reaches this, and four in five along a faint stretch of a crack.
CRACK_CONTRAST = 1.8
_TURN_COST = 0.25  # In grey levels, for each step aside.


def strip_between(ends: np.ndarray, step_px: float, half_width: int) -> np.ndarray:
    """Return a grid of (x, y) points `step_px` apart, whose middle column joins two ends."""
    steps = max(round(float(np.hypot(*(ends[1] - ends[0]))) / step_px), 2)
    along = np.linspace(ends[0], ends[1], steps + 1)
    aside = (ends[1] - ends[0])[::-1] * (1, -1) / steps
    return along[:, None] + np.arange(-half_width, half_width + 1)[:, None] * aside


def darkness_in(strip: np.ndarray, step_px: float, pixels: Pixels, widest: int) -> np.ndarray:
    """Return how much darker each point is than its sides, in lines under `widest` steps wide."""
    low, high = np.floor(strip.min((0, 1))).astype(int), np.ceil(strip.max((0, 1))).astype(int)
    box = Box(*(low - 1).tolist(), *(high + 1).tolist()).within(*pixels.size)
    size = max(round(box.width / step_px), 1), max(round(box.height / step_px), 1)
    grey = cv2.cvtColor(pixels.read(box, size)[0], cv2.COLOR_RGB2GRAY).astype(np.float32)
    inside = (strip - box.edges[:2]) * np.divide(size, (box.width, box.height)) - 0.5
    x, y = inside.astype(np.float32).transpose(2, 0, 1).copy()
    grey = cv2.remap(grey, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
    grey = cv2.GaussianBlur(grey, (0, 0), 0.8)
    return cv2.morphologyEx(grey, cv2.MORPH_BLACKHAT, np.ones((1, widest), np.uint8))


def darkest_paths(lanes: np.ndarray, slack: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return the column in each row of the middle lane's darkest path, and each lane's darkness.

    `lanes` is darkness by row, lane and column. A path starts and ends within `slack` columns of
    its lane's middle, and moves by at most one column a row.
    """
    rows, count, width = lanes.shape
    sums = np.full((rows, count, width + 2), -np.inf, np.float32)  # With a wall on each side.
    ends = slice(width // 2 + 1 - slack, width // 2 + 2 + slack)
    sums[0, :, ends] = 0
    for row in range(1, rows):
        before = sums[row - 1]
        turning = np.maximum(before[:, :-2], before[:, 2:]) - _TURN_COST
        sums[row, :, 1:-1] = np.maximum(before[:, 1:-1], turning) + lanes[row]
    columns = [ends.start + int(sums[-1, count // 2, ends].argmax())]
    for row in sums[-2::-1, count // 2]:
        columns.append(columns[-1] - 1 + int(row[columns[-1] - 1 : columns[-1] + 2].argmax()))
    return np.array(columns[::-1]) - 1, sums[-1, :, ends].max(axis=1) / (rows - 1)
