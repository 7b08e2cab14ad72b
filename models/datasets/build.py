"""Builds a dataset from labelled images: a folder of patches for each split and class."""

import csv
import json
import re
import shutil
import statistics
import tempfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from ...config.errors import BadInputError, describe
from ...config.progress import Progress
from ..bundles.manifest import BACKGROUND
from ..inference.sliding_window import resize
from .duplicates import Fingerprint, fingerprint, first_copies
from .labelled import SPLITS, UNKNOWN, LabelledImage
from .patches import CUT_PX, label_patches, subsample_background
from .splits import divide

SUMMARY_FILE = "dataset.json"


@dataclass(frozen=True)
class Options:
    """The options of `soffit dataset`."""

    rename: dict[str, str] = field(default_factory=dict)
    only: tuple[str, ...] = ()  # After renaming. Other classes are left out, not made Background.
    reduction: float = 1.0
    limit: int | None = None  # Patches of each class in each split.
    seed: int = 1


@dataclass(frozen=True)
class Summary:
    """The contents of dataset.json."""

    reduction: float  # Source pixels to one pixel of a patch.
    patches: dict[str, dict[str, int]]  # By class and split.
    photos: dict[str, int]  # By class.
    duplicates: dict[str, str]  # Each one left out, and what it copies.
    failed: dict[str, str]  # With the reason.


@dataclass(frozen=True)
class _Cut:
    image: LabelledImage
    fingerprint: Fingerprint
    reduction: float
    classes: set[str]  # As the set names them.
    patches: list[tuple[str, Path]]


def build_dataset(
    images: Sequence[LabelledImage], out: Path, options: Options, progress: Progress
) -> Summary:
    """Cut images into patches, leave out duplicates, split by photo, and write it all to `out`."""
    _require_replaceable(out)
    with drafting(out) as draft:
        cuts, failed = _cut_all(images, draft.parent, options, progress)
        _check_names(cuts, options, failed)
        progress.stage("Finding duplicates and splitting")
        cuts, duplicates = _without_duplicates([cut for cut in cuts if cut.patches])
        patches, photos = _move_into_splits(cuts, draft, options)
        reduction = round(statistics.median(cut.reduction for cut in cuts), 2)
        summary = Summary(reduction, patches, photos, duplicates, failed)
        (draft / SUMMARY_FILE).write_text(json.dumps(asdict(summary), indent=2) + "\n")
    return summary


