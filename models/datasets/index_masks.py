"""Reads PNG masks whose values are indices into `classes.txt`."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from ...config.errors import BadInputError
from . import labelled
from .labelled import UNKNOWN, Annotated, LabelledImage, Region, class_name, counterpart, read_rgb

_UNLABELLED = 255


def read_index_masks(root: Path, files: Sequence[Path]) -> Iterator[LabelledImage]:
    """Yield the images of a set with masks. A folder such as `corrosion_masks` adds a class."""
    folders = {part for path in files for part in path.relative_to(root).parts[:-1]}
    if "masks" not in folders:
        return
    listed = next((path for path in files if path.name.lower() == "classes.txt"), None)
    if listed is None:
        raise BadInputError(f"{root} has masks, but no classes.txt with a name on each line")
    names = labelled.listed_classes(listed)
    layers = {f: class_name(f.removesuffix("_masks")) for f in folders if f.endswith("_masks")}
    for image in filter(labelled.is_image, files):
        name = image.relative_to(root)
        if not {"masks", *layers} & set(name.parts):
            load = partial(_load, image, names, layers)
            yield LabelledImage(name.as_posix(), load, classes=[*names, *layers.values()])


def _indices(path: Path) -> np.ndarray:
    try:
        with Image.open(path, formats=["PNG"]) as image:  # Keeps a palette's indices.
            values = np.atleast_3d(np.asarray(image))[..., :3]
    except (OSError, Image.DecompressionBombError) as error:
        raise BadInputError(f"Cannot read its mask, {path.parent.name}/{path.name}") from error
    if values.shape[2] == 3 and (values != values[..., :1]).any():
        raise BadInputError("Its mask is in colour: save it with a class's index in each pixel")
    return values[..., 0].astype(np.uint16)


def _load(image: Path, names: list[str], layers: dict[str, str]) -> Annotated:
    mask = counterpart(image, "masks", ".png")
    if mask == image.with_suffix(".png"):
        raise BadInputError("It is not in a folder named 'images', beside 'masks'")
    indices = _indices(mask)
    rgb = read_rgb(image, (indices.shape[1], indices.shape[0]))
    used = np.flatnonzero(np.bincount(indices.ravel())).tolist()
    known = dict(enumerate(names))
    # A mask of two classes is often black and white.
    known.setdefault(_UNLABELLED, names[1] if len(names) == 2 and 1 not in used else UNKNOWN)
    if stray := set(used) - set(known):
        raise BadInputError(f"Its mask holds {min(stray)}, and classes.txt has {len(names)} names")
    regions = [Region(known[index], mask=indices == index) for index in used]
    for folder, name in sorted(layers.items()):
        if (path := counterpart(image, folder, ".png")).exists():
            layer = _indices(path) > 0
            if layer.shape != indices.shape:
                raise BadInputError(f"Its mask in {folder} has another size than the image")
            regions.append(Region(name, mask=layer, layered=True))
    return Annotated(rgb, regions)
