"""What a set says about one image, in the forms that scoring needs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import cv2
import numpy as np

from ....models.datasets.labelled import UNKNOWN, Region
from ....models.datasets.reviews import REJECTED_PREFIX
from ....models.inference.sliding_window import Size
from .marks import Marks, marks_of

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
        """Where the labeller left the class open. None if that is nowhere."""
        return self.painted(regions) if (regions := self.regions_of(UNKNOWN)) else None

    @cached_property
    def marks(self) -> dict[str, Marks]:
        """By each scored class that the image shows, and by each that was rejected in it."""
        rejected = [REJECTED_PREFIX + name for name in self.classes if self.rules == "reviews"]
        present = {name: self.regions_of(name) for name in sorted([*self.classes, *rejected])}
        return {
            name: marks_of(
                self.painted(regions),
                self._parts(regions),
                is_crack=name.removeprefix(REJECTED_PREFIX) == "crack",
                keep_small=self.rules == "reviews",
            )
            for name, regions in present.items()
            if regions
        }

    def _parts(self, regions: Sequence[Region]) -> Iterable[tuple[np.ndarray, np.ndarray, bool]]:
        """Each labelled thing: its mask, that mask's corner, and whether it is a box."""
        singly = [each for each in regions if each.is_box or self.rules == "reviews"]
        for region in singly:
            mask = self.painted([region])
            left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
            if width:
                part = mask[top : top + height, left : left + width]
                yield part, np.array([left, top]), region.is_box
        if len(singly) < len(regions):
            mask = self.painted(each for each in regions if not each.is_box)
            _, numbers, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
            for number, (left, top, width, height, _) in enumerate(stats[1:].tolist(), 1):
                part = numbers[top : top + height, left : left + width] == number
                yield part, np.array([left, top]), False
