"""Slides windows over a pyramid of an image: one trunk pass per window, read by every head."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, runtime_checkable

import cv2
import numpy as np

from ..bundles.manifest import PATCH_STRIDE_PX
from .runtime import Runtime
from .score_grid import SurfaceMap
from .tiling import MAX_WINDOW_PX, Box, Window, plan_windows

Size = tuple[int, int]  # Width and height in pixels.
_COLLAR_MARGIN_PX = 6
_COARSE_PX = 704  # The window where all heads run: in float32 a pixel takes far more memory.
_PART_PX, _WORTH_PARTING = 576, 0.85  # Of a window that is partly off the structure.


class Pixels(Protocol):
    @property
    def size(self) -> Size: ...

    def read(self, box: Box, size: Size) -> tuple[np.ndarray, np.ndarray | None]:
        """`box` resampled to `size`: RGB bytes, and where they are valid (None for everywhere)."""
        ...


@runtime_checkable
class Windowed(Protocol):
    """Pixels that cut their own windows, since they are on a GPU."""

    @property
    def size(self) -> Size: ...

    def window(self, level: Size, box: Box) -> tuple[Any, None]: ...


def resize(pixels: np.ndarray, size: Size) -> np.ndarray:
    if pixels.shape[1::-1] == size:
        return pixels
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


@dataclass(frozen=True)
class ArrayPixels:
    rgb: np.ndarray

    @property
    def size(self) -> Size:
        return self.rgb.shape[1], self.rgb.shape[0]

    def read(self, box: Box, size: Size) -> tuple[np.ndarray, np.ndarray | None]:
        return resize(self.rgb[box.slices], size), None


@dataclass(frozen=True)
class Tile:
    """One head's scores over the core of one window."""

    head: str
    scores: np.ndarray  # (class, row, column)
    cells: Box  # Where these lie in the level's grid.
    cell_px: tuple[float, float]  # One cell's width and height in the image's own pixels.
    # By class, a presence head's scores over the same window; and which each row and column is in.
    presence: dict[int, np.ndarray] = field(default_factory=dict)
    patches: tuple[np.ndarray, np.ndarray] = (np.empty(0), np.empty(0))

    def sureness(self, index: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Of one class, at some cells."""
        own = self.scores[index, rows, columns].astype(float)
        if index not in self.presence:
            return own
        return agreed(own, self.presence[index][self.patches[0][rows], self.patches[1][columns]])


def agreed(own: np.ndarray, around: np.ndarray) -> np.ndarray:
    """The mean log-odds of a mask's score and that of the patch around it.

    A mask alone is surest on any sharp line. The patch tells a joint or a cable from a crack.
    """
    both = np.clip([own, around], 1e-4, 1 - 1e-4)
    odds = np.sqrt((both / (1 - both)).prod(axis=0))
    return odds / (1 + odds)


def _on_structure(window: Window, surface: SurfaceMap) -> list[Window]:
    """The window; or those parts of it that may show the structure, if they take less time."""
    box = window.box
    parts = []
    for part in plan_windows(box.width, box.height, _PART_PX):
        core = part.core.moved(box.left, box.top).overlap(window.core)
        if core.width > 0 and core.height > 0 and not surface.is_background(core):
            parts.append(Window(part.box.moved(box.left, box.top), core))
    cost = sum(part.box.width * part.box.height for part in parts)
    return parts if cost < _WORTH_PARTING * box.width * box.height else [window]


def scan(
    pixels: Pixels | Windowed, runtime: Runtime, on_progress: Callable[[float], None] | None = None
) -> Iterator[Tile]:
    """Every tile of every head. `on_progress` gets the share of the image that each window adds."""
    manifest = runtime.bundle.manifest
    width, height = pixels.size
    heads_by_size: dict[Size, set[str]] = defaultdict(set)  # In a small image the levels coincide.
    for name, head in manifest.heads.items():
        for level in head.levels:
            factor = manifest.levels[level].reduction(width, height)
            heads_by_size[max(1, round(width / factor)), max(1, round(height / factor))].add(name)
    plans = {
        size: plan_windows(*size, MAX_WINDOW_PX if names <= manifest.head_sets[0] else _COARSE_PX)
        for size, names in sorted(heads_by_size.items())  # The coarsest first.
    }
    share, surface = 1 / sum(map(len, plans.values())), SurfaceMap(manifest, pixels.size)
    cut = pixels.window if isinstance(pixels, Windowed) else partial(_read_window, pixels)

    def read(size: Size) -> Iterator[tuple[tuple[Window, np.ndarray | None], np.ndarray]]:
        for whole in plans[size]:
            sparing = size == pixels.size and surface.has_background(whole.core)
            for window in _on_structure(whole, surface) if sparing else [whole]:
                rgb, valid = cut(size, window.box)
                if valid is None or valid.any():
                    yield (window, valid), rgb
            if on_progress:
                on_progress(share)

    for size in plans:
        for (window, valid), maps in runtime.map(read(size), sorted(heads_by_size[size])):
            presence = {
                name: plane
                for head in [h for h in maps if manifest.heads[h].role == "presence"]
                for name, plane in zip(manifest.heads[head].classes, maps.pop(head), strict=True)
            }
            for name, scores in maps.items():
                head = manifest.heads[name]
                stride = head.stride_px
                if valid is not None and head.role == "defects":
                    scores = scores * valid[stride // 2 :: stride, stride // 2 :: stride]
                cells = window.core.cells(stride)
                local = cells.moved(-window.box.left // stride, -window.box.top // stride)
                cell_px = (stride * width / size[0], stride * height / size[1])
                around = {
                    index: presence[each]
                    for index, each in enumerate(head.classes)
                    if each in presence and head.heeds_presence
                }
                rows, columns = (np.r_[part] * stride // PATCH_STRIDE_PX for part in local.slices)
                tile = Tile(name, scores[:, *local.slices], cells, cell_px, around, (rows, columns))
                if head.role in ("elements", "materials") and size != pixels.size:
                    surface.add(head, tile.scores, cells, cell_px)
                yield tile


def _read_window(pixels: Pixels, level: Size, box: Box) -> tuple[np.ndarray, np.ndarray | None]:
    inside = box.within(*level)
    x, y = pixels.size[0] / level[0], pixels.size[1] / level[1]
    edges = (inside.left * x, inside.top * y, inside.right * x, inside.bottom * y)
    rgb, valid = pixels.read(Box(*map(round, edges)), (inside.width, inside.height))
    if valid is not None and not valid.any():
        return rgb, valid
    padding = (0, box.height - inside.height, 0, box.width - inside.width, cv2.BORDER_REFLECT)
    rgb = cv2.copyMakeBorder(rgb, *padding)
    if valid is None:
        return rgb, None
    # A collar's ragged edge looks like a crack: paint it out, and ignore scores right beside it.
    mask = cv2.copyMakeBorder(valid.view(np.uint8), *padding)
    rgb[mask == 0] = cv2.mean(rgb, mask)[:3]
    return rgb, cv2.erode(mask, np.ones((2 * _COLLAR_MARGIN_PX + 1,) * 2, np.uint8))
