"""Builds an image's pyramid of copies, so that no reduced read decodes an image again."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...models.inference.sliding_window import Size
from ...models.inference.tiling import Box
from .decode import FileLevel, OnAlive
from .levels import Patch, ScratchLevel, cells_under, grid_over

Level = Patch | ScratchLevel | FileLevel
CHUNK_PIXELS = 4_000_000
SAMPLES_ACROSS = 1024
_REDUCTIONS = (2, 4)  # Of the copies. Each is made from the one before.
_CHUNK_PX, _PIECE_PX, _LEAST_ROWS = 1024, 256, 16


@dataclass(frozen=True)
class Pyramid:
    """An image at full size and reduced, with a sample of its colours."""

    layers: dict[int, Level]  # By how many times each is reduced.
    samples: np.ndarray  # The colours of every `step_px`-th pixel.
    step_px: int
    brightest: int


def _step_px(size: Size) -> int:
    return -(-max(size) // SAMPLES_ACROSS)


def _brightest(patch: Patch, step_px: int) -> int:
    if patch.colours.dtype == np.uint8:
        return 255
    some = patch[::step_px, ::step_px]
    return int((some.colours if some.valid is None else some.colours[some.valid]).max(initial=0))


def _reduced(patch: Patch) -> Iterator[tuple[int, Patch]]:
    for factor in _REDUCTIONS:
        patch = patch.halved()
        yield factor, patch


def in_memory(whole: Patch) -> Pyramid:
    """Build the pyramid of an image that is decoded whole."""
    layers: dict[int, Level] = {1: whole, **dict(_reduced(whole))}
    step_px = _step_px(whole.size)
    return Pyramid(layers, whole.colours[::step_px, ::step_px], step_px, _brightest(whole, step_px))


def _rows_at_once(file: FileLevel) -> int:
    if file.block[0] < file.size[0]:
        return _CHUNK_PX
    return min(max(CHUNK_PIXELS // file.size[0] // _LEAST_ROWS, 1) * _LEAST_ROWS, _PIECE_PX)


def chunks_of(file: FileLevel) -> list[Box]:
    """List the boxes to decode at a time: at least a block each, and none where there is none."""
    unit = (_CHUNK_PX, _rows_at_once(file))
    units = cells_under(Box(0, 0, *file.block), unit)
    chunk = (units.width * unit[0], units.height * unit[1])
    return list(filter(file.holds, grid_over(Box(0, 0, *file.size), chunk, file.size)))


def on_disk(
    file: FileLevel, chunks: list[Box], folder: Path, stack: ExitStack, on_alive: OnAlive
) -> Pyramid:
    """Build the pyramid in scratch files, in one pass. They last until `stack` closes."""

    def scratch(factor: int) -> ScratchLevel:
        size = (-(-file.size[0] // factor), -(-file.size[1] // factor))
        piece = (_PIECE_PX, min(_rows_at_once(file) // factor, _PIECE_PX))
        return stack.enter_context(closing(ScratchLevel(folder, size, piece, file.dtype)))

    # Strips, JPEG, PNG and very large tiles would be decoded over again for every window.
    copy = scratch(1) if file.block[0] >= file.size[0] or max(file.block) > _CHUNK_PX else None
    reduced = {factor: scratch(factor) for factor in _REDUCTIONS}
    step_px = _step_px(file.size)
    brightest = 0
    grid = Box(0, 0, *file.size).cells(step_px)
    samples = np.zeros((grid.height, grid.width, 3), file.dtype)
    for box in chunks:
        on_alive()
        patch = file.read(box)
        if copy:
            copy.write(box, patch)
        for factor, smaller in _reduced(patch):
            reduced[factor].write(box.cells(factor), smaller)
        rows, columns = (slice(-edge % step_px, None, step_px) for edge in (box.top, box.left))
        samples[box.cells(step_px).slices] = patch.colours[rows, columns]
        brightest = max(brightest, _brightest(patch, min(step_px, _LEAST_ROWS)))
    return Pyramid({1: copy or file, **reduced}, samples, step_px, brightest)
