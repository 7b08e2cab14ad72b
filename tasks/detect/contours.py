"""Outlines the cells in a mask, without their stair steps."""

from collections.abc import Iterator
from itertools import pairwise

import cv2
import numpy as np
from shapely import Polygon
from shapely.geometry.base import BaseGeometry

from ...models.inference.tiling import Box

_STAIRS = 1.25  # In half cells.


def outlines_of(
    mask: np.ndarray, box: Box, tile: Box
) -> Iterator[tuple[BaseGeometry, tuple[int, int]]]:
    """Yield the outline of each region of cells, with the row and column of one of its cells.

    `mask` fills `box` of a grid. Corners on the edge of `tile` stay where they are, so that the
    regions of neighbouring tiles meet.
    """
    # OpenCV traces through the middles of pixels, so these stand at every half cell.
    halves = np.zeros((2 * box.height + 1, 2 * box.width + 1), np.uint8)
    halves[1::2, 1::2] = mask
    halves = cv2.dilate(halves, np.ones((3, 3), np.uint8))
    rings, links = cv2.findContours(halves, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    regions: dict[int, list[np.ndarray]] = {}
    for number, ring in enumerate(rings):  # An outer ring comes before its holes.
        outer = int(links[0, number, 3])
        regions.setdefault(number if outer < 0 else outer, []).append(ring[:, 0])

    corner = np.array([box.left, box.top])
    seams = tile.moved(-box.left, -box.top)
    for exact in regions.values():
        smooth = [_smoothed(ring, seams) / 2 + corner for ring in exact]
        outline = Polygon(smooth[0], smooth[1:])
        if not outline.is_valid:  # Two sides crossed. GEOS avoids that, at many times the cost.
            shell, *holes = (ring / 2 + corner for ring in exact)
            outline = Polygon(shell, holes).simplify(_STAIRS / 2)
        column, row = exact[0][0] // 2
        yield outline, (row, column)


def _smoothed(ring: np.ndarray, seams: Box) -> np.ndarray:
    x, y = ring.T
    on_seam = (x == 2 * seams.left) | (x == 2 * seams.right)
    on_seam |= (y == 2 * seams.top) | (y == 2 * seams.bottom)
    # Keep the middles of the cells' sides: their corners would make a straight line a zigzag.
    kept = on_seam | ((x + y) % 2 == 1)
    ring, on_seam = ring[kept], on_seam[kept]
    fixed = np.flatnonzero(on_seam).tolist()
    if len(fixed) > 1:
        twice = np.concatenate([ring, ring])
        runs = (twice[a : b + 1] for a, b in pairwise([*fixed, fixed[0] + len(ring)]))
        smooth = np.concatenate([cv2.approxPolyDP(run, _STAIRS, False)[:-1, 0] for run in runs])
    else:
        smooth = cv2.approxPolyDP(ring, _STAIRS, True)[:, 0]
    return smooth if len(smooth) > 3 else ring
