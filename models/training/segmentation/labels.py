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
from ...datasets.labelled import Annotated, LabelledImage, Region, errors_about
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
TARGET_CELLS = slice(8, None, 16)  # The middle pixel of each cell of the pyramid's `p16`.

# Classes that labellers often leave unmarked inside another.
_MAY_HOLD = {
    "spalling": ("exposed_rebar", "delamination", "corrosion", "crack"),
    "exposed_rebar": ("spalling", "corrosion", "crack"),
    "efflorescence": ("crack",),
    "leakage": ("efflorescence", "corrosion"),
}


@dataclass(frozen=True)
class Example:
    """A picture with a plane of marks for each defect class, and its other labels."""

    rgb: np.ndarray
    marks: dict[str, np.ndarray]
    surface: dict[Role, np.ndarray]  # The index of each pixel's element, and of its material.
    severity: int = NO_SEVERITY
    targets: np.ndarray | None = None  # The teacher's features to distil, on a grid over it all.

    def with_planes(self, rgb: np.ndarray, change: Callable[[np.ndarray], np.ndarray]) -> "Example":
        """Return the example with other pixels, and with `change` applied to each label plane."""
        marks = {name: change(plane) for name, plane in self.marks.items()}
        surface = {role: change(plane) for role, plane in self.surface.items()}
        return replace(self, rgb=rgb, marks=marks, surface=surface)


@dataclass(frozen=True)
class Examples:
    """One split of one set."""

    folder: Path
    config: LabelledSet
    manifest: Manifest
    images: list[LabelledImage]
    amend: Callable[[int, Example], Example] | None = None  # Adds the teacher's pseudo-labels.
    # By image: where an earlier model found a defect that is not there.
    mistakes: Mapping[int, list[Box]] = field(default_factory=dict)

    @classmethod
    def of(cls, folder: Path, split: str, config: LabelledSet, manifest: Manifest) -> "Examples":
        """List one split of the set in a folder."""
        every = read_unlabelled(folder) if config.tile_px else read_labelled(folder)[1]
        images = [image for image in every if (image.split or "train") == split]
        if not images and not config.tile_px:
            raise BadInputError(f"{folder} has no '{split}' images")
        if config.tile_px:
            images = [tile for image in images for tile in _tiles(image, config.tile_px)]
        return cls(folder, config, manifest, images)

    def with_share(self, share: float) -> "Examples":
        """Return the same examples, with another share of the training crops."""
        return replace(self, config=replace(self.config, share=share))

    def folder_of(self, index: int) -> Folder:
        """Return what an image's class folder says about it."""
        return self.config.folders.get(self.images[index].label or "", Folder())

    @cached_property
    def chances(self) -> np.ndarray:
        """Return the probability with which each image is drawn."""
        weights = np.array([self.folder_of(index).weight for index in range(len(self.images))])
        return weights / weights.sum()

    def read(self, index: int) -> Example:
        """Read one image, and paint its labels."""
        with errors_about(self.folder / self.images[index].name):
            annotated = self.images[index].load()
        example = self._unmarked(annotated.rgb, self.folder_of(index))
        _mark_elements(example, annotated.regions, self.manifest.role_classes("elements"))
        _mark_defects(example, [each for each in annotated.regions if each.name in example.marks])
        for region in annotated.regions:
            material = self._material(self.config.materials.get(region.name))
            if material is not None:
                drawn = drawn_marks(region, annotated.rgb.shape[:2])
                example.surface["materials"][(drawn > 0) & (drawn != SOMEWHERE)] = material
        return self.amend(index, example) if self.amend else example

    def _material(self, name: str | None) -> int | None:
        names = self.manifest.role_classes("materials")
        return names.index(name) if name in names else None

    def _unmarked(self, rgb: np.ndarray, folder: Folder) -> Example:
        config, shape = self.config, rgb.shape[:2]
        default = dict.fromkeys(config.likely_absent, LIKELY_ABSENT)
        default |= dict.fromkeys(config.absent, ABSENT) | dict.fromkeys(folder.may_show, UNKNOWN)
        default |= dict.fromkeys(folder.shows, SOMEWHERE)
        classes = self.manifest.defect_classes
        marks = {name: np.full(shape, default.get(name, UNKNOWN), np.uint8) for name in classes}
        background = config.background if folder.background is None else folder.background
        material = folder.material or config.material
        element = STRUCTURE if config.close_up or material else UNNAMED
        if background:
            element = BACKGROUND
        surface: dict[Role, np.ndarray] = {
            "elements": np.full(shape, element, np.uint8),
            "materials": np.full(shape, self._material(material) or element, np.uint8),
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
