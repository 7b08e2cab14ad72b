"""One image's labels in the forms that scoring needs: masks, distance maps and single defects."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import cv2
import numpy as np
import shapely
from shapely import MultiPolygon

from ....models.datasets.labelled import UNKNOWN, Region
from ....models.datasets.reviews import REJECTED_PREFIX
from ....models.inference.sliding_window import Size
from ...geometry.polygons import without_holes
from ...measure.skeleton import thin

NEAR_PX = 12
LEAST_CRACK_PX, LEAST_AREA_PX = 200, 400  # A smaller label may be found, but need not be.
_MOST_POINTS = 4000
Rules = Literal["regions", "reviews", "frames", "whole", "sound"]
# Class folders that tell a severity, with the class of the defect where they tell that too.
GRADED_FOLDERS = {
    "minor_crack": ("light", "crack"),
    "major_crack": ("medium", "crack"),
    "spalling": ("severe", "spalling"),
    **{name: (name, name) for name in ("light", "medium", "severe")},
}


def renamed(name: str, rename: Mapping[str, str]) -> str:
    """Return the name that a class is scored under. A rejection follows its class."""
    if name not in rename and name.startswith(REJECTED_PREFIX):
        return REJECTED_PREFIX + renamed(name.removeprefix(REJECTED_PREFIX), rename)
    return rename.get(name, name)


def folder_class(folder: str, rename: Mapping[str, str]) -> str:
    """Return the class of defect that the pictures in a class folder show."""
    if folder not in rename and folder in GRADED_FOLDERS:
        folder = GRADED_FOLDERS[folder][1]
    return renamed(folder, rename)


@dataclass(frozen=True)
class Instance:
    """One labelled defect, as points: along a crack's centre line, or over an area."""

    rings: list[np.ndarray]
    points: np.ndarray  # (x, y)
    weights: np.ndarray  # The length or the area, in pixels, that each point stands for.
    is_box: bool
    width_px: float | None = None  # Of a crack.

    def near(self, outline: MultiPolygon) -> np.ndarray:
        """Tell which of the points are within NEAR_PX of an outline."""
        low, high = np.reshape(outline.bounds, (2, 2))
        close = np.all((self.points >= low - NEAR_PX) & (self.points <= high + NEAR_PX), axis=1)
        if close.any():
            shapely.prepare(outline)
            close[close] = shapely.dwithin(outline, shapely.points(self.points[close]), NEAR_PX)
        return close

    def share(self, chosen: np.ndarray) -> float:
        """Return the share of the length or area that some of the points stand for."""
        return float(self.weights[chosen].sum() / self.weights.sum())


@dataclass(frozen=True)
class Labels:
    """The labels of one image. Keep the object to score it again: it caches its masks.

    `classes` are those to score, by their new names. Regions have the set's own names.
    """

    rules: Rules
    classes: frozenset[str]
    size: Size = (0, 0)  # Needed only for "regions" and "reviews".
    regions: Sequence[Region] = ()
    folder: str | None = None  # The class of the whole picture.
    rename: Mapping[str, str] = field(default_factory=dict)

    def name_of(self, name: str) -> str:
        """Return the name that a region's or a finding's class is scored under."""
        return renamed(name, self.rename)

    def regions_of(self, name: str) -> list[Region]:
        """Return the regions of a class, by its new name."""
        return [region for region in self.regions if self.name_of(region.name) == name]

    def painted(self, regions: Iterable[Region]) -> np.ndarray:
        """Return a mask of the whole image that is true in these regions."""
        mask = np.zeros(self.size[::-1], np.uint8)
        for region in regions:
            region.paint(mask, 1)
        return mask.view(bool)

    @cached_property
    def unlabelled(self) -> np.ndarray | None:
        """Return the mask of pixels whose class the labeller left open, if there are any."""
        return self.painted(regions) if (regions := self.regions_of(UNKNOWN)) else None

    @cached_property
    def shown(self) -> list[str]:
        """Return the scored classes that the image shows, and those that were rejected in it."""
        rejected = [REJECTED_PREFIX + name for name in self.classes if self.rules == "reviews"]
        return [name for name in sorted([*self.classes, *rejected]) if self.regions_of(name)]

    @cached_property
    def distance_px(self) -> dict[str, np.ndarray]:
        """Return, for each class that is shown, every pixel's distance from its labels."""
        return {name: distances(self.painted(self.regions_of(name))) for name in self.shown}

    @cached_property
    def instances(self) -> dict[str, list[Instance]]:
        """Return, for each class that is shown, the defects that are large enough to be found."""
        return {name: list(self._instances(name)) for name in self.shown}

    def _instances(self, name: str) -> Iterator[Instance]:
        """Yield each box and each reviewed outline, then each connected part of the rest."""
        is_crack, joined = name.removeprefix(REJECTED_PREFIX) == "crack", []
        for region in self.regions_of(name):
            if not region.is_box and self.rules != "reviews":
                joined.append(region)
                continue
            mask = self.painted([region])
            left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
            if width:
                part = mask[top : top + height, left : left + width]
                yield _instance(part, np.array([left, top]), is_crack, region.is_box)
        if joined:
            mask = self.painted(joined)
            _, numbers, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
            for number, (left, top, width, height, _) in enumerate(stats[1:].tolist(), 1):
                part = numbers[top : top + height, left : left + width] == number
                instance = _instance(part, np.array([left, top]), is_crack, is_box=False)
                if instance.weights.sum() > (LEAST_CRACK_PX if is_crack else LEAST_AREA_PX):
                    yield instance


