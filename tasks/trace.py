"""Turns tiles of scores into findings: outlines, joined across window seams and levels."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ..models.manifest import BACKGROUND, HeadSpec, Manifest
from ..models.scan import Size, Tile
from ..models.windows import Box
from ..schemas.values import Finding
from .contours import outlines_of
from .shapes import as_multipolygon, linked_groups, near_pairs

CellSize = tuple[float, float]
_GAP_PX = 8  # At the level where they were found, pieces this close are one finding.
_CUT_CORNERS = 0.35  # In cells: what smoothing two outlines adds to the gap between them.
_FINER = 3
_LEAST_BEYOND = 0.15  # Of a coarse outline, for it to add anything to the finer ones.
_SAMPLES, _MOST_TRIED = 200, 100_000
_SCATTER = np.array([0.7548776662, 0.5698402910])  # Its multiples fill a square evenly.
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
        points = shapely.get_coordinates(
            shapely.segmentize(outline.boundary, min(self.cell_px) / 2)
        )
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
    """Outlines in the cells of the level."""
    above = tile.scores[index] >= threshold
    left, top, width, height = cv2.boundingRect(above.view(np.uint8))
    if not width:
        return []
    above = above[top : top + height, left : left + width]
    rows, columns = np.divmod(np.flatnonzero(above), width)
    count, labels = cv2.connectedComponents(above.astype(np.uint8))
    peaks = np.zeros(count)
    np.maximum.at(peaks, labels[rows, columns], tile.sureness(index, rows + top, columns + left))
    box = Box(0, 0, width, height).moved(tile.cells.left + left, tile.cells.top + top)
    return [
        _Region(outline, float(peaks[labels[cell]]))
        for outline, cell in outlines_of(above, box, tile.cells)
    ]


def _join_pieces(
    pieces: list[_Region], head: HeadSpec, name: str, cell_px: CellSize
) -> Iterator[_Region]:
    stride_px = head.stride_px / (_FINER if head.kind != "line" else 1)
    pairs = near_pairs([piece.outline for piece in pieces], _GAP_PX / stride_px + _CUT_CORNERS)
    for group in linked_groups(len(pieces), pairs):
        score = max(pieces[index].score for index in group)
        if score < head.threshold(name):
            continue
        cells = shapely.GeometryCollection([pieces[index].outline for index in group])
        left, top, right, bottom = cells.bounds
        if np.hypot(right - left, bottom - top) * stride_px >= head.min_extent_px:
            # This also joins the pieces across seams, and faster than a union does.
            smooth = cells.buffer(0.2, join_style="mitre", mitre_limit=1.5)
            outline = shapely.transform(smooth, lambda points: points * cell_px)
            yield _Region(outline, score, max(cell_px))


def _join_levels(regions: list[_Region]) -> Iterator[_Region]:
    """One region for what several levels found, drawn by the finest that saw all of it."""
    for group in linked_groups(len(regions), near_pairs([r.outline for r in regions], 0)):
        finest, *others = sorted((regions[index] for index in group), key=lambda r: r.cell_px)
        fine = _together([r.outline for r in (finest, *others) if r.cell_px == finest.cell_px])
        adding = [
            r.outline
            for r in others
            if r.cell_px > finest.cell_px and _share_beyond(r, fine) > _LEAST_BEYOND
        ]
        outline = fine | _together(adding) if adding else fine
        yield _Region(outline, max(regions[index].score for index in group))


def _together(outlines: list[BaseGeometry]) -> BaseGeometry:
    return outlines[0] if len(outlines) == 1 else shapely.disjoint_subset_union_all(outlines)


def _share_beyond(coarse: _Region, fine: BaseGeometry) -> float:
    """How much of it is more than a cell from `fine`. Points tell that faster than a buffer."""
    left, top, right, bottom = coarse.outline.bounds
    sides = np.array([right - left, bottom - top])
    count = min(_SAMPLES * sides.prod() / coarse.outline.area, _MOST_TRIED)
    points = (np.arange(count)[:, None] * _SCATTER + 0.5) % 1 * sides + (left, top)
    points = points[shapely.contains_xy(coarse.outline, *points.T)]
    if not len(points):
        return 1.0
    outside = shapely.points(points[~shapely.contains_xy(fine, *points.T)])
    return np.count_nonzero(~shapely.dwithin(fine, outside, coarse.cell_px)) / len(points)


def _describe(
    name: str, region: _Region, frame: BaseGeometry, grids: dict[str, _Grid]
) -> Finding | None:
    outline = shapely.make_valid(region.outline)
    outline = as_multipolygon(outline if frame.covers(outline.envelope) else outline & frame)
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
