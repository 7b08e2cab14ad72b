"""Cuts an annotated image into 227 px patches at a stride of 64, each with one class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from ..bundles.manifest import BACKGROUND, PATCH_STRIDE_PX
from .labelled import UNKNOWN, Region, resize_labels

CUT_PX = 227
_MIN_PIXELS = 20
# Of a class's pixels in a patch, the share that must be in its middle cell. An even cover has 8%.
_MIN_CENTRED = 0.05


@dataclass(frozen=True)
class Patch:
    """The corner of a patch in its image, and its class."""

    left: int
    top: int
    label: str

    def cut(self, rgb: np.ndarray) -> np.ndarray:
        """Cut the patch from its image, mirroring an image that is too small to fill it."""
        part = rgb[self.top : self.top + CUT_PX, self.left : self.left + CUT_PX]
        short = (0, CUT_PX - part.shape[0], 0, CUT_PX - part.shape[1])
        return cv2.copyMakeBorder(part, *short, cv2.BORDER_REFLECT)


def _spans(length_px: int) -> Iterator[tuple[slice, slice]]:
    """Yield the span of each patch and of its middle cell. Outer cells run on to the edge."""
    starts = range(0, max(length_px - CUT_PX, 0) + 1, PATCH_STRIDE_PX)
    margin = (CUT_PX - PATCH_STRIDE_PX) // 2
    cuts = [0, *(start + margin for start in starts[1:]), starts[-1] + CUT_PX]
    for index, start in enumerate(starts):
        yield slice(start, start + CUT_PX), slice(cuts[index], cuts[index + 1])


def label_patches(
    regions: Sequence[Region], shape: tuple[int, ...], reduced: tuple[int, int]
) -> list[Patch]:
    """Label the patches of an image once it is `reduced` to this width and height.

    Background is wholly outside every region. A patch with a class only off its middle is left out.
    """
    names = list(dict.fromkeys([BACKGROUND, UNKNOWN, *(region.name for region in regions)]))
    canvas = np.zeros(shape[:2], np.uint8)
    for region in sorted(regions, key=lambda r: (r.name != BACKGROUND, r.layered, -r.area_px)):
        region.paint(canvas, names.index(region.name))
    canvas = resize_labels(canvas, reduced)

    patches = []
    for rows, middle_rows in _spans(canvas.shape[0]):
        for columns, middle_columns in _spans(canvas.shape[1]):
            if not canvas[rows, columns].any():
                patches.append(Patch(columns.start, rows.start, BACKGROUND))
                continue
            whole, middle = (
                np.bincount(part.ravel(), minlength=len(names))[1:]
                for part in (canvas[rows, columns], canvas[middle_rows, middle_columns])
            )
            # The most centred, so that a thin bar in a wide spall is not outvoted.
            centred = np.where(middle >= _MIN_PIXELS, middle / (whole + 200), 0)
            name = names[1 + centred.argmax()]
            if centred.max() >= _MIN_CENTRED and name != UNKNOWN:
                patches.append(Patch(columns.start, rows.start, name))
    return patches


def subsample_background(patches: Sequence[Patch], rng: Generator) -> list[Patch]:
    """Drop most background patches, since a photo may hold thousands that are nearly alike."""
    marked = [patch for patch in patches if patch.label != BACKGROUND]
    plain = [patch for patch in patches if patch.label == BACKGROUND]
    keep = max(2 * len(marked), len(plain) // 10, 8)
    return marked + [plain[index] for index in sorted(rng.permutation(len(plain))[:keep])]
