"""Reads COCO JSON: polygons, run-length masks or boxes."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from ...config.errors import BadInputError
from . import labelled
from .labelled import Annotated, LabelledImage, Region, class_name, read_rgb, split_named

Json = dict[str, Any]  # An object in someone else's file, not yet checked.


def read_coco(root: Path, files: Sequence[Path]) -> Iterator[LabelledImage]:
    """Yield the images of every COCO file among `files`."""
    by_name = defaultdict(list)
    for image in filter(labelled.is_image, files):
        by_name[image.name].append(image)
    for path in (path for path in files if path.suffix.lower() == ".json"):
        try:
            document = json.loads(labelled.read_text(path))
            if isinstance(document, dict) and "images" in document:
                yield from _images(root, path, document, by_name)
        except (KeyError, TypeError, ValueError) as error:
            raise BadInputError(f"{path} is not COCO JSON: {error!r}") from error


def _images(
    root: Path, path: Path, document: Json, by_name: dict[str, list[Path]]
) -> Iterator[LabelledImage]:
    names = {str(each["id"]): class_name(str(each["name"])) for each in document["categories"]}
    annotations = defaultdict(list)
    for each in document["annotations"]:
        annotations[str(each["image_id"])].append((names[str(each["category_id"])], each))
    split = split_named(*re.split(r"[\W_]+", path.relative_to(root).as_posix()))
    for image in document["images"]:
        written = PurePosixPath(image["file_name"].replace("\\", "/"))
        matches = _best_matches(written, by_name[written.name], root, path.parent, split)
        name = matches[0].relative_to(root) if len(matches) == 1 else written
        load = partial(_load, matches, image, annotations[str(image["id"])])
        yield LabelledImage(name.as_posix(), load, split, classes=names.values())


def _best_matches(
    written: PurePosixPath, files: list[Path], root: Path, beside: Path, split: str | None
) -> list[Path]:
    """Return the set's files that best match a path, which may be one on another machine."""

    def closeness(file: Path) -> tuple[bool, int, bool]:
        parts = file.relative_to(root).parts
        shared = max(n for n in range(1, len(parts) + 1) if parts[-n:] == written.parts[-n:])
        return file == beside / written, shared, split_named(*parts[:-1]) == split

    best = max(map(closeness, files), default=None)
    return [file for file in files if closeness(file) == best]


def _load(matches: list[Path], image: Json, annotations: list[tuple[str, Json]]) -> Annotated:
    if len(matches) != 1:
        raise BadInputError(f"The set has {len(matches) or 'no'} files of that name")
    try:
        size = (int(image["width"]), int(image["height"])) if image.get("width") else None
        rgb = read_rgb(matches[0], size)
        return Annotated(rgb, [_region(name, each, rgb.shape[:2]) for name, each in annotations])
    except (KeyError, TypeError, ValueError) as error:
        raise BadInputError(f"One of its annotations is not COCO: {error!r}") from error


def _region(name: str, annotation: Json, shape: tuple[int, ...]) -> Region:
    outline = annotation.get("segmentation")
    if isinstance(outline, dict):
        from pycocotools import mask

        if tuple(outline["size"]) != shape:
            raise ValueError("its mask has another size than the image")
        runs: Any = outline
        runs = mask.frPyObjects(runs, *shape) if isinstance(runs["counts"], list) else runs
        return Region(name, mask=mask.decode(runs) > 0)
    if rings := [np.array(ring, float).reshape(-1, 2) for ring in outline or [] if len(ring) > 4]:
        return Region(name, rings)
    return Region.box(name, *np.array(annotation["bbox"], float).reshape(2, 2))
