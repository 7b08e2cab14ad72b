"""An asset's findings as clouds of points, so that a part of one can be told from the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...config.grading import Profile
from ...schemas.bulk import Row
from ..assign.surveys import Survey
from ..geometry.crs import metres_per_degree

# From these sizes in pixels, a model would not miss a defect for its smallness.
_CLEAR_WIDTH_PX, _CLEAR_AREA_PX = 2.0, 150.0**2
AS_FINE = 0.85  # Two flights at one height differ by this much.


@dataclass(frozen=True)
class Picture:
    row: Row
    survey: int  # Its index.
    points: slice


class PointSet:
    """`rows` are in the order of their images' ids. The arrays have an entry for each point."""

    def __init__(self, surveys: Sequence[Survey], rows: Sequence[Row], profile: Profile) -> None:
        self.surveys, self.rows = surveys, rows
        self.counts = np.array([len(row.samples_px) // 8 for row in rows], int)
        self.owner = np.repeat(np.arange(len(rows)), self.counts)
        self.doubtful = np.array([is_doubtful(row) for row in rows], bool)  # By finding.
        in_pixels = b"".join(row.samples_px for row in rows)
        self.px = np.frombuffer(in_pixels, "<f4").reshape(-1, 2).astype(float)

        nowhere = np.full(3, np.nan, "<f8").tobytes()
        on_earth = (row.samples or nowhere * n for row, n in zip(rows, self.counts, strict=True))
        world = np.frombuffer(b"".join(on_earth), "<f8").reshape(-1, 3)
        placed = world[np.isfinite(world[:, 0])]
        self.origin = placed[0, :2] if len(placed) else np.zeros(2)
        self.world = np.column_stack([self.metres(world[:, :2]), world[:, 2]])

        def each(values: Sequence[float | None]) -> np.ndarray:
            return np.array(values, float)[self.owner]

        names = [row.model_class or row.defect_class for row in rows]
        classes = sorted(set(names))
        self.kind = each([classes.index(name) for name in names])
        self.spacing_px = each([row.sample_spacing_px for row in rows])
        self.gsd_m = each([row.gsd_mm for row in rows]) / 1000
        self.max_gsd_mm = each([profile.rule(row.defect_class).max_gsd_mm for row in rows])
        # Another image shows it if it has this many pixels for each of these.
        self.needed_ratio = np.minimum(each([1 / _clearness(row) for row in rows]), AS_FINE)

        image_of = each([row.image for row in rows])
        self.pictures = {
            image.id: Picture(
                image, index, slice(*np.searchsorted(image_of, [image.id, image.id + 1]).tolist())
            )
            for index, survey in enumerate(surveys)
            for image in survey.images
        }

    def metres(self, degrees: np.ndarray) -> np.ndarray:
        return (degrees - self.origin) * metres_per_degree(self.origin[1])

    def share(self, points: np.ndarray) -> np.ndarray:
        """By finding: the share of its points that are true."""
        return np.bincount(self.owner, points, len(self.rows)) / self.counts


def is_doubtful(row: Row) -> bool:
    """Whether the model doubts a finding, and no reviewer has confirmed it."""
    return row.doubtful and row.review != "confirmed"


def _clearness(row: Row) -> float:
    if row.width_low_px is not None:
        return max(row.width_low_px / _CLEAR_WIDTH_PX, 1e-3)
    return (len(row.samples_px) // 8 * row.sample_spacing_px**2 / _CLEAR_AREA_PX) ** 0.5
