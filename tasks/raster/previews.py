"""Cuts an image's preview and each finding's crop."""

import cv2
import numpy as np
from shapely import MultiPolygon

from ...models.inference.sliding_window import Pixels, Size
from ...models.inference.tiling import Box
from ...schemas.values import Crop

PREVIEW_PX, _CROP_PX, _LEAST_PX = 2000, 1024, 480


def encode(rgb: np.ndarray, quality: int = 85) -> bytes:
    """Encode RGB as a JPEG."""
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def decode(jpeg: bytes) -> np.ndarray:
    """Decode a JPEG to RGB."""
    return np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB))


def fitted(box: Box, side_px: int) -> Size:
    """Return a box's size, reduced if need be until its long side is `side_px`."""
    factor = min(side_px / max(box.width, box.height), 1)
    return max(round(box.width * factor), 1), max(round(box.height * factor), 1)


def preview_of(pixels: Pixels) -> tuple[np.ndarray, np.ndarray | None]:
    """Return a reduced copy of the whole image, and its valid mask."""
    whole = Box(0, 0, *pixels.size)
    return pixels.read(whole, fitted(whole, PREVIEW_PX))


def _around(x: float, y: float, width: float, size: Size) -> Box:
    """Return a 4:3 box around a point, moved into the image where it would stick out."""
    sides = np.minimum((width, 0.75 * width), size).astype(int)
    left, top = np.clip((x, y) - sides / 2, 0, size - sides).astype(int).tolist()
    return Box(left, top, left + int(sides[0]), top + int(sides[1]))


def crop_of(outline: MultiPolygon, pixels: Pixels) -> Crop:
    """Cut a finding's picture, with a detail at full resolution if that had to be reduced."""
    left, top, right, bottom = outline.bounds
    width = max(1.2 * max(right - left, (bottom - top) / 0.75), _LEAST_PX)
    box = _around((left + right) / 2, (top + bottom) / 2, width, pixels.size)
    size = fitted(box, _CROP_PX)
    jpeg = encode(pixels.read(box, size)[0])
    if size == (box.width, box.height):
        return Crop(jpeg, box.edges)
    middle = max(outline.geoms, key=lambda part: part.area).point_on_surface()
    detail = _around(middle.x, middle.y, _LEAST_PX, pixels.size)
    rgb, _ = pixels.read(detail, (detail.width, detail.height))
    return Crop(jpeg, box.edges, encode(rgb, 92), detail.edges)
