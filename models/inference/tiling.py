"""Boxes of pixels, and where the sliding windows go."""

import math
from dataclasses import dataclass

MAX_WINDOW_PX = 1536
OVERLAP_PX = 64  # Also the coarsest stride of any head, so every window starts on a cell.


@dataclass(frozen=True)
class Box:
    """Pixels from (left, top) up to, and not including, (right, bottom)."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        """Return the width in pixels."""
        return self.right - self.left

    @property
    def height(self) -> int:
        """Return the height in pixels."""
        return self.bottom - self.top

    @property
    def edges(self) -> list[int]:
        """Return left, top, right and bottom."""
        return [self.left, self.top, self.right, self.bottom]

    @property
    def slices(self) -> tuple[slice, slice]:
        """Return the rows and columns, to index an array with."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def within(self, width: int, height: int) -> "Box":
        """Cut the box to an image of this size."""
        return self.overlap(Box(0, 0, width, height))

    def overlap(self, other: "Box") -> "Box":
        """Return the part in both boxes. If they do not meet, a side of it is 0 or less."""
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Box(max(self.left, other.left), max(self.top, other.top), right, bottom)

    def moved(self, right: int, down: int) -> "Box":
        """Return the box shifted right and down."""
        return Box(self.left + right, self.top + down, self.right + right, self.bottom + down)

    def grown(self, by: int) -> "Box":
        """Return the box with a margin on every side."""
        return Box(self.left - by, self.top - by, self.right + by, self.bottom + by)

    def cells(self, stride_px: int) -> "Box":
        """Return the cells of a grid whose first pixel is in this box."""
        return Box(*(math.ceil(edge / stride_px) for edge in self.edges))


@dataclass(frozen=True)
class Window:
    """One position of the sliding window."""

    box: Box  # What the network sees. It may run past the image's right and bottom.
    core: Box  # The part whose scores are used. The cores tile the image exactly.


def _spans(length_px: int, max_px: int) -> list[tuple[range, range]]:
    """Return the pixels of each window and of its core, along one axis."""
    cells = max(0, math.ceil((length_px - OVERLAP_PX) / OVERLAP_PX))
    fewest = max(1, math.ceil(cells / (max_px // OVERLAP_PX - 1)))
    # One or two more may fit better, and run less far past the edge.
    count = min(range(fewest, fewest + 3), key=lambda n: n * (math.ceil(cells / n) + 1))
    step = math.ceil(cells / count) * OVERLAP_PX
    starts = [index * step for index in range(count)]
    cuts = [0, *(start + OVERLAP_PX // 2 for start in starts[1:]), length_px]
    return [
        (range(s, s + step + OVERLAP_PX), range(*cuts[i : i + 2])) for i, s in enumerate(starts)
    ]


def plan_windows(width_px: int, height_px: int, max_px: int = MAX_WINDOW_PX) -> list[Window]:
    """Cover an image with windows of one size and the least waste, row by row."""
    return [
        Window(Box(x.start, y.start, x.stop, y.stop), Box(cx.start, cy.start, cx.stop, cy.stop))
        for y, cy in _spans(height_px, max_px)
        for x, cx in _spans(width_px, max_px)
    ]
