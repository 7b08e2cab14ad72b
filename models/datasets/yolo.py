"""Reads YOLO text files, which have a line with a class and a box or polygon for each region."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ...config.errors import BadInputError, first_line
from . import labelled
from .labelled import Annotated, LabelledImage, Region, class_name, read_rgb, read_text


def _label_file(image: Path, present: set[Path]) -> Path | None:
    places = (labelled.counterpart(image, "labels", ".txt"), image.with_suffix(".txt"))
    return next((path for path in places if path in present), None)


def read_yolo(root: Path, files: Sequence[Path]) -> Iterator[LabelledImage]:
    """Yield every image among `files`, if any of them has a YOLO label file."""
    present = set(files)
    labels = {image: _label_file(image, present) for image in filter(labelled.is_image, files)}
    if not any(labels.values()):
        return
    names = _class_names(root, files)
    for image, label in labels.items():  # By YOLO's rule, an image with no file shows nothing.
        load = partial(_load, image, label, names)
        yield LabelledImage(image.relative_to(root).as_posix(), load, classes=names.values())


def _class_names(root: Path, files: Sequence[Path]) -> dict[int, str]:
    import yaml

    for path in (path for path in files if path.suffix.lower() in (".yaml", ".yml")):
        try:
            fields = yaml.load(read_text(path), yaml.BaseLoader)  # Every value stays text.
            if isinstance(fields, dict) and isinstance(names := fields.get("names"), list | dict):
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return {int(index): class_name(str(name)) for index, name in pairs}
        except (yaml.YAMLError, ValueError) as error:
            raise BadInputError(f"Cannot read {path}: {first_line(error)}") from error
    for path in files:
        if path.name.lower() in ("classes.txt", "obj.names"):
            return dict(enumerate(labelled.listed_classes(path)))
    raise BadInputError(f"{root} has YOLO labels, but no data.yaml with 'names', nor classes.txt")


def _load(image: Path, label: Path | None, names: dict[int, str]) -> Annotated:
    rgb, regions = read_rgb(image), []
    for number, line in enumerate(read_text(label).splitlines() if label else [], 1):
        try:
            if line.strip():
                regions.append(_region(line, names, np.array(rgb.shape[1::-1])))
        except ValueError as error:
            raise BadInputError(f"Line {number} of its labels: {error}") from error
    return Annotated(rgb, regions)


def _region(line: str, names: dict[int, str], size: np.ndarray) -> Region:
    index, *numbers = map(float, line.split())
    if index not in names:
        raise ValueError(f"no class has the number {index:g}")
    if len(numbers) < 4:
        raise ValueError("it needs a class, and then a box or a polygon")
    # An odd one out is a detector's confidence.
    shares = np.array(numbers[: len(numbers) // 2 * 2]).reshape(-1, 2)
    if not (np.abs(shares - 0.5) < 1).all():
        raise ValueError("coordinates must be shares of the image, from 0 to 1")
    points = shares * size
    if len(points) > 2:
        return Region(names[int(index)], [points])
    return Region.box(names[int(index)], points[0] - points[1] / 2, points[1])
