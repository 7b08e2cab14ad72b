"""Finds which format a folder of labelled images is in, and lists its images."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from ...config.errors import BadInputError
from .coco import read_coco
from .index_masks import read_index_masks
from .labelled import (
    Annotated,
    LabelledImage,
    class_name,
    files_under,
    is_image,
    read_rgb,
    read_text,
    split_named,
)
from .yolo import read_yolo


def _whole(path: Path) -> Annotated:
    return Annotated(read_rgb(path))


def _read_class_folders(root: Path, files: Sequence[Path]) -> Iterator[LabelledImage]:
    """The class is the outermost folder that names no split."""
    for image in filter(is_image, files):
        name = image.relative_to(root)
        folders = [part for part in name.parts[:-1] if not split_named(part)]
        if folders and folders[0].casefold() != "images":
            load = partial(_whole, image)
            yield LabelledImage(name.as_posix(), load, label=class_name(folders[0]))


_FORMATS = {
    "COCO": read_coco,
    "YOLO": read_yolo,
    "index masks": read_index_masks,
    "class folders": _read_class_folders,
}


def read_labelled(root: Path) -> tuple[str, list[LabelledImage]]:
    """The format's name, and the images with whatever splits and groups the set gives them."""
    if not root.is_dir():
        raise BadInputError(f"There is no folder {root}")
    files, groups = files_under(root), _read_groups(root / "groups.csv")
    for name, read in _FORMATS.items():
        if images := list(read(root, files)):
            return name, [_with_origin(image, groups) for image in images]
    raise BadInputError(f"{root} holds no labelled images as {', '.join(_FORMATS)}")


def read_unlabelled(root: Path) -> list[LabelledImage]:
    """Every image under a folder, with whatever splits and groups the set gives them."""
    if not root.is_dir():
        raise BadInputError(f"There is no folder {root}")
    groups = _read_groups(root / "groups.csv")
    return [
        _with_origin(
            LabelledImage(path.relative_to(root).as_posix(), partial(_whole, path)), groups
        )
        for path in filter(is_image, files_under(root))
    ]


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
