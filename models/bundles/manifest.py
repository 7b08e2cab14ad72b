"""What a bundle says about itself. Reading it needs no torch."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from ...config.dataclass_loader import load_dataclass

FORMAT = 2  # Format 1 has no second look and no head for materials.
SECOND_LOOK = "second-look"  # Its name where heads are listed, swapped and removed.
PATCH_PX = 224  # What a patch head sees: the middle of a 227 px patch, in whole cells of a trunk.
PATCH_STRIDE_PX = 64
BACKGROUND = "background"

Role = Literal["defects", "presence", "elements", "materials", "severity"]
PatchKind = Literal["linear", "mlp", "knn", "attention"]
Colour = Literal["rgb", "grey", "enhanced"]


@dataclass(frozen=True)
class Level:
    """One copy of the image in the pyramid, reduced until its long side is `fit_px`."""

    fit_px: int
    max_reduction: float

    def reduction(self, width_px: int, height_px: int) -> float:
        """Return how many times smaller this level is than an image of this size."""
        return min(max(max(width_px, height_px) / self.fit_px, 1.0), self.max_reduction)


@dataclass(frozen=True)
class HeadSpec:
    """One head. Its `role` says what the pipeline does with its scores."""

    role: Role
    kind: Literal["line", "area", PatchKind]
    classes: tuple[str, ...]
    levels: tuple[str, ...]
    stride_px: int = PATCH_STRIDE_PX
    features: str = "backbone"  # The map that a patch head pools.
    examples: int = 0  # How many a kNN head holds.
    # A finding is a region above `outline` that somewhere reaches its class's threshold.
    thresholds: dict[str, float] = field(default_factory=dict)
    outline: float = 0.5
    min_extent_px: int = 0  # At the level where the region was found.
    trunk_sha256: str = ""
    training: dict[str, Any] = field(default_factory=dict)  # Filled if it was trained alone.

    @property
    def on_patches(self) -> bool:
        """Tell whether the head classifies patches, and draws no mask."""
        return self.kind in get_args(PatchKind)

    @property
    def exclusive(self) -> bool:
        """Tell whether the head's scores sum to one. Masks of defects may overlap."""
        return self.role != "presence" and (self.role != "defects" or self.on_patches)

    @property
    def heeds_presence(self) -> bool:
        """Tell whether the presence head weighs in, as a mask head's thresholds allow for."""
        return self.role == "defects" and not self.on_patches

    @property
    def defect_classes(self) -> tuple[str, ...]:
        """Return the classes that the head reports as defects."""
        return tuple(c for c in self.classes if self.role == "defects" and c != BACKGROUND)

    def threshold(self, name: str) -> float:
        """Return the score that a region of a class must reach to be a finding."""
        return self.thresholds.get(name, self.outline)


@dataclass(frozen=True)
class LookSpec:
    """The second look: a small head on a frozen transformer, which judges what mask heads find."""

    model: str  # A vision transformer in timm. Its weights are not in the bundle.
    revision: str  # Of its repository on Hugging Face.
    sha256: str
    view_px: int
    proposed_from: float  # The scan's score from which a region gets a second look.
    suspected_from: float  # The calibrated scores from which a finding is kept,
    sure_from: float  # and counts.
    classes: tuple[str, ...] = ()
    materials: tuple[str, ...] = ()
    severities: tuple[str, ...] = ()
    training: dict[str, Any] = field(default_factory=dict)  # If reviews have retrained it.

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]*", self.model):  # It becomes the name of a folder.
            raise ValueError(f"'{self.model}' is not the name of a timm model")

    @property
    def view_size(self) -> tuple[int, int]:
        """Return the width and the height of a view."""
        return self.view_px, self.view_px


@dataclass(frozen=True)
class Manifest:
    """The contents of `manifest.json`: the trunk, its input, the levels and the heads."""

    name: str
    trunk: str  # A timm model name.
    mean: tuple[float, ...]  # Of RGB in 0..1.
    std: tuple[float, ...]
    levels: dict[str, Level]
    heads: dict[str, HeadSpec]
    pyramid: bool = True
    colour: Colour = "rgb"
    by_patch: bool = False  # The trunk or the colour mode answers otherwise on a large window.
    trunk_sha256: str = ""
    training: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    format: int = FORMAT
    second_look: LookSpec | None = None

    def __post_init__(self) -> None:
        for name in (self.name, *self.heads):  # They become the names of files.
            if not re.fullmatch(r"[\w-]{1,60}", name):
                raise ValueError(
                    f"'{name}' cannot be a name: use up to 60 letters, digits, - and _"
                )
        for name, head in self.heads.items():
            if name == SECOND_LOOK:
                raise ValueError(f"a head cannot be named '{name}'")
            if missing := set(head.levels) - set(self.levels):
                raise ValueError(f"the head '{name}' runs at an unknown level, '{min(missing)}'")

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Manifest":
        """Check and load a manifest from its JSON fields."""
        return load_dataclass(cls, fields)

    @property
    def defect_classes(self) -> tuple[str, ...]:
        """Return the defect classes of all the heads, each once."""
        return tuple(dict.fromkeys(c for head in self.heads.values() for c in head.defect_classes))

    @property
    def head_sets(self) -> list[frozenset[str]]:
        """Return the heads of each of the two finest levels, where the time goes, then all."""
        levels = sorted(self.levels, key=lambda name: self.levels[name].max_reduction)[:2]
        fine = [frozenset(n for n, h in self.heads.items() if each in h.levels) for each in levels]
        return [names for names in dict.fromkeys([*fine, frozenset(self.heads)]) if names]

    def gets_second_look(self, head: HeadSpec, name: str) -> bool:
        """Tell whether the second look judges what this head finds of a class."""
        return bool(self.second_look and not head.on_patches and name in self.second_look.classes)

    def role_classes(self, role: Role) -> tuple[str, ...]:
        """Return the classes of the head that has a role, or none."""
        return next((head.classes for head in self.heads.values() if head.role == role), ())