def _instance(mask: np.ndarray, corner: np.ndarray, is_crack: bool, is_box: bool) -> Instance:
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    rings = [contour[:, 0] + corner + 0.5 for contour in contours]
    if is_box or not is_crack:
        step = math.ceil(math.sqrt(mask.sum() / _MOST_POINTS))
        step = step if mask[::step, ::step].any() else 1
        points = np.argwhere(mask[::step, ::step])[:, ::-1] * step + corner + 0.5
        return Instance(rings, points, np.full(len(points), mask.sum() / len(points)), is_box)
    line = np.pad(mask, 1).astype(np.uint8)
    rows, columns = np.divmod(thin(line), line.shape[1])
    # Each pixel of the centre line stands for half of each step to a neighbour.
    lengths = np.zeros(len(rows))
    for down, across in np.argwhere(np.ones((3, 3))) - 1:
        lengths += line[rows + down, columns + across] * math.hypot(down, across) / 2
    lengths = np.maximum(lengths, 1)
    points = np.column_stack([columns, rows]) + corner - 0.5
    return Instance(rings, points, lengths, False, float(mask.sum() / lengths.sum()))


def distances(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's distance from a mask, rounded up. It is exact only up to NEAR_PX."""
    far = np.full(mask.shape, 255, np.uint8)
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if width:
        rows = slice(max(top - NEAR_PX, 0), top + height + NEAR_PX)
        columns = slice(max(left - NEAR_PX, 0), left + width + NEAR_PX)
        clear = (~mask[rows, columns]).view(np.uint8)
        exact = cv2.distanceTransform(clear, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        far[rows, columns] = np.minimum(np.ceil(exact - 1e-3), 255)
    return far


def coco_rings(outline: MultiPolygon) -> list[np.ndarray]:
    """Return an outline as COCO holds it: rings of (x, y), cut so that none has a hole."""
    pieces = (piece for polygon in outline.geoms for piece in without_holes(polygon))
    return [shapely.get_coordinates(piece)[:-1].round(1) for piece in pieces]


def pixels_of(outline: MultiPolygon, size: Size) -> np.ndarray:
    """Return the flat indices of the pixels that an outline covers in an image."""
    low, high = np.reshape(outline.bounds, (2, 2))
    # The corner is even, so that rounding a half goes the same way as in the whole image.
    corner = np.clip(low - 1, 0, np.subtract(size, 1)).astype(int) // 2 * 2
    width, height = np.maximum(np.minimum(high + 2, size).astype(int) - corner, 1)
    mask = np.zeros((height, width), np.uint8)
    Region("", [ring - corner for ring in coco_rings(outline)]).paint(mask, 1)
    rows, columns = np.divmod(np.flatnonzero(mask.view(bool)), width)
    return (rows + corner[1]) * size[0] + columns + corner[0]
