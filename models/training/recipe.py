"""A recipe: the bundle to build, how long to fit it, and what each labelled set can teach."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ...config.errors import BadInputError
from ..manifest import Manifest

DEFAULT_RECIPE = Path(__file__).parents[2] / "config" / "recipes" / "default.toml"


@dataclass(frozen=True)
class Folder:
    """What a class folder's name says about each image in it."""

    shows: list[str] = field(default_factory=list)
    may_show: list[str] = field(default_factory=list)
    severity: str | None = None
    background: bool | None = None


@dataclass(frozen=True)
class LabelledSet:
    credit: str
    terms: str
    layout: Literal["folders", "yolo", "masks"]
    share: float  # Of the training crops, relative to the other sets.
    scale: list[float]  # Least and greatest enlargement.
    # Unlabelled does not mean absent: a class that is in neither list is left out of the loss.
    absent: list[str] = field(default_factory=list)
    likely_absent: list[str] = field(default_factory=list)
    close_up: bool = False  # Every pixel is structure.
    background: bool = False  # No pixel is.
    folders: dict[str, Folder] = field(default_factory=dict)


@dataclass(frozen=True)
class Fit:
    seed: int
    steps: int
    batch: int
    crop_px: int
    learning_rate: float
    pretrained: bool = True  # Start from the trunk's ImageNet weights.


@dataclass(frozen=True)
class Recipe:
    manifest: Manifest
    fit: Fit
    sets: dict[str, LabelledSet]


def read_recipe(path: Path) -> Recipe:
    try:
        fields = tomllib.loads(path.read_text("utf-8-sig"))
        for labelled in fields["sets"].values():
            folders = labelled.get("folders", {})
            labelled["folders"] = {name: Folder(**folder) for name, folder in folders.items()}
        sets = {name: LabelledSet(**labelled) for name, labelled in fields["sets"].items()}
        return Recipe(Manifest.from_dict(fields["bundle"]), Fit(**fields["fit"]), sets)
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise BadInputError(f"{path} is not a recipe: {error!r}") from error
