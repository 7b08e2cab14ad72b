"""A head's coarse scores over a whole image, and what they say of the surface."""

from dataclasses import dataclass, field

import numpy as np

from ..bundles.manifest import BACKGROUND, HeadSpec, Manifest, Role
from .tiling import Box

CellSize = tuple[float, float]  # One cell's width and height in the image's own pixels.
SURE_BACKGROUND = 0.9
_GLANCE_PX = 256
_LEAST = 1e-3  # No level rules a class out alone.


class ScoreGrid:
    """One head's scores at one level. There are hundreds of pixels to a cell."""

    def __init__(self, classes: int, cell_px: CellSize, size: tuple[int, int]) -> None:
        columns, rows = np.ceil(np.divide(size, cell_px) - 1e-6).astype(int)
        self.cell_px, self.scores = cell_px, np.zeros((classes, rows, columns), np.float16)

    def at(self, points: np.ndarray) -> np.ndarray:
        """By class and (x, y) point."""
        last = np.array(self.scores.shape[:0:-1]) - 1
        columns, rows = np.clip(points // self.cell_px, 0, last).astype(int).T
        return self.scores[:, rows, columns].astype(np.float32)


@dataclass
class SurfaceMap:
    """What the heads for elements, materials and severity say, as the mean of their levels."""

    manifest: Manifest
    size: tuple[int, int]
    _grids: dict[Role, dict[CellSize, ScoreGrid]] = field(default_factory=dict)

    def add(self, head: HeadSpec, scores: np.ndarray, cells: Box, cell_px: CellSize) -> None:
        levels = self._grids.setdefault(head.role, {})
        if cell_px not in levels:
            levels[cell_px] = ScoreGrid(len(head.classes), cell_px, self.size)
        levels[cell_px].scores[:, *cells.slices] = scores

    def chances(self, role: Role, points: np.ndarray) -> dict[str, float]:
        """Of each class, over some (x, y) points. It is empty if no head has that role."""
        if role not in self._grids:
            return {}
        means = self._at(role, points).mean(axis=1).tolist()
        return dict(zip(self.manifest.role_classes(role), means, strict=True))

    def background(self, points: np.ndarray) -> np.ndarray:
        """The chance that each point is off the structure: on sky, water, ground or trees."""
        for role in ("materials", "elements"):
            if role in self._grids and BACKGROUND in (names := self.manifest.role_classes(role)):
                return self._at(role, points)[names.index(BACKGROUND)]
        return np.zeros(len(points))

    def is_background(self, box: Box) -> bool:
        """Whether all of a box surely is."""
        return bool(self._sure_in(box).all())

    def has_background(self, box: Box) -> bool:
        """Whether any of a box surely is."""
        return bool(self._sure_in(box, _GLANCE_PX).any())

    def _sure_in(self, box: Box, least_step_px: int = 8) -> np.ndarray:
        cells_px = [min(cell_px) for levels in self._grids.values() for cell_px in levels]
        step = max(min(cells_px, default=box.width), least_step_px)
        x, y = np.mgrid[box.left : box.right + step : step, box.top : box.bottom + step : step]
        return self.background(np.column_stack([x.ravel(), y.ravel()])) >= SURE_BACKGROUND

    def _at(self, role: Role, points: np.ndarray) -> np.ndarray:
        """The geometric mean, so that a level which is sure outweighs one which is not."""
        levels = [np.maximum(grid.at(points), _LEAST) for grid in self._grids[role].values()]
        odds = np.prod(levels, axis=0) ** (1 / len(levels))
        return odds / odds.sum(axis=0)
