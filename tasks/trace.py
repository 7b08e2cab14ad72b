"""Turns tiles of scores into findings: outlines, joined across window seams and levels."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely
from rasterio import Affine, features
from shapely.geometry.base import BaseGeometry

from ..models.manifest import BACKGROUND, HeadSpec, Manifest
from ..models.scan import Size, Tile
from ..models.windows import Box
from ..schemas.values import Finding
from .shapes import as_multipolygon, linked_groups, near_pairs

CellSize = tuple[float, float]
_GAP_PX = 8  # At the level where they were found, pieces this close are one finding.
_FINER = 3
_SURE_BACKGROUND = 0.8
_SURE_ELEMENT = 0.6


@dataclass(frozen=True)
class _Region:
    outline: BaseGeometry
    score: float
    cell_px: float = 1.0


class _Grid:
    """A head's scores over the whole image. They are coarse: thousands of pixels to a cell."""

    def __init__(self, head: HeadSpec, cell_px: CellSize, size: Size) -> None:
        columns, rows = np.ceil(np.divide(size, cell_px) - 1e-6).astype(int)
        self.classes, self.cell_px = head.classes, cell_px
        self.scores = np.zeros((len(head.classes), rows, columns), np.float16)

    def along(self, outline: BaseGeometry) -> dict[str, float]:
        points = shapely.get_coordinates(outline.segmentize(min(self.cell_px) / 2))
        last = np.array(self.scores.shape[:0:-1]) - 1
        columns, rows = np.clip(points // self.cell_px, 0, last).astype(int).T
        means = self.scores[:, rows, columns].mean(axis=1, dtype=float)
        return dict(zip(self.classes, means.tolist(), strict=True))


def trace(tiles: Iterable[Tile], manifest: Manifest, size: Size) -> list[Finding]:
    """The findings of one image, strongest first, not yet measured."""
    pieces: dict[tuple[str, str, CellSize], list[_Region]] = defaultdict(list)
    grids: dict[str, _Grid] = {}
    for tile in tiles:
        head = manifest.heads[tile.head]
        if head.role == "defects":
            tile = _finer(tile) if head.kind != "line" else tile
            for index, name in enumerate(head.classes):
                if name != BACKGROUND:
                    pieces[tile.head, name, tile.cell_px] += _pieces(tile, index, head.outline)
            continue
        if head.role not in grids:
            grids[head.role] = _Grid(head, tile.cell_px, size)
        if grids[head.role].cell_px == tile.cell_px:
            grids[head.role].scores[:, *tile.cells.slices] = tile.scores

    regions: dict[str, list[_Region]] = defaultdict(list)
    for (head_name, name, cell_px), parts in pieces.items():
        regions[name] += _join_pieces(parts, manifest.heads[head_name], name, cell_px)
    frame = shapely.box(0, 0, *size)
    findings = (
        _describe(name, region, frame, grids)
        for name in regions
        for region in _join_levels(regions[name])
    )
    return sorted(filter(None, findings), key=lambda f: (-f.score, f.outline.bounds))


def _finer(tile: Tile) -> Tile:
    """A cell may be 50 px of the image. Between cells, the scores tell where an edge is."""
    scores = np.array([cv2.resize(plane, None, None, _FINER, _FINER) for plane in tile.scores])
    cells = Box(*(edge * _FINER for edge in tile.cells.edges))
    (x, y), (rows, columns) = tile.cell_px, (each.repeat(_FINER) for each in tile.patches)
    return replace(
        tile, scores=scores, cells=cells, cell_px=(x / _FINER, y / _FINER), patches=(rows, columns)
    )


def _pieces(tile: Tile, index: int, threshold: float) -> list[_Region]:
    """Outlines in whole cells of the level, so that those cut by a seam meet exactly."""
    above = tile.scores[index] >= threshold
    left, top, width, height = cv2.boundingRect(above.view(np.uint8))
    if not width:
        return []
    above = above[top : top + height, left : left + width]
    rows, columns = np.nonzero(above)
    count, labels = cv2.connectedComponents(above.astype(np.uint8), connectivity=4)
    peaks = np.zeros(count, np.float32)
    np.maximum.at(
        peaks, labels[above].astype(int), tile.sureness(index, rows + top, columns + left)
    )
    origin = Affine.translation(tile.cells.left + left, tile.cells.top + top)
    return [
        _Region(shapely.geometry.shape(shape), float(peaks[int(label)]))
        for shape, label in features.shapes(labels, above, 4, origin)
    ]


def _join_pieces(
    pieces: list[_Region], head: HeadSpec, name: str, cell_px: CellSize
) -> Iterator[_Region]:
    stride_px = head.stride_px / (_FINER if head.kind != "line" else 1)
    pairs = near_pairs([piece.outline for piece in pieces], _GAP_PX / stride_px)
    for group in linked_groups(len(pieces), pairs):
        score = max(pieces[index].score for index in group)
        if score < head.threshold(name):
            continue
        cells = shapely.union_all([pieces[index].outline for index in group])
        left, top, right, bottom = cells.bounds
        if np.hypot(right - left, bottom - top) * stride_px >= head.min_extent_px:
            # Join the cells that meet only at a corner, and take off the stair steps.
            smooth = cells.buffer(0.2, join_style="bevel").simplify(0.75)
            outline = shapely.transform(smooth, lambda points: points * cell_px)
            yield _Region(outline, score, max(cell_px))


def _join_levels(regions: list[_Region]) -> Iterator[_Region]:
    """One region for what several levels found, drawn by the finest that saw all of it."""
    for group in linked_groups(len(regions), near_pairs([r.outline for r in regions], 0)):
        finest, *others = sorted((regions[index] for index in group), key=lambda r: r.cell_px)
        fine = shapely.union_all(
            [r.outline for r in (finest, *others) if r.cell_px == finest.cell_px]
        )
        outlines = [fine]
        for coarse in (r for r in others if r.cell_px > finest.cell_px):
            beyond = coarse.outline - fine.buffer(coarse.cell_px, quad_segs=2)
            if beyond.area > 0.15 * coarse.outline.area:
                outlines.append(coarse.outline)
        yield _Region(shapely.union_all(outlines), max(regions[index].score for index in group))


def _describe(
    name: str, region: _Region, frame: BaseGeometry, grids: dict[str, _Grid]
) -> Finding | None:
    outline = as_multipolygon(shapely.make_valid(region.outline) & frame)
    if outline.is_empty:
        return None
    element = severity = None
    if "elements" in grids:
        chances = grids["elements"].along(outline)
        if chances.pop(BACKGROUND, 0) >= _SURE_BACKGROUND:
            return None
        element = next((each for each, chance in chances.items() if chance >= _SURE_ELEMENT), None)
    if name == "crack" and "severity" in grids:
        chances = grids["severity"].along(outline)
        severity = max(chances, key=lambda grade: chances[grade])
    return Finding(name, region.score, outline, element, severity)
