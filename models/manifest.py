"""What a bundle says about itself. Reading it needs no torch."""

from dataclasses import dataclass, field
from typing import Any, Literal

FORMAT = 1
PATCH_PX = 224
PATCH_STRIDE_PX = 64


@dataclass(frozen=True)
class Level:
    """One copy of the image in the pyramid, reduced until its long side is `fit_px`."""

    fit_px: int
    max_reduction: float

    def reduction(self, width_px: int, height_px: int) -> float:
        return min(max(max(width_px, height_px) / self.fit_px, 1.0), self.max_reduction)


@dataclass(frozen=True)
class HeadSpec:
    """One head. Its `role` says what the pipeline does with its scores."""

    role: Literal["defects", "presence", "elements", "severity"]
    kind: Literal["line", "area", "mlp"]
    classes: tuple[str, ...]
    levels: tuple[str, ...]
    stride_px: int
    features: str = "backbone"  # The map that a patch head pools.
    # A finding is a region above `outline` that somewhere reaches its class's threshold.
    thresholds: dict[str, float] = field(default_factory=dict)
    outline: float = 0.5
    min_extent_px: int = 0  # At the level where the region was found.
    trunk_sha256: str = ""

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "HeadSpec":
        lists = {name: tuple(fields[name]) for name in ("classes", "levels")}
        return cls(**{**fields, **lists})


@dataclass(frozen=True)
class Manifest:
    name: str
    trunk: str  # A timm model name.
    mean: tuple[float, ...]  # Of RGB in 0..1.
    std: tuple[float, ...]
    levels: dict[str, Level]
    heads: dict[str, HeadSpec]
    pyramid: bool = True
    trunk_sha256: str = ""
    training: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    format: int = FORMAT

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Manifest":
        parts = {
            "mean": tuple(fields["mean"]),
            "std": tuple(fields["std"]),
            "levels": {name: Level(**level) for name, level in fields["levels"].items()},
            "heads": {name: HeadSpec.from_dict(head) for name, head in fields["heads"].items()},
        }
        return cls(**{**fields, **parts})

    @property
    def defect_classes(self) -> tuple[str, ...]:
        heads = (head for head in self.heads.values() if head.role == "defects")
        return tuple(dict.fromkeys(name for head in heads for name in head.classes))
