"""Finds which format a folder of labelled images is in, and lists its images."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from ...config.errors import BadInputError
from . import labelled
from .coco import read_coco
from .index_masks import read_index_masks
from .labelled import Annotated, LabelledImage, class_name, read_rgb, read_text, split_named
from .yolo import read_yolo


def _read_plain(root: Path, files: Sequence[Path]) -> Iterator[LabelledImage]:
    for path in filter(labelled.is_image, files):
        yield LabelledImage(path.relative_to(root).as_posix(), partial(_load_plain, path))


def _load_plain(path: Path) -> Annotated:
    return Annotated(read_rgb(path))


def _read_class_folders(root: Path, files: Sequence[Path]) -> Iterator[LabelledImage]:
    """Label each image with the outermost of its folders that names no split."""
    for image in _read_plain(root, files):
        folders = [part for part in image.name.split("/")[:-1] if not split_named(part)]
        if folders and folders[0].casefold() != "images":
            label = class_name(folders[0])
            yield replace(image, label=label, classes=[label])


# The first reader that yields any image decides the format.
_FORMATS = {
    "COCO": read_coco,
    "YOLO": read_yolo,
    "index masks": read_index_masks,
    "class folders": _read_class_folders,
}


def read_labelled(root: Path) -> tuple[str, list[LabelledImage]]:
    """Return the name of a set's format, and its images with their splits and groups."""
    files, groups = _list_files(root), _read_groups(root / "groups.csv")
    for name, read in _FORMATS.items():
        if images := list(read(root, files)):
            return name, [_with_origin(image, groups) for image in images]
    raise BadInputError(f"{root} holds no labelled images as {', '.join(_FORMATS)}")


def read_unlabelled(root: Path) -> list[LabelledImage]:
    """Return every image under a folder, with its split and group but no labels."""
    files, groups = _list_files(root), _read_groups(root / "groups.csv")
    return [_with_origin(image, groups) for image in _read_plain(root, files)]


def _list_files(root: Path) -> list[Path]:
    if not root.is_dir():
        raise BadInputError(f"There is no folder {root}")
    return labelled.files_under(root)


def _with_origin(image: LabelledImage, groups: dict[str, str]) -> LabelledImage:
    path = PurePosixPath(image.name)
    # Roboflow's augmented copies of one photo differ only after this mark.
    photo = re.sub(r"_[a-zA-Z]+\.rf\.\w+$", "", path.stem)
    split = image.split or split_named(*path.parts[:-1])
    by_name = photo if photo != path.stem else image.name
    return replace(image, split=split, group=groups.get(image.name, by_name))


def _read_groups(path: Path) -> dict[str, str]:
    if not path.exists():
        return {}
    lines = csv.reader(io.StringIO(read_text(path)), skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in lines if any(row)]
    header = [cell.casefold() for cell in rows[0]] if rows else []
    if not {"file", "group"} <= set(header) or any(len(row) < len(header) for row in rows):
        raise BadInputError(f"{path} needs the columns 'file' and 'group', with commas between")
    file, group = header.index("file"), header.index("group")
    return {row[file].replace("\\", "/"): row[group] for row in rows[1:] if row[group]}
