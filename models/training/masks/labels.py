"""Reads labelled sets into one form: per class and pixel, how much is known."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ....config.errors import BadInputError
from ...datasets.formats import read_labelled
from ...datasets.labelled import LabelledImage, Region
from ...manifest import Manifest
from ..recipe import Folder, LabelledSet

# Marks of a defect class. SOMEWHERE is a box or tile that holds the defect at an unknown place.
UNKNOWN, ABSENT, LIKELY_ABSENT, PRESENT, LIKELY_PRESENT, SOMEWHERE = range(6)
WEIGHTS = (0.0, 1.0, 0.4, 1.0, 0.6, 0.0)  # How far each is trusted.
# Beside the element indices: not known at all, and known only not to be background.
NO_ELEMENT, STRUCTURE = 255, 254
BACKGROUND = 0
NO_SEVERITY = -1

# Classes that labellers often leave unmarked inside another.
_MAY_HOLD = {
    "spalling": ("exposed_rebar", "delamination", "corrosion", "crack"),
    "exposed_rebar": ("spalling", "corrosion", "crack"),
    "efflorescence": ("crack",),
}


@dataclass(frozen=True)
class Example:
    rgb: np.ndarray
    marks: dict[str, np.ndarray]
    elements: np.ndarray
    severity: int = NO_SEVERITY
    hints: np.ndarray | None = None  # The teacher's features, on a grid over the whole picture.


@dataclass(frozen=True)
class Examples:
    """One split of one set."""

    folder: Path
    about: LabelledSet
    manifest: Manifest
    images: list[LabelledImage]
    amend: Callable[[int, Example], Example] | None = None  # A teacher's hand.

    @classmethod
    def of(cls, folder: Path, split: str, about: LabelledSet, manifest: Manifest) -> "Examples":
        images = [image for image in read_labelled(folder)[1] if image.split == split]
        if not images:
            raise BadInputError(f"{folder} has no '{split}' images")
        return cls(folder, about, manifest, images)

    def read(self, index: int) -> Example:
        image = self.images[index]
        try:
            annotated = image.load()
        except BadInputError as error:
            raise BadInputError(f"{self.folder / image.name}: {error}") from error
        example = self._unmarked(annotated.rgb, self.about.folders.get(image.label or "", Folder()))
        _mark_elements(example, annotated.regions, self.manifest.role_classes("elements"))
        _mark_defects(example, [each for each in annotated.regions if each.name in example.marks])
        return self.amend(index, example) if self.amend else example

    def _unmarked(self, rgb: np.ndarray, folder: Folder) -> Example:
        about, shape = self.about, rgb.shape[:2]
        default = dict.fromkeys(about.likely_absent, LIKELY_ABSENT)
        default |= dict.fromkeys(about.absent, ABSENT) | dict.fromkeys(folder.may_show, UNKNOWN)
        default |= dict.fromkeys(folder.shows, SOMEWHERE)
        classes = self.manifest.defect_classes
        marks = {name: np.full(shape, default.get(name, UNKNOWN), np.uint8) for name in classes}
        background = about.background if folder.background is None else folder.background
        element = BACKGROUND if background else STRUCTURE if about.close_up else NO_ELEMENT
        grades = self.manifest.role_classes("severity")
        severity = grades.index(folder.severity) if folder.severity in grades else NO_SEVERITY
        return Example(rgb, marks, np.full(shape, element, np.uint8), severity)


def _mark_elements(example: Example, regions: list[Region], elements: tuple[str, ...]) -> None:
    named = [region for region in regions if region.name in elements]
    if any(elements.index(region.name) != BACKGROUND for region in named):
        for region in named:  # Beside defects alone, "background" only means sound.
            region.paint(example.elements, elements.index(region.name))
        for marks in example.marks.values():
            marks[(example.elements == BACKGROUND) & (marks == LIKELY_ABSENT)] = ABSENT


def _drawn(region: Region, shape: tuple[int, ...]) -> np.ndarray:
    marks = np.zeros(shape, np.uint8)
    region.paint(marks, SOMEWHERE if region.is_box else PRESENT)
    if region.is_box and region.name != "crack":  # A line fills hardly any of its box.
        corners = region.rings[0]
        centre, half = corners.mean(0).astype(int), (0.375 * np.ptp(corners, axis=0)).astype(int)
        cv2.ellipse(marks, centre.tolist(), half.tolist(), 0, 0, 360, LIKELY_PRESENT, -1)
    return marks


def _mark_defects(example: Example, regions: list[Region]) -> None:
    drawn = [(region.name, _drawn(region, example.elements.shape)) for region in regions]
    if {name for name, _ in drawn} == {"exposed_rebar"} and "spalling" in example.marks:
        example.marks["spalling"][:] = UNKNOWN  # Rebar shows only in a spall, outlined or not.
    for name, region in drawn:
        example.elements[(region > 0) & (example.elements == NO_ELEMENT)] = STRUCTURE
        for held in _MAY_HOLD.get(name, ()):
            if held in example.marks:
                marks = example.marks[held]
                marks[(region > 0) & ((marks == LIKELY_ABSENT) | (held == "spalling"))] = UNKNOWN
    for name, region in drawn:
        np.copyto(example.marks[name], region, where=region > 0)
