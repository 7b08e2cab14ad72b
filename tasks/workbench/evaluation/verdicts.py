"""The types that scoring one image takes and returns."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ....schemas.values import Finding
from ...assess.grading import Grade

Verdict = Literal["real", "false", "unjudged"]
Counts = Counter[tuple[str, str, str]]  # By measure, class and what is counted. Images add up.


@dataclass(frozen=True)
class Graded:
    """A finding with the grade that `soffit predict` gives it."""

    finding: Finding
    grade: Grade

    @property
    def suspected(self) -> bool:
        """Tell whether the finding waits for review, and so is neither found nor false."""
        return self.grade.suspected or self.finding.doubtful


@dataclass(frozen=True)
class Judged:
    """A finding of a scored class, and what the labels say of it, even if it is suspected."""

    graded: Graded
    name: str  # Its class, after renaming.
    verdict: Verdict


@dataclass(frozen=True)
class Defect:
    """A labelled defect that ought to be found."""

    name: str
    rings: list[np.ndarray]  # Empty where the label is of the whole picture.
    found: bool
    pieces: int | None = None  # Of a found crack: how many findings lie along it.


@dataclass(frozen=True)
class ImageScore:
    """All that one image adds to the figures. It holds no pixels."""

    findings: list[Judged]
    defects: list[Defect]
    rejected: int = 0  # Outlines that a reviewer said are no defect.
    is_sound: bool = False  # Its labels say that it shows none of the scored classes.
    counts: Counts = field(default_factory=Counts)
