"""Poses as a file gives them, in its own coordinates."""

import datetime
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ....schemas.values import Lens
from ...geometry.crs import ProjectedCrs
from ...ingest.discovery import stem_of

DEGREES = ProjectedCrs("EPSG:4326")


@dataclass(frozen=True)
class Shot:
    """One photo's pose in a pose file."""

    label: str
    position: np.ndarray
    rotation: np.ndarray  # From the camera's right, down and forward to the file's axes.
    lens: Lens | None = None
    camera: str | None = None  # Its lens's name in a file of cameras.
    taken_on: datetime.date | None = None


@dataclass(frozen=True)
class PoseFile:
    """The poses in one file, and how to interpret their coordinates."""

    maker: str
    shots: dict[str, list[Shot]]  # By stem.
    grid: ProjectedCrs | None  # None if the file does not say.
    needs_offset: bool = False  # Its positions lack the offset in a file beside it.
    solved: bool = True
    true_north: bool = False  # Its angles are from true north, not from that of its grid.
    mesh_grid: ProjectedCrs | None = None  # The coordinates of the project's mesh, if they differ.


@dataclass(frozen=True)
class Lenses:
    """The calibrations in one file, by the name of their camera."""

    by_name: dict[str, Lens]


@dataclass(frozen=True)
class Origin:
    """The CRS, the offset, or both, that one file gives for poses or a mesh beside it."""

    crs: str | None = None
    offset: tuple[float, float, float] | None = None


PoseContent = PoseFile | Lenses | Origin


def by_stem(shots: Iterable[Shot]) -> dict[str, list[Shot]]:
    """Group shots by the stem of their photo's name, dropping those that are not finite."""
    grouped = defaultdict(list)
    for shot in shots:
        if np.isfinite(shot.position).all() and np.isfinite(shot.rotation).all():
            grouped[stem_of(shot.label)].append(shot)
    return dict(grouped)


def numbers(text: str | None) -> np.ndarray:
    """Parse numbers that are separated by white space."""
    return np.array((text or "").split(), float)
