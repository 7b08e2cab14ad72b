"""Opens a folder as a set of whole images to score, whatever its labels are."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

import numpy as np

from ....config.errors import BadInputError
from ....models.bundles.manifest import BACKGROUND
from ....models.datasets.formats import read_labelled, read_unlabelled
from ....models.datasets.labelled import SPLITS, UNKNOWN, LabelledImage, Region, read_text
from ....models.datasets.reviews import REJECTED_PREFIX, is_reviews, photo_of
from .labels import GRADED_FOLDERS, Labels, Rules, folder_class, renamed
from .matching import FRAME_CLASSES

TRUTH_FILE, DISTANT = "truth.json", "distant"


@dataclass(frozen=True)
class Reading:
    """How to read a folder. These are the options of `soffit evaluate`."""

    split: str = "test"  # A set with no splits is taken whole.
    rename: Mapping[str, str] = field(default_factory=dict)
    sound: bool = False  # No image shows a defect.


@dataclass(frozen=True)
class ImageSet:
    """The images to score, and the classes to score in them, by their new names."""

    folder: Path
    kind: str
    split: str | None
    cases: list[LabelledImage]
    read_labels: Callable[[LabelledImage], Labels]
    classes: frozenset[str]
    elements: frozenset[str] = frozenset()
    left_out: tuple[str, ...] = ()  # Labelled, but not among the classes that were asked for.


def holds_patches(folder: Path) -> bool:
    """Tell whether a folder is class folders, whose labels say nothing of where a defect is."""
    return not _truth_files(folder) and read_labelled(folder)[0] == "class folders"


def open_set(
    folder: Path,
    classes: Collection[str],
    reading: Reading | None = None,
    elements: Collection[str] = (),
) -> ImageSet:
    """List a set's images, to score those of a bundle's `classes` and `elements` that it labels."""
    reading = reading or Reading()
    rename = reading.rename
    wanted = frozenset(renamed(name, rename) for name in classes)
    if reading.sound or _truth_files(folder):
        return _open_photos(folder, wanted, reading)

    kind, every = read_labelled(folder)
    rules: Rules = "whole" if kind == "class folders" else "regions"
    named = {name for image in every for name in image.classes}
    if is_reviews(folder):
        kind = rules = "reviews"
        named = {name.removeprefix(REJECTED_PREFIX) for name in named}
        every = [replace(image, group=photo_of(image.name)) for image in every]
    if stray := set(rename) - named - {*classes, *elements}:
        raise BadInputError(f"Neither {folder} nor the bundle has a class '{min(stray)}' to rename")
    scored_name = folder_class if rules == "whole" else renamed
    labelled = {scored_name(name, rename) for name in named} - {BACKGROUND}
    scored = wanted & labelled
    members = labelled & {renamed(name, rename) for name in elements if rules == "regions"}
    grades = labelled & set(GRADED_FOLDERS) if rules == "whole" else set()
    split, images = _in_split(folder, every, reading.split)
    if not (scored or members or grades):
        raise NoSharedClassError(
            f"The classes of {folder} ({', '.join(sorted(labelled)) or 'none'}) are not those to "
            f"score ({', '.join(sorted(wanted))}): match them with --rename, or give --sound"
        )

    def read_labels(image: LabelledImage) -> Labels:
        if rules == "whole":
            return Labels(rules, scored, folder=image.label, rename=rename)
        annotated = image.load()
        height, width = annotated.rgb.shape[:2]
        return Labels(rules, scored, (width, height), annotated.regions, rename=rename)

    left_out = tuple(sorted(labelled - scored - members - grades))
    return ImageSet(folder, kind, split, images, read_labels, scored, frozenset(members), left_out)


class NoSharedClassError(BadInputError):
    """A set labels none of the classes to score."""


def _in_split(
    folder: Path, images: list[LabelledImage], split: str
) -> tuple[str | None, list[LabelledImage]]:
    if not images:
        raise BadInputError(f"There are no images in {folder}")
    present = [name for name in SPLITS if any(each.split == name for each in images)]
    if not present:
        return None, images
    if split not in present:
        raise BadInputError(f"{folder} has no '{split}' images, only {' and '.join(present)}")
    return split, [image for image in images if image.split == split]


def _truth_files(folder: Path) -> list[Path]:
    return sorted([*folder.glob(TRUTH_FILE), *folder.glob(f"*/{TRUTH_FILE}")])


def _open_photos(folder: Path, wanted: frozenset[str], reading: Reading) -> ImageSet:
    """Open photos that are all sound, or frames whose labels are in a truth.json."""
    split, images = _in_split(folder, read_unlabelled(folder), reading.split)
    sound = Labels("sound", wanted, rename=reading.rename)
    if reading.sound:
        return ImageSet(folder, "sound photos", split, images, lambda _: sound, wanted)
    scored = wanted & {renamed(name, reading.rename) for name in FRAME_CLASSES}
    truths, labels = {path.parent: _read_truth(path) for path in _truth_files(folder)}, {}
    for image in images:
        name = PurePosixPath(image.name)
        truth = next((truths[p] for p in (folder / name).parents if p in truths), {})
        if DISTANT in name.parts[:-1]:
            labels[image.name] = sound
        elif name.stem in truth:
            regions = truth[name.stem]
            labels[image.name] = Labels("frames", scored, regions=regions, rename=reading.rename)
        else:
            raise BadInputError(f"{TRUTH_FILE} in {folder} says nothing of {image.name}")
    return ImageSet(folder, "frames", split, images, lambda image: labels[image.name], scored)


def _read_truth(path: Path) -> dict[str, list[Region]]:
    try:
        return {stem: _frame_regions(**each) for stem, each in json.loads(read_text(path)).items()}
    except (AttributeError, TypeError, ValueError) as error:
        raise BadInputError(
            f"{path} must give each frame's 'damage' boxes and 'open' outlines: {error}"
        ) from error


def _frame_regions(damage: Sequence[object] = (), open: Sequence[object] = ()) -> list[Region]:
    corners = [np.array(box, float).reshape(2, 2) for box in damage]
    rings = [np.array(ring, float).reshape(-1, 2) for ring in open]
    if any(len(ring) < 3 for ring in rings):
        raise ValueError("an outline needs three points or more")
    boxes = [Region.box("spalling", low, high - low) for low, high in corners]
    return [*boxes, *(Region(UNKNOWN, [ring]) for ring in rings)]
