"""Chooses where the second look looks at a finding, and reads the transformer's features there."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from shapely import MultiPolygon

from ...models.inference.runtime import Runtime
from ...models.inference.second_look import pooled
from ...models.inference.sliding_window import Pixels, Size
from ...models.inference.tiling import Box

_MOST_VIEWS = 3
_LEAST_PX = 168
# A view's greatest side, in thicknesses of the outline.
_CRACK_THICKNESSES, _AREA_THICKNESSES = 36, 12
_ROOM = 1.5  # A view of all of a finding is this many times as wide.
_LEAST_APART = 0.6  # Between the middles of two views, as a share of their side.
_MOST_POINTS = 400
_DIMMEST, _MOST_GAIN = 90, 4  # A view in deep shade is brightened towards this mean.


@dataclass(frozen=True)
class View:
    """A box of the image, and the outline that is judged in it."""

    box: Box
    outline: MultiPolygon


def views_of(outline: MultiPolygon, is_crack: bool, size: Size) -> list[View]:
    """Return one view of a compact finding, or a few along a long one, the most central first."""
    left, top, right, bottom = outline.bounds
    extent_px, thickness_px = max(right - left, bottom - top), 2 * outline.area / outline.length
    most_px = thickness_px * (_CRACK_THICKNESSES if is_crack else _AREA_THICKNESSES)
    side_px = max(min(_ROOM * extent_px, most_px), _LEAST_PX)
    middles = [np.array([left + right, top + bottom]) / 2]
    if extent_px > side_px:
        step_px = max(side_px / 8, outline.length / _MOST_POINTS)
        middles = _spread(shapely.get_coordinates(outline.segmentize(step_px)), side_px)
    sides = np.minimum(round(side_px), size)
    corners = (np.clip(each - sides / 2, 0, size - sides).astype(int) for each in middles)
    boxes = (Box(*corner.tolist(), *(corner + sides).tolist()) for corner in corners)
    return [View(box, outline) for box in dict.fromkeys(boxes)]


def _spread(points: np.ndarray, side_px: float) -> list[np.ndarray]:
    """Choose the most central point, and others that are well apart and not at the very ends."""
    away = np.hypot(*(points - points.mean(0)).T)
    points = points[away <= np.percentile(away, 75)]
    chosen = [points[np.hypot(*(points - points.mean(0)).T).argmin()]]
    while len(chosen) < _MOST_VIEWS:
        apart = np.abs(points[:, None] - chosen).max(axis=2).min(axis=1)
        if apart.max() < _LEAST_APART * side_px:
            break
        chosen.append(points[apart.argmax()])
    return chosen


def features_of(views: Sequence[View], pixels: Pixels, runtime: Runtime) -> np.ndarray:
    """Return the features of each view. Views of the same box share one pass."""
    spec = runtime.bundle.manifest.second_look
    assert spec
    sharing: dict[Box, list[int]] = {}
    for index, view in enumerate(views):
        sharing.setdefault(view.box, []).append(index)
    pictures = ((box, _picture(pixels, box, spec.view_px)) for box in sharing)
    rows = {
        index: pooled(tokens, cover_of(views[index].outline, box, spec.view_size))
        for box, tokens in runtime.map_views(pictures)
        for index in sharing[box]
    }
    return np.array([rows[index] for index in range(len(views))])


def _picture(pixels: Pixels, box: Box, side_px: int) -> np.ndarray:
    rgb, valid = pixels.read(box, (min(box.width, side_px), min(box.height, side_px)))
    if valid is not None and valid.any():
        rgb = np.where(valid[..., None], rgb, rgb[valid].mean(0).astype(np.uint8))
    gain = np.clip(_DIMMEST / max(np.mean(cv2.mean(rgb)[:3]), 1), 1, _MOST_GAIN)
    rgb = cv2.convertScaleAbs(rgb, alpha=float(gain))
    return cv2.resize(rgb, (side_px, side_px), interpolation=cv2.INTER_CUBIC)


def cover_of(outline: MultiPolygon, box: Box, size: Size) -> np.ndarray:
    """Draw the part of an outline that is in a box as a mask of 0 and 1, of this size."""
    mask, scale = np.zeros(size[::-1], np.uint8), np.divide(size, (box.width, box.height))
    rings = shapely.get_rings(shapely.get_parts(outline))
    corners = ((shapely.get_coordinates(ring) - box.edges[:2]) * scale - 0.5 for ring in rings)
    return cv2.fillPoly(mask, [np.rint(each).astype(np.int32) for each in corners], 1)
