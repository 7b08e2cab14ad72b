"""Reads labelled sets into one form: per class and pixel, how much is known."""

import re
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ...config.errors import BadInputError
from ..manifest import Manifest
from .recipe import Folder, LabelledSet

# Marks of a defect class. SOMEWHERE is a box or tile that holds the defect at an unknown place.
UNKNOWN, ABSENT, LIKELY_ABSENT, PRESENT, LIKELY_PRESENT, SOMEWHERE = range(6)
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


def role_classes(manifest: Manifest, role: str) -> tuple[str, ...]:
    return next((head.classes for head in manifest.heads.values() if head.role == role), ())


def list_images(folder: Path, split: str, labelled: LabelledSet) -> list[Path]:
    subfolder = "*" if labelled.layout == "folders" else "images"
    paths = (folder / split).glob(f"{subfolder}/*")
    images = sorted(path for path in paths if path.suffix.lower() in {".jpg", ".jpeg", ".png"})
    if not images:
        raise BadInputError(f"No images in {folder / split / subfolder}")
    return images


def read_example(path: Path, labelled: LabelledSet, manifest: Manifest) -> Example:
    rgb = _read(path, cv2.IMREAD_COLOR_RGB)
    shape = rgb.shape[:2]
    folder = labelled.folders.get(path.parent.name, Folder())
    default = dict.fromkeys(labelled.likely_absent, LIKELY_ABSENT)
    default |= dict.fromkeys(labelled.absent, ABSENT) | dict.fromkeys(folder.may_show, UNKNOWN)
    default |= dict.fromkeys(folder.shows, SOMEWHERE)
    marks = {c: np.full(shape, default.get(c, UNKNOWN), np.uint8) for c in manifest.defect_classes}
    background = labelled.background if folder.background is None else folder.background
    element = BACKGROUND if background else STRUCTURE if labelled.close_up else NO_ELEMENT
    grades = role_classes(manifest, "severity")
    severity = grades.index(folder.severity) if folder.severity in grades else NO_SEVERITY
    example = Example(rgb, marks, np.full(shape, element, np.uint8), severity)
    if labelled.layout == "yolo":
        _mark_yolo(example, path)
    elif labelled.layout == "masks":
        _mark_masks(example, path, role_classes(manifest, "elements"))
    return example


def _read(path: Path, flags: int) -> np.ndarray:
    pixels = cv2.imread(str(path), flags)
    if pixels is None:
        raise BadInputError(f"{path} is missing or is not an image")
    return pixels


def _mark_yolo(example: Example, path: Path) -> None:
    listed = re.search(r"names:\s*\[(.*?)]", (path.parents[2] / "data.yaml").read_text(), re.S)
    if listed is None:
        raise BadInputError(f"{path.parents[2] / 'data.yaml'} has no 'names: [...]' line")
    names = [name.strip(" '\"\n") for name in listed[1].split(",")]
    size = np.array(example.rgb.shape[1::-1])
    lines = (path.parents[1] / "labels" / f"{path.stem}.txt").read_text().splitlines()
    regions: list[tuple[str, np.ndarray]] = []
    for index, *numbers in filter(None, map(str.split, lines)):
        points = np.array(numbers, float).reshape(-1, 2) * size
        region = np.zeros(example.elements.shape, np.uint8)
        if len(points) > 2:
            cv2.fillPoly(region, [np.rint(points - 0.5).astype(np.int32)], PRESENT)
        else:
            centre, half = points[0].astype(int), (points[1] / 2).astype(int)
            cv2.rectangle(region, (centre - half).tolist(), (centre + half).tolist(), SOMEWHERE, -1)
            if names[int(index)] != "crack":  # A line fills hardly any of its box.
                core = (0.75 * half).astype(int).tolist()
                cv2.ellipse(region, centre.tolist(), core, 0, 0, 360, LIKELY_PRESENT, -1)
        regions.append((names[int(index)], region))
    if {name for name, _ in regions} == {"exposed_rebar"} and "spalling" in example.marks:
        example.marks["spalling"][:] = UNKNOWN  # Rebar shows only in a spall, outlined or not.
    for name, region in regions:
        example.elements[region > 0] = STRUCTURE
        for held in _MAY_HOLD.get(name, ()):
            if held in example.marks:
                marks = example.marks[held]
                marks[(region > 0) & ((marks == LIKELY_ABSENT) | (held == "spalling"))] = UNKNOWN
    for name, region in regions:
        if name in example.marks:
            np.copyto(example.marks[name], region, where=region > 0)


def _mark_masks(example: Example, path: Path, elements: tuple[str, ...]) -> None:
    names = (path.parents[2] / "classes.txt").read_text().split()
    indices = _read(path.parents[1] / "masks" / f"{path.stem}.png", cv2.IMREAD_GRAYSCALE)
    for index, name in enumerate(names):
        if name in example.marks:
            example.marks[name][indices == index] = PRESENT
        elif set(names) <= set(elements):  # Beside defects, "background" only means sound.
            example.elements[indices == index] = elements.index(name)
    for name, marks in example.marks.items():
        marks[(example.elements == BACKGROUND) & (marks == LIKELY_ABSENT)] = ABSENT
        extra = path.parents[1] / f"{name}_masks" / f"{path.stem}.png"
        if extra.exists():
            marks[_read(extra, cv2.IMREAD_GRAYSCALE) > 0] = PRESENT
