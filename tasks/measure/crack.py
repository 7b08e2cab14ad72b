"""The measure stage's entry points. They work by the window, so a mosaic needs little memory."""

from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np
import shapely
from shapely import MultiLineString, MultiPolygon

from ...models.inference.sliding_window import Pixels
from ...models.inference.tiling import Box, plan_windows
from ...schemas.values import CrackSize, Finding
from ..detect.dark_paths import CRACK_CONTRAST
from ..geometry.polygons import as_multipolygon
from .centreline import centre_line, pattern_spacing_px
from .skeleton import Skeleton
from .tracing import trace_along
from .width import REACH_PX, profiles_across, widths

_WINDOW_PX, _PROFILES_PER_WINDOW = 832, 600
_MARGIN_PX = 2  # From a traced crack's edge to its outline.


def measure_findings(findings: Iterable[Finding], pixels: Pixels) -> list[Finding]:
    """Give each crack its sizes, unless a patch head found it: that outline is too coarse."""
    return [
        replace(finding, crack=measure_crack(finding.outline, pixels))
        if finding.defect_class == "crack" and not finding.from_patches
        else finding
        for finding in findings
    ]


def measure_along(pixels: Pixels, line_px: np.ndarray) -> CrackSize:
    """Measure the crack that a rough line of two or more (x, y) points follows.

    The result's `line_px` is the crack's own centre line. Where no dark line stands out, it is the
    given line, the widths and their lower bounds are 0, and the upper bounds say what could hide.
    """
    trace = trace_along(pixels, line_px)
    line = shapely.simplify(shapely.LineString(trace.path_px), 0.5)
    outline = line.buffer(trace.width_px / 2 + _MARGIN_PX) & shapely.box(0, 0, *pixels.size)
    size = measure_crack(as_multipolygon(outline), pixels)
    if trace.contrast > CRACK_CONTRAST:
        # The outline's own centre line would stop short of the image's edge.
        return replace(size, line_px=MultiLineString([shapely.get_coordinates(line)]))
    given = MultiLineString([np.asarray(line_px)])
    return CrackSize(given, 0.0, 0.0, size.width_high_px, 0.0, 0.0, size.max_width_high_px)


def measure_crack(outline: MultiPolygon, pixels: Pixels) -> CrackSize:
    """Measure the centre line and the widths of the crack inside an outline."""
    left, top, right, bottom = (int(edge) for edge in outline.bounds)
    skeleton_px = [np.empty((0, 2), int)]
    half_widths_px = [1.0]
    profiles = []
    rings = _Rings(outline)
    for window in plan_windows(right + 1 - left, bottom + 1 - top, _WINDOW_PX):
        core = window.core.moved(left, top)
        box = core.grown(REACH_PX + 2).within(*pixels.size)
        if (mask := rings.fill(box)) is None:
            continue
        skeleton = Skeleton(mask, core.moved(-box.left, -box.top))
        if not len(points := skeleton.points):
            continue
        skeleton_px.append(points + np.array([box.left, box.top]))
        grey = cv2.cvtColor(pixels.read(box, (box.width, box.height))[0], cv2.COLOR_RGB2GRAY)
        points = points[:: max(2, -(-len(points) // _PROFILES_PER_WINDOW))]
        half_px = cv2.distanceTransform(mask, cv2.DIST_L2, 3)[points[:, 1], points[:, 0]]
        half_px = np.minimum(half_px, max(mask.shape))  # A mask that fills the box has no edge.
        half_widths_px.append(float(np.percentile(half_px, 75)))
        profiles.append(profiles_across(grey, points, skeleton.tangents(points), half_px))

    line = centre_line(np.concatenate(skeleton_px), spur_px=2 * max(half_widths_px) + 4)
    if line.is_empty:
        line = MultiLineString([[(left, top), (right + 1, bottom + 1)]])
    # Where nothing is darker than its sides, all that is known is that it fits in its outline.
    unseen = (0.0, 0.0, outline.area / max(line.length, 1))
    typical, greatest = widths(profiles) or (unseen, unseen)
    return CrackSize(line, *typical, *greatest, pattern_spacing_px(line))


class _Rings:
    """An outline, ready to be drawn in one window after another."""

    def __init__(self, outline: MultiPolygon) -> None:
        rings = shapely.get_rings(shapely.get_parts(outline))
        self._outline, self._tree = outline, shapely.STRtree(rings)
        self._corners = [np.rint(shapely.get_coordinates(r) - 0.5).astype(np.int32) for r in rings]

    def fill(self, box: Box) -> np.ndarray | None:
        """Draw the outline in a box as a mask of 0 and 1, or return None if it is not there."""
        frame = shapely.box(box.left, box.top, box.right, box.bottom)
        if not self._outline.intersects(frame):
            return None
        mask = np.zeros((box.height, box.width), np.uint8)
        near = [self._corners[index] for index in self._tree.query(frame)]
        cv2.fillPoly(mask, near, 255, offset=(-box.left, -box.top))
        # Smoothing closes small gaps and keeps the centre line from growing a spur at each corner.
        return (cv2.GaussianBlur(mask, (9, 9), 1.8) > 50).view(np.uint8)