@contextmanager
def drafting(out: Path) -> Iterator[Path]:
    """Yield a path in a scratch folder, and move it to `out` if the block succeeds."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".soffit-", dir=out.parent) as scratch:
        yield Path(scratch, "dataset")
        shutil.rmtree(out, ignore_errors=True)
        Path(scratch, "dataset").rename(out)


def write_groups(folder: Path, rows: Iterable[tuple[str, str]]) -> None:
    """Write groups.csv, which names the source photo of each file."""
    with (folder / "groups.csv").open("w", encoding="utf-8", newline="") as table:
        csv.writer(table).writerows([("file", "group"), *rows])


def holds_files(path: Path) -> bool:
    """Tell whether a path is a file, or a folder that is not empty."""
    return path.exists() and (path.is_file() or any(path.iterdir()))


def _require_replaceable(out: Path) -> None:
    """Refuse to overwrite other files, or a dataset whose patches someone has sorted by eye."""
    if (out / SUMMARY_FILE).exists():
        with (out / "groups.csv").open(encoding="utf-8-sig", newline="") as table:
            written = {row[0] for row in csv.reader(table) if row} | {SUMMARY_FILE, "groups.csv"}
        present = {path.relative_to(out).as_posix() for path in out.rglob("*") if path.is_file()}
        if changed := present ^ (written - {"file"}):
            raise BadInputError(f"{out} was edited ({min(changed)}): give a new folder")
    elif holds_files(out):
        raise BadInputError(f"{out} holds other files: give a new folder")


def _cut_all(
    images: Sequence[LabelledImage], scratch: Path, options: Options, progress: Progress
) -> tuple[list[_Cut], dict[str, str]]:
    failed = {}

    def attempt(number: int, image: LabelledImage) -> _Cut | None:
        try:
            stem = re.sub(r"\W+", "_", PurePosixPath(image.name).stem)[:48]
            return _cut(image, scratch, f"{stem}-{number}", options)
        except (BadInputError, OSError) as error:
            failed[image.name] = describe(error)
        finally:
            progress.advance(1)

    progress.stage("Cutting patches", len(images))
    with ThreadPoolExecutor(4) as pool:
        cuts = list(filter(None, pool.map(attempt, range(len(images)), images)))
    return cuts, dict(sorted(failed.items()))


def _cut(image: LabelledImage, scratch: Path, stem: str, options: Options) -> _Cut:
    def is_kept(name: str) -> bool:
        return name != UNKNOWN and (not options.only or name in options.only)

    def renamed(name: str) -> str:
        name = options.rename.get(name, name)
        return name if is_kept(name) or name == BACKGROUND else UNKNOWN

    annotated = image.load()
    rgb, reduction = annotated.rgb, options.reduction
    if image.label:  # The class is the whole picture's, so none of it may be cut away.
        reduction = (rgb.shape[0] * rgb.shape[1]) ** 0.5 / CUT_PX
        pieces = {stem: (renamed(image.label), resize(rgb, (CUT_PX, CUT_PX)))}
    else:
        size = (max(1, round(rgb.shape[1] / reduction)), max(1, round(rgb.shape[0] / reduction)))
        regions = [replace(region, name=renamed(region.name)) for region in annotated.regions]
        regions = [r for r in regions if not r.layered or r.name in options.only]
        rng = np.random.default_rng([options.seed, zlib.crc32(stem.encode())])
        small = resize(rgb, size)
        pieces = {
            f"{stem}-x{patch.left}-y{patch.top}": (patch.label, patch.cut(small))
            for patch in subsample_background(label_patches(regions, rgb.shape, size), rng)
        }
    patches = []
    for name, (label, pixels) in pieces.items():
        if is_kept(label):
            path = scratch / f"{name}.jpg"
            encoded = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 97])[1]
            encoded.tofile(path)
            patches.append((label, path))
    classes = {image.label} if image.label else {BACKGROUND, *(r.name for r in annotated.regions)}
    return _Cut(image, fingerprint(rgb), reduction, classes - {UNKNOWN}, patches)


def _check_names(cuts: list[_Cut], options: Options, failed: dict[str, str]) -> None:
    if not cuts:
        raise BadInputError("No image could be read. {}: {}".format(*min(failed.items())))
    known = set[str]().union(*(cut.classes for cut in cuts))
    named = set(options.rename) | (set(options.only) - set(options.rename.values()))
    if missing := named - known:
        raise BadInputError(
            f"No class is named '{min(missing)}'. They are: {', '.join(sorted(known))}"
        )
    if not any(cut.patches for cut in cuts):
        raise BadInputError("No patch has one of those classes at its middle")


def _without_duplicates(cuts: list[_Cut]) -> tuple[list[_Cut], dict[str, str]]:
    """Keep the copy in the latest split, or no copy if they are in different class folders."""
    cuts = sorted(cuts, key=lambda cut: -SPLITS.index(cut.image.split or "train"))
    copies = defaultdict(list)
    for cut, first in zip(cuts, first_copies([cut.fingerprint for cut in cuts]), strict=True):
        copies[first].append(cut)
    kept, duplicates = [], {}
    for first, *others in copies.values():
        duplicates |= {other.image.name: f"A copy of {first.image.name}" for other in others}
        rival = next((o for o in others if o.patches[0][0] != first.patches[0][0]), None)
        if rival and first.image.label:
            duplicates[first.image.name] = f"Its copy {rival.image.name} has another class"
        else:
            kept.append(first)
    if not kept:
        raise BadInputError("Every image is in more than one class")
    return kept, duplicates


def _move_into_splits(
    cuts: list[_Cut], folder: Path, options: Options
) -> tuple[dict[str, dict[str, int]], dict[str, int]]:
    classes, given = defaultdict(Counter[str]), defaultdict(set)
    for cut in cuts:
        classes[cut.image.group].update(label for label, _ in cut.patches)
        given[cut.image.group] |= {cut.image.split} - {None}
    splits = divide(classes, given, options.seed)

    by_folder = defaultdict(list)
    for cut in cuts:
        for label, path in cut.patches:
            by_folder[label, splits[cut.image.group]].append((path, cut.image.group))
    counts, photos = defaultdict(lambda: dict.fromkeys(SPLITS, 0)), defaultdict(set)
    rng, rows = np.random.default_rng(options.seed), []
    for (label, split), files in sorted(by_folder.items()):
        (folder / split / label).mkdir(parents=True)
        for path, group in (files[index] for index in rng.permutation(len(files))[: options.limit]):
            path.rename(folder / split / label / path.name)
            counts[label][split] += 1
            photos[label].add(group)
            # A spreadsheet would run a name that starts like a formula.
            rows.append((f"{split}/{label}/{path.name}", re.sub(r"^(?=[-=+@])", "'", group)))
    write_groups(folder, sorted(rows))
    return dict(counts), {label: len(groups) for label, groups in photos.items()}
