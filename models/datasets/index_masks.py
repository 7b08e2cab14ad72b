"""PNG masks whose values are indices into `classes.txt`."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from ...config.errors import BadInputError
from .labelled import (
    UNKNOWN,
    Annotated,
    LabelledImage,
    Region,
    class_name,
    counterpart,
    is_image,
    listed_classes,
    read_rgb,
)

_LEFT_OPEN = 255


def read_index_masks(root: Path, files: Sequence[Path]) -> Iterator[LabelledImage]:
    """A folder such as `corrosion_masks`, beside `masks`, lays one more class over them."""
    folders = {part for path in files for part in path.relative_to(root).parts[:-1]}
    if "masks" not in folders:
        return
    listed = next((path for path in files if path.name.lower() == "classes.txt"), None)
    if listed is None:
        raise BadInputError(f"{root} has masks, but no classes.txt with a name on each line")
    names, layers = listed_classes(listed), sorted(f for f in folders if f.endswith("_masks"))
    for image in filter(is_image, files):
        name = image.relative_to(root)
        if not {"masks", *layers} & set(name.parts):
            yield LabelledImage(name.as_posix(), partial(_load, image, names, layers))


def _indices(path: Path) -> np.ndarray:
    try:
        with Image.open(path, formats=["PNG"]) as image:  # Keeps a palette's indices.
            values = np.atleast_3d(np.asarray(image))[..., :3]
    except (OSError, Image.DecompressionBombError) as error:
        raise BadInputError(f"Cannot read its mask, {path.parent.name}/{path.name}") from error
    if values.shape[2] == 3 and (values != values[..., :1]).any():
        raise BadInputError("Its mask is in colour: save it with a class's index in each pixel")
    return values[..., 0].astype(np.uint16)


def _load(image: Path, names: list[str], layers: list[str]) -> Annotated:
    mask = counterpart(image, "masks", ".png")
    if mask == image.with_suffix(".png"):
        raise BadInputError("It is not in a folder named 'images', beside 'masks'")
    indices = _indices(mask)
    rgb = read_rgb(image, (indices.shape[1], indices.shape[0]))
    used = np.flatnonzero(np.bincount(indices.ravel())).tolist()
    known = dict(enumerate(names))
    # A mask of two classes is often black and white.
    known.setdefault(_LEFT_OPEN, names[1] if len(names) == 2 and 1 not in used else UNKNOWN)
    if stray := set(used) - set(known):
        raise BadInputError(f"Its mask holds {min(stray)}, and classes.txt has {len(names)} names")
    regions = [Region(known[index], mask=indices == index) for index in used]
    for layer in layers:
        if (path := counterpart(image, layer, ".png")).exists():
            if (over := _indices(path) > 0).shape != indices.shape:
                raise BadInputError(f"Its mask in {layer} has another size than the image")
            regions.append(
                Region(class_name(layer.removesuffix("_masks")), mask=over, layered=True)
            )
    return Annotated(rgb, regions)
