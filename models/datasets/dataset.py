"""A dataset as training and evaluation read it: a folder of patches for each split and class."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...config.errors import BadInputError
from ..bundles.manifest import BACKGROUND, PATCH_PX
from ..inference.sliding_window import resize
from .build import SUMMARY_FILE
from .formats import read_labelled
from .labelled import SPLITS, errors_about, read_rgb
from .patches import CUT_PX


@dataclass(frozen=True)
class Sample:
    """One patch on disk, and its class."""

    path: Path
    label: str

    def read(self) -> np.ndarray:
        """Return the patch as RGB, cropped to the size that the network takes."""
        with errors_about(self.path):
            rgb = resize(read_rgb(self.path), (CUT_PX, CUT_PX))
        margin = (CUT_PX - PATCH_PX) // 2
        return np.ascontiguousarray(rgb[margin : margin + PATCH_PX, margin : margin + PATCH_PX])


@dataclass(frozen=True)
class Dataset:
    """The patches in a dataset's folder."""

    folder: Path
    samples: dict[str, list[Sample]]  # By split.
    reduction: float  # Source pixels to one pixel of a patch.

    def split(self, name: str) -> list[Sample]:
        """Return the patches of one split, and refuse an empty one."""
        if not self.samples[name]:
            raise BadInputError(f"{self.folder} has no '{name}' patches: label more photos")
        return self.samples[name]

    def classes(self, split: str) -> tuple[str, ...]:
        """Return the classes in a split, with background first."""
        names = {sample.label for sample in self.split(split)}
        return tuple(sorted(names, key=lambda name: (name != BACKGROUND, name)))

    def digest(self) -> str:
        """Return a hash that changes with any patch that training sees."""
        seen = [each.path for split in ("train", "val") for each in self.samples[split]]
        facts = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in seen]
        return hashlib.sha256(repr(facts).encode()).hexdigest()


def open_dataset(folder: Path) -> Dataset:
    """List the patches of class folders that are already split."""
    kind, images = read_labelled(folder)
    if kind != "class folders" or not all(image.split for image in images):
        raise BadInputError(f"{folder} is not cut and split yet: run `soffit dataset` on it first")
    resolved, samples = folder.resolve(), {split: [] for split in SPLITS}
    for image in images:
        assert image.split and image.label
        samples[image.split].append(Sample(resolved / image.name, image.label))
    try:
        if (folder / SUMMARY_FILE).exists():
            reduction = float(json.loads((folder / SUMMARY_FILE).read_bytes())["reduction"])
        else:
            some = images[:: len(images) // 9 + 1]
            reduction = float(np.median([(i.load().rgb.size / 3) ** 0.5 for i in some])) / CUT_PX
    except (KeyError, TypeError, ValueError) as error:
        raise BadInputError(f"{folder / SUMMARY_FILE} is damaged: {error!r}") from error
    return Dataset(folder, samples, reduction)
