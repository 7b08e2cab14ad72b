"""Measures a crack window by window, so that one across a whole mosaic needs little memory."""

import cv2
import numpy as np
import shapely
from shapely import MultiPolygon

from ...models.scan import Pixels
from ...models.windows import Box, plan_windows
from ...schemas.values import CrackSize
from ..shapes import as_multipolygon
from .line import centre_line, pattern_spacing_px, skeleton
from .width import REACH_PX, profiles_across, widths

_PROFILES_PER_WINDOW = 600


def measure_crack(outline: MultiPolygon, pixels: Pixels) -> CrackSize:
    left, top, right, bottom = (int(edge) for edge in outline.bounds)
    spine, profiles, halves_px = [np.empty((0, 2), int)], [], [1.0]
    for window in plan_windows(right + 1 - left, bottom + 1 - top):
        core, margin = window.core.moved(left, top), REACH_PX + 2
        box = Box(core.left - margin, core.top - margin, core.right + margin, core.bottom + margin)
        box = box.within(*pixels.size)
        mask = _fill(outline, box)
        if not mask.any():
            continue
        points, tangents = skeleton(mask, core.moved(-box.left, -box.top))
        if not len(points):
            continue
        spine.append(points + np.array([box.left, box.top]))
        grey = cv2.cvtColor(pixels.read(box, (box.width, box.height))[0], cv2.COLOR_RGB2GRAY)
        every = slice(None, None, max(2, -(-len(points) // _PROFILES_PER_WINDOW)))
        half_px = cv2.distanceTransform(mask, cv2.DIST_L2, 3)[points[every, 1], points[every, 0]]
        halves_px.append(float(np.percentile(half_px, 75)))
        profiles += profiles_across(grey, points[every], tangents[every], half_px)

    line = centre_line(np.concatenate(spine), spur_px=2 * max(halves_px) + 4)
    if line.is_empty:
        line = shapely.MultiLineString([[(left, top), (right + 1, bottom + 1)]])
    # Where nothing is darker than its sides, all that is known is that it fits in its outline.
    unseen = (0.0, 0.0, outline.area / max(line.length, 1))
    typical, greatest = widths(profiles) or (unseen, unseen)
    return CrackSize(line, *typical, *greatest, pattern_spacing_px(line))


def _fill(outline: MultiPolygon, box: Box) -> np.ndarray:
    mask = np.zeros((box.height, box.width), np.uint8)
    part = as_multipolygon(outline & shapely.box(box.left, box.top, box.right, box.bottom))
    corner = np.array([box.left, box.top]) + 0.5
    rings = [shapely.get_coordinates(ring) - corner for ring in shapely.get_rings(list(part.geoms))]
    if not rings:
        return mask
    cv2.fillPoly(mask, [np.rint(ring).astype(np.int32) for ring in rings], 255)
    # Smoothing closes small gaps and keeps the centre line from growing a spur at each corner.
    return (cv2.GaussianBlur(mask, (0, 0), 1.8) > 50).astype(np.uint8)
