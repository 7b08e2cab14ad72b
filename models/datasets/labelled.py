"""A labelled image, whatever format it came in."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from ...config.errors import BadInputError
from ..bundles.manifest import BACKGROUND

SPLITS: tuple[str, ...] = ("train", "val", "test")
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp")
UNKNOWN = "?"  # The name of a region that its labeller left open.

_SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLIT_NAMES |= dict.fromkeys(("val", "valid", "validation"), "val")
# So that a crack is measured, and sound surface is no finding, whatever a set calls them.
_SYNONYMS = {
    BACKGROUND: "uncracked non_cracked noncracked no_crack negative normal sound no_defect bg",
    "crack": "cracks cracked cracking",
    "spalling": "spall spalls",
}
_STANDARD = {other: name for name, others in _SYNONYMS.items() for other in others.split()}


def class_name(text: str) -> str:
    """Return a class's standard name, which is in lower case and safe as a folder's name."""
    name = re.sub(r"[\W_]+", "_", text.casefold()).strip("_")[:60]
    if not name:
        raise BadInputError(f"The class '{text}' needs a name with a letter or a digit")
    return _STANDARD.get(name, name)


def split_named(*words: str) -> str | None:
    """Return the split that one of these folder names, or parts of a file's name, stands for."""
    stems = (re.sub(r"\d+$", "", word.casefold()) for word in words)
    return next((_SPLIT_NAMES[stem] for stem in stems if stem in _SPLIT_NAMES), None)


@dataclass(frozen=True)
class Region:
    """A labelled region: rings of (x, y) with (0, 0) at the image's corner, or a mask."""

    name: str
    rings: Sequence[np.ndarray] = ()
    mask: np.ndarray | None = None
    is_box: bool = False
    layered: bool = False  # From a second set of masks, over the main ones.

    @classmethod
    def box(cls, name: str, corner: np.ndarray, size: np.ndarray) -> "Region":
        """Make a bounding box from its top-left corner and its size."""
        return cls(name, [corner + size * np.array([(0, 0), (1, 0), (1, 1), (0, 1)])], is_box=True)

    @property
    def area_px(self) -> float:
        """Return the area in pixels."""
        if self.mask is not None:
            return float(self.mask.sum())
        return sum(cv2.contourArea(ring.astype(np.float32)) for ring in self.rings)

    def paint(self, canvas: np.ndarray, value: int) -> None:
        """Set the region's pixels to `value` in a canvas of the image's size."""
        if self.mask is not None:
            canvas[self.mask] = value
        for ring in self.rings:
            cv2.fillPoly(canvas, [np.rint(ring - 0.5).astype(np.int32)], value)


@dataclass(frozen=True)
class Annotated:
    """An image's pixels, with its labelled regions."""

    rgb: np.ndarray
    regions: list[Region] = field(default_factory=list)


@dataclass(frozen=True)
class LabelledImage:
    """An entry in a labelled set. Its pixels and regions are read only by `load`."""

    name: str  # Its path within its set.
    load: Callable[[], Annotated]
    split: str | None = None
    label: str | None = None  # The class of the whole image, in a set of class folders.
    group: str = ""  # The same for all that was cut from one photo.
    classes: Collection[str] = ()  # All that its set declares, whether it shows them or not.


@contextmanager
def errors_about(file: object) -> Iterator[None]:
    """Put a file's name before the message of a BadInputError that the block raises."""
    try:
        yield
    except BadInputError as error:
        raise BadInputError(f"{file}: {error}") from error


def files_under(root: Path) -> list[Path]:
    """List the files under a folder in order, leaving out hidden ones."""
    return sorted(
        path
        for path in filter(Path.is_file, root.rglob("*"))
        if not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(root).parts)
    )


def is_image(path: Path) -> bool:
    """Tell whether a file's suffix is that of an image."""
    return path.suffix.lower() in IMAGE_SUFFIXES


def read_rgb(path: Path, size: tuple[int, int] | None = None) -> np.ndarray:
    """Read an image upright, or as stored if only that has the `size` that its labels are for."""
    encoded = np.fromfile(path, np.uint8)
    for flags in (0, cv2.IMREAD_IGNORE_ORIENTATION):
        rgb = cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB | flags) if encoded.size else None
        if rgb is None:
            raise BadInputError("It is damaged, or is not an image")
        if size in (None, rgb.shape[1::-1]):
            return rgb
    raise BadInputError(f"Its labels are for an image of another size, {size}")


def read_text(path: Path) -> str:
    """Read a UTF-8 file, with or without a byte order mark."""
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadInputError(f"{path} is not UTF-8 text: save it as UTF-8") from error


def listed_classes(path: Path) -> list[str]:
    """Read class names from a file with one on each line."""
    return [class_name(line) for line in read_text(path).splitlines() if line.strip()]


def counterpart(image: Path, folder_name: str, suffix: str) -> Path:
    """Return the path of an image's labels: the same, with another folder in place of `images`."""
    parts = list(image.parts)
    places = [index for index, part in enumerate(parts[:-1]) if part.casefold() == "images"]
    if places:
        parts[places[-1]] = folder_name
    return Path(*parts).with_suffix(suffix)


def resize_labels(plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize a plane of class indices to (width, height) without blending them."""
    return cv2.resize(plane, size, interpolation=cv2.INTER_NEAREST_EXACT)
