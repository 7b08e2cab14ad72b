"""Keeps the coarse heads' scores over a whole image, which describe its surface."""

from dataclasses import dataclass, field

import numpy as np

from ..bundles.manifest import BACKGROUND, HeadSpec, Manifest, Role
from .tiling import Box

CellSize = tuple[float, float]  # One cell's width and height in the image's own pixels.
SURE_BACKGROUND = 0.9
_GLANCE_PX = 256
_LEAST_CHANCE = 1e-3  # So that no level rules a class out alone.


@dataclass
class SurfaceMap:
    """What the heads for elements, materials and severity say, as the mean of their levels."""

    manifest: Manifest
    size: tuple[int, int]
    _grids: dict[Role, dict[CellSize, np.ndarray]] = field(default_factory=dict)

    def add(self, head: HeadSpec, scores: np.ndarray, cells: Box, cell_px: CellSize) -> None:
        """Record a head's scores over some cells of a level."""
        levels = self._grids.setdefault(head.role, {})
        if cell_px not in levels:
            columns, rows = np.ceil(np.divide(self.size, cell_px) - 1e-6).astype(int)
            levels[cell_px] = np.zeros((len(head.classes), rows, columns), np.float16)
        levels[cell_px][:, *cells.slices] = scores

    def chances(self, role: Role, points: np.ndarray) -> dict[str, float]:
        """Return each class's mean chance over (x, y) points, or {} if no head has the role."""
        if role not in self._grids:
            return {}
        means = self._at(role, points).mean(axis=1).tolist()
        return dict(zip(self.manifest.role_classes(role), means, strict=True))

    def background(self, points: np.ndarray) -> np.ndarray:
        """Return the chance that each point is off the structure: sky, water, ground or trees."""
        for role in ("materials", "elements"):
            if role in self._grids and BACKGROUND in (names := self.manifest.role_classes(role)):
                return self._at(role, points)[names.index(BACKGROUND)]
        return np.zeros(len(points))

    def is_background(self, box: Box) -> bool:
        """Tell whether all of a box is surely off the structure."""
        return bool(self._sure_in(box).all())

    def has_background(self, box: Box) -> bool:
        """Tell whether any of a box is surely off the structure."""
        return bool(self._sure_in(box, _GLANCE_PX).any())

    def _sure_in(self, box: Box, least_step_px: int = 8) -> np.ndarray:
        cells_px = [min(cell_px) for levels in self._grids.values() for cell_px in levels]
        step = max(min(cells_px, default=box.width), least_step_px)
        x, y = np.mgrid[box.left : box.right + step : step, box.top : box.bottom + step : step]
        return self.background(np.column_stack([x.ravel(), y.ravel()])) >= SURE_BACKGROUND

    def _at(self, role: Role, points: np.ndarray) -> np.ndarray:
        """Return the levels' geometric mean, in which a confident level outweighs the others."""
        levels = []
        for cell_px, scores in self._grids[role].items():
            last = scores.shape[2] - 1, scores.shape[1] - 1
            columns, rows = np.clip(points // cell_px, 0, last).astype(int).T
            levels.append(np.maximum(scores[:, rows, columns].astype(np.float32), _LEAST_CHANCE))
        odds = np.prod(levels, axis=0) ** (1 / len(levels))
        return odds / odds.sum(axis=0)
