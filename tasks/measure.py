"""Measures a crack in pixels: length along its centre line, and width from the image's darkness."""

import cv2
import numpy as np
import shapely
from shapely import MultiPolygon
from skimage.morphology import skeletonize

from ..models.scan import Pixels
from ..models.windows import Box, plan_windows
from ..schemas.values import CrackSize
from .shapes import as_multipolygon

_MAX_REACH_PX = 64  # How far a profile runs to each side.
_STEP_PX = 0.5
_PROFILES_PER_WINDOW = 200
_BLUR_PX = 1.8  # How wide a line of no width looks in a sharp photo.
_GREATEST_PERCENTILE = 90  # The very widest places are pores and chipped edges.
_TANGENT_RADIUS_PX = 5


def measure_crack(outline: MultiPolygon, pixels: Pixels) -> CrackSize:
    left, top, right, bottom = (int(edge) for edge in outline.bounds)
    length_px, profiles = 0.0, [np.empty((0, 3))]
    for window in plan_windows(right + 1 - left, bottom + 1 - top):
        core, margin = window.core.moved(left, top), _MAX_REACH_PX + 2
        box = Box(core.left - margin, core.top - margin, core.right + margin, core.bottom + margin)
        box = box.within(*pixels.size)
        mask = _fill(outline, box)
        if not mask.any():
            continue
        points, tangents = _centre_line(mask, core.moved(-box.left, -box.top))
        if not len(points):
            continue
        length_px += float((1 / np.abs(tangents).max(axis=1)).sum())
        grey = cv2.cvtColor(pixels.read(box, (box.width, box.height))[0], cv2.COLOR_RGB2GRAY)
        every = slice(None, None, -(-len(points) // _PROFILES_PER_WINDOW))
        half_px = cv2.distanceTransform(mask, cv2.DIST_L2, 3)[points[every, 1], points[every, 0]]
        profiles.append(_across(grey, points[every], tangents[every], half_px))

    contrast, ink_px, apparent_px = np.concatenate(profiles).T
    if not (contrast > 0).any():
        return CrackSize(length_px, 0, 0, 0, outline.area / max(length_px, 1))
    clear = contrast >= max(np.median(contrast), 1e-6) * 0.7  # Where the line is on the crack.
    # The crack is no narrower than a black line as dark in sum, and no wider than it looks.
    ink_px, apparent_px = np.minimum(ink_px, apparent_px)[clear], apparent_px[clear]
    width_px = np.maximum(np.sqrt(np.maximum(apparent_px**2 - _BLUR_PX**2, 0)), ink_px)
    greatest, low, high = np.percentile(
        [width_px, ink_px, apparent_px], _GREATEST_PERCENTILE, axis=1
    )
    return CrackSize(length_px, *map(float, (np.median(width_px), greatest, low, high + _STEP_PX)))


def _fill(outline: MultiPolygon, box: Box) -> np.ndarray:
    mask = np.zeros((box.height, box.width), np.uint8)
    part = as_multipolygon(outline & shapely.box(box.left, box.top, box.right, box.bottom))
    corner = np.array([box.left, box.top]) + 0.5
    rings = [shapely.get_coordinates(ring) - corner for ring in shapely.get_rings(list(part.geoms))]
    if not rings:
        return mask
    cv2.fillPoly(mask, [np.rint(ring).astype(np.int32) for ring in rings], 255)
    # Smoothing closes small gaps and keeps the centre line from growing a spur at each corner.
    return (cv2.GaussianBlur(mask, (0, 0), 2.5) > 36).astype(np.uint8)


def _centre_line(mask: np.ndarray, core: Box) -> tuple[np.ndarray, np.ndarray]:
    """The (x, y) pixels of the line within `core`, and its unit direction at each."""
    line = np.asarray(skeletonize(mask.view(bool)))
    rows, columns = np.nonzero(line[core.slices])
    rows, columns = rows + core.top, columns + core.left
    radius = _TANGENT_RADIUS_PX
    dy, dx = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1)
    near = np.pad(line, radius)[rows[:, None] + radius + dy, columns[:, None] + radius + dx]
    angle = np.arctan2(near @ (2.0 * dx * dy), near @ (dx**2.0 - dy**2)) / 2
    return np.column_stack([columns, rows]), np.column_stack([np.cos(angle), np.sin(angle)])


def _across(
    grey: np.ndarray, points: np.ndarray, tangents: np.ndarray, half_px: np.ndarray
) -> np.ndarray:
    """For each point: the crack's contrast, its summed darkness, and its width at half depth."""
    reach = min(float(np.percentile(half_px, 90)) * 1.5 + 5, _MAX_REACH_PX)
    offsets = np.arange(-reach, reach + _STEP_PX, _STEP_PX)
    normals = tangents[:, ::-1] * (-1, 1)
    line = points[:, None] + offsets[:, None] * normals[:, None]
    samples = [
        cv2.remap(grey, maps[..., 0], maps[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        for maps in ((line + along * tangents[:, None]).astype(np.float32) for along in (-1, 0, 1))
    ]
    profile = np.mean(samples, axis=0)
    # The darker side, so that the edge of a shadow is not taken for a wide crack.
    ends = len(offsets) // 5
    sound = np.minimum(np.median(profile[:, :ends], 1), np.median(profile[:, -ends:], 1))
    darkness = 1 - profile / np.maximum(sound, 1)[:, None]
    darkest = np.where(np.abs(offsets) <= half_px[:, None] + 1, darkness, -np.inf).argmax(axis=1)
    each = np.arange(len(points))
    contrast = darkness[each, darkest]

    def valley(share: float) -> np.ndarray:
        deep = darkness > share * contrast[:, None]
        runs = np.cumsum(~deep, axis=1)
        return deep & (runs == runs[each, darkest][:, None])

    ink_px = (darkness * valley(0.25)).sum(axis=1) * _STEP_PX
    return np.column_stack([contrast, ink_px, valley(0.5).sum(axis=1) * _STEP_PX])
