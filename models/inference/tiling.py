"""Where the sliding windows go."""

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
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def edges(self) -> list[int]:
        return [self.left, self.top, self.right, self.bottom]

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def within(self, width: int, height: int) -> "Box":
        return self.overlap(Box(0, 0, width, height))

    def overlap(self, other: "Box") -> "Box":
        """Where they do not meet, its width or its height is 0 or less."""
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Box(max(self.left, other.left), max(self.top, other.top), right, bottom)

    def moved(self, right: int, down: int) -> "Box":
        return Box(self.left + right, self.top + down, self.right + right, self.bottom + down)

    def cells(self, stride_px: int) -> "Box":
        """The cells of a grid whose first pixel is in this box."""
        return Box(*(math.ceil(edge / stride_px) for edge in self.edges))


@dataclass(frozen=True)
class Window:
    box: Box  # What the network sees. It may run past the image's right and bottom.
    core: Box  # The part whose scores are used. The cores tile the image exactly.


def _spans(length_px: int, max_px: int) -> list[tuple[int, int, int, int]]:
    """Along one axis: the window's start and end, then its core's."""
    cells = max(0, math.ceil((length_px - OVERLAP_PX) / OVERLAP_PX))
    fewest = max(1, math.ceil(cells / (max_px // OVERLAP_PX - 1)))
    # One or two more may fit better, and run less far past the edge.
    count = min(range(fewest, fewest + 3), key=lambda n: n * (math.ceil(cells / n) + 1))
    step = math.ceil(cells / count) * OVERLAP_PX
    starts = [index * step for index in range(count)]
    cuts = [0, *(start + OVERLAP_PX // 2 for start in starts[1:]), length_px]
    return [(s, s + step + OVERLAP_PX, cuts[i], cuts[i + 1]) for i, s in enumerate(starts)]


def plan_windows(width_px: int, height_px: int, max_px: int = MAX_WINDOW_PX) -> list[Window]:
    """Windows of one size that cover an image with the least waste, row by row."""
    return [
        Window(Box(x[0], y[0], x[1], y[1]), Box(x[2], y[2], x[3], y[3]))
        for y in _spans(height_px, max_px)
        for x in _spans(width_px, max_px)
    ]
