"""The labels of one class in one image: how far each pixel is from them, and each defect."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from shapely import MultiPolygon

from ....models.datasets.labelled import Region
from ....models.inference.sliding_window import Size
from ...geometry.polygons import without_holes
from ...measure.thinning import thin

NEAR_PX = 12
LEAST_CRACK_PX, LEAST_AREA_PX = 200, 400  # A smaller label may be found, but need not be.
_MOST_POINTS = 4000


@dataclass(frozen=True)
class Mark:
    """One labelled thing, as points: along a crack's centre line, or over an area."""

    rings: list[np.ndarray]
    points: np.ndarray  # (x, y)
    weights: np.ndarray  # The length or the area, in pixels, that each point stands for.
    is_box: bool
    width_px: float | None = None  # Of a crack.

    def near(self, outline: MultiPolygon, distance_px: float = NEAR_PX) -> np.ndarray:
        """Tell which of the points are within a distance of an outline."""
        low, high = np.reshape(outline.bounds, (2, 2))
        within = (self.points >= low - distance_px) & (self.points <= high + distance_px)
        close = within[:, 0] & within[:, 1]
        if close.any():
            shapely.prepare(outline)
            close[close] = shapely.dwithin(outline, shapely.points(self.points[close]), distance_px)
        return close

    def share(self, chosen: np.ndarray) -> float:
        """Return the share of the length or area that some of the points stand for."""
        return float(self.weights[chosen].sum() / self.weights.sum())


@dataclass(frozen=True)
class Marks:
    """All the labels of one class in one image."""

    distance_px: np.ndarray  # Rounded up, and exact only up to NEAR_PX. It is 0 on a label.
    things: list[Mark]


def marks_of(
    mask: np.ndarray,
    parts: Iterable[tuple[np.ndarray, np.ndarray, bool]],
    is_crack: bool,
    keep_small: bool,
) -> Marks:
    """Prepare a class's mask, and its parts as (mask, top-left corner, whether it is a box)."""
    things = []
    for part, corner, is_box in parts:
        is_line = is_crack and not is_box
        mark = _line(part, corner) if is_line else _area(part, corner, is_box)
        if (
            keep_small
            or is_box
            or mark.weights.sum() > (LEAST_CRACK_PX if is_line else LEAST_AREA_PX)
        ):
            things.append(mark)
    return Marks(distances(mask), things)


def distances(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's distance from a mask, rounded up. Past NEAR_PX it is only too far."""
    far = np.full(mask.shape, 255, np.uint8)
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if width:
        rows = slice(max(top - NEAR_PX, 0), top + height + NEAR_PX)
        columns = slice(max(left - NEAR_PX, 0), left + width + NEAR_PX)
        clear = (~mask[rows, columns]).view(np.uint8)
        exact = cv2.distanceTransform(clear, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        far[rows, columns] = np.minimum(np.ceil(exact - 1e-3), 255)
    return far


def rings_of(outline: MultiPolygon) -> list[np.ndarray]:
    """Return an outline as COCO holds it: rings of (x, y), cut so that none has a hole."""
    pieces = (piece for polygon in outline.geoms for piece in without_holes(polygon))
    return [shapely.get_coordinates(piece)[:-1].round(1) for piece in pieces]


def pixels_of(outline: MultiPolygon, size: Size) -> np.ndarray:
    """Return the flat indices of the pixels that an outline covers in an image."""
    low, high = np.reshape(outline.bounds, (2, 2))
    # Even, so that rounding a half goes the same way as it does in the whole image.
    corner = np.clip(low - 1, 0, np.subtract(size, 1)).astype(int) // 2 * 2
    width, height = np.maximum(np.minimum(high + 2, size).astype(int) - corner, 1)
    mask = np.zeros((height, width), np.uint8)
    Region("", [ring - corner for ring in rings_of(outline)]).paint(mask, 1)
    rows, columns = np.divmod(np.flatnonzero(mask.view(bool)), width)
    return (rows + corner[1]) * size[0] + columns + corner[0]


def _rings(part: np.ndarray, corner: np.ndarray) -> list[np.ndarray]:
    contours, _ = cv2.findContours(part.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return [contour[:, 0] + corner + 0.5 for contour in contours]


def _area(part: np.ndarray, corner: np.ndarray, is_box: bool) -> Mark:
    step = math.ceil(math.sqrt(part.sum() / _MOST_POINTS))
    step = step if part[::step, ::step].any() else 1
    points = np.argwhere(part[::step, ::step])[:, ::-1] * step + corner + 0.5
    return Mark(
        _rings(part, corner), points, np.full(len(points), part.sum() / len(points)), is_box
    )


def _line(part: np.ndarray, corner: np.ndarray) -> Mark:
    line = np.pad(part, 1).astype(np.uint8)
    rows, columns = np.divmod(thin(line), line.shape[1])
    # Each pixel of the line stands for half of each step to a neighbour.
    lengths = np.zeros(len(rows))
    for down, across in np.argwhere(np.ones((3, 3))) - 1:
        lengths += line[rows + down, columns + across] * math.hypot(down, across) / 2
    lengths = np.maximum(lengths, 1)
    points = np.column_stack([columns, rows]) + corner - 0.5
    return Mark(_rings(part, corner), points, lengths, False, float(part.sum() / lengths.sum()))
