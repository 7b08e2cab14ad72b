"""Reads labelled sets into one form: per class and pixel, how much is known."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np

from ....config.errors import BadInputError
from ...bundles.manifest import Manifest, Role
from ...datasets.formats import read_labelled, read_unlabelled
from ...datasets.labelled import Annotated, LabelledImage, Region
from ...inference.tiling import Box, plan_windows
from ..recipe import Folder, LabelledSet

# Marks of a defect class. SOMEWHERE is a box or tile that holds the defect at an unknown place.
UNKNOWN, ABSENT, LIKELY_ABSENT, PRESENT, LIKELY_PRESENT, SOMEWHERE = range(6)
WEIGHTS = (0.0, 1.0, 0.4, 1.0, 0.6, 0.0)  # How far each is trusted.
# Beside the indices of elements or materials: not known at all, and only not background.
UNNAMED, STRUCTURE = 255, 254
SURFACE_ROLES: tuple[Role, ...] = ("elements", "materials")
BACKGROUND = 0
NO_SEVERITY = -1
HINT_CELLS = slice(8, None, 16)  # The middle pixel of each cell of the pyramid's `p16`.

# Classes that labellers often leave unmarked inside another.
_MAY_HOLD = {
    "spalling": ("exposed_rebar", "delamination", "corrosion", "crack"),
    "exposed_rebar": ("spalling", "corrosion", "crack"),
    "efflorescence": ("crack",),
    "leakage": ("efflorescence", "corrosion"),
}


@dataclass(frozen=True)
class Example:
    rgb: np.ndarray
    marks: dict[str, np.ndarray]
    surface: dict[Role, np.ndarray]  # The index of each pixel's element, and of its material.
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
    # By image: where an earlier model found a defect that is not there.
    mistakes: Mapping[int, list[Box]] = field(default_factory=dict)

    @classmethod
    def of(cls, folder: Path, split: str, about: LabelledSet, manifest: Manifest) -> "Examples":
        every = read_unlabelled(folder) if about.tile_px else read_labelled(folder)[1]
        images = [image for image in every if (image.split or "train") == split]
        if not images and not about.tile_px:
            raise BadInputError(f"{folder} has no '{split}' images")
        if about.tile_px:
            images = [tile for image in images for tile in _tiles(image, about.tile_px)]
        return cls(folder, about, manifest, images)

    def folder_of(self, index: int) -> Folder:
        return self.about.folders.get(self.images[index].label or "", Folder())

    @cached_property
    def chances(self) -> np.ndarray:
        """With which each image is drawn."""
        weights = np.array([self.folder_of(index).weight for index in range(len(self.images))])
        return weights / weights.sum()

    def read(self, index: int) -> Example:
        image = self.images[index]
        try:
            annotated = image.load()
        except BadInputError as error:
            raise BadInputError(f"{self.folder / image.name}: {error}") from error
        example = self._unmarked(annotated.rgb, self.folder_of(index))
        _mark_elements(example, annotated.regions, self.manifest.role_classes("elements"))
        _mark_defects(example, [each for each in annotated.regions if each.name in example.marks])
        for region in annotated.regions:
            if (made_of := self._material(self.about.materials.get(region.name))) is not None:
                drawn = drawn_marks(region, annotated.rgb.shape[:2])
                example.surface["materials"][(drawn > 0) & (drawn != SOMEWHERE)] = made_of
        return self.amend(index, example) if self.amend else example

    def _material(self, name: str | None) -> int | None:
        names = self.manifest.role_classes("materials")
        return names.index(name) if name in names else None

    def _unmarked(self, rgb: np.ndarray, folder: Folder) -> Example:
        about, shape = self.about, rgb.shape[:2]
        default = dict.fromkeys(about.likely_absent, LIKELY_ABSENT)
        default |= dict.fromkeys(about.absent, ABSENT) | dict.fromkeys(folder.may_show, UNKNOWN)
        default |= dict.fromkeys(folder.shows, SOMEWHERE)
        classes = self.manifest.defect_classes
        marks = {name: np.full(shape, default.get(name, UNKNOWN), np.uint8) for name in classes}
        background = about.background if folder.background is None else folder.background
        made_of = folder.material or about.material
        element = BACKGROUND if background else STRUCTURE if about.close_up or made_of else UNNAMED
        surface: dict[Role, np.ndarray] = {
            "elements": np.full(shape, element, np.uint8),
            "materials": np.full(shape, self._material(made_of) or element, np.uint8),
        }
        grades = self.manifest.role_classes("severity")
        severity = grades.index(folder.severity) if folder.severity in grades else NO_SEVERITY
        return Example(rgb, marks, surface, severity)


def _tiles(image: LabelledImage, side_px: int) -> Iterator[LabelledImage]:
    def cut(box: Box) -> Annotated:
        return Annotated(image.load().rgb[box.slices].copy())

    height, width = image.load().rgb.shape[:2]
    for number, window in enumerate(plan_windows(width, height, side_px)):
        load = partial(cut, window.box.within(width, height))
        yield replace(image, name=f"{image.name}#{number}", load=load)


def _mark_elements(example: Example, regions: list[Region], elements: tuple[str, ...]) -> None:
    named = [region for region in regions if region.name in elements]
    if any(elements.index(region.name) != BACKGROUND for region in named):
        for region in named:  # Beside defects alone, "background" only means sound.
            region.paint(example.surface["elements"], elements.index(region.name))
        for marks in example.marks.values():
            marks[(example.surface["elements"] == BACKGROUND) & (marks == LIKELY_ABSENT)] = ABSENT


def drawn_marks(region: Region, shape: tuple[int, ...]) -> np.ndarray:
    """Return what one outline or box says of each pixel. Outside it, that is UNKNOWN."""
    marks = np.zeros(shape, np.uint8)
    region.paint(marks, SOMEWHERE if region.is_box else PRESENT)
    if region.is_box and region.name != "crack":  # A line fills hardly any of its box.
        corners = region.rings[0]
        centre, half = corners.mean(0).astype(int), (0.375 * np.ptp(corners, axis=0)).astype(int)
        cv2.ellipse(marks, centre.tolist(), half.tolist(), 0, 0, 360, LIKELY_PRESENT, -1)
    return marks


def _mark_defects(example: Example, regions: list[Region]) -> None:
    drawn = [(region.name, drawn_marks(region, example.rgb.shape[:2])) for region in regions]
    if {name for name, _ in drawn} == {"exposed_rebar"} and "spalling" in example.marks:
        example.marks["spalling"][:] = UNKNOWN  # Rebar shows only in a spall, outlined or not.
    for name, region in drawn:
        for plane in example.surface.values():
            plane[(region > 0) & (plane == UNNAMED)] = STRUCTURE
        for held in _MAY_HOLD.get(name, ()):
            if held in example.marks:
                marks = example.marks[held]
                marks[(region > 0) & ((marks == LIKELY_ABSENT) | (held == "spalling"))] = UNKNOWN
    for name, region in drawn:
        np.copyto(example.marks[name], region, where=region > 0)
