"""Poses as a file gives them, in its own coordinates."""

import datetime
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from ....schemas.values import Lens
from ...geometry.crs import ProjectedCrs
from ...ingest.discovery import stem_of

DEGREES = ProjectedCrs("EPSG:4326")


@dataclass(frozen=True)
class Shot:
    label: str
    position: np.ndarray
    rotation: np.ndarray  # From the camera's right, down and forward to the file's axes.
    lens: Lens | None = None
    camera: str | None = None  # Its lens's name in a file of cameras.
    taken_on: datetime.date | None = None


@dataclass(frozen=True)
class PoseFile:
    maker: str
    shots: dict[str, list[Shot]]  # By stem.
    grid: ProjectedCrs | None  # None if the file does not say.
    needs_offset: bool = False  # From a file beside it.
    solved: bool = True
    true_north: bool = False  # Its angles are from true north, not from that of its grid.
    mesh_grid: ProjectedCrs | None = None  # That of the project's mesh, if it is another.


@dataclass(frozen=True)
class Lenses:
    by_name: dict[str, Lens] = field(default_factory=dict)


@dataclass(frozen=True)
class Origin:
    """Whichever of a CRS and an offset a file gives."""

    crs: str | None = None
    offset: tuple[float, float, float] | None = None


def by_stem(shots: Iterable[Shot]) -> dict[str, list[Shot]]:
    grouped = defaultdict(list)
    for shot in shots:
        if np.isfinite(shot.position).all() and np.isfinite(shot.rotation).all():
            grouped[stem_of(shot.label)].append(shot)
    return dict(grouped)


def numbers(text: str | None) -> np.ndarray:
    return np.array((text or "").split(), float)
