"""The measures by which docs/model.md scores Soffit and the baseline alike."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from sklearn.metrics import f1_score

from soffit.models.datasets.formats import read_labelled
from soffit.models.datasets.labelled import Annotated, LabelledImage

CELL_PX, CELL_BORDER_PX, LABELLED_PX, FOUND_PX = 256, 16, 50, 30
GRADES = {"minor_crack": "light", "major_crack": "medium", "spalling": "severe"}
Cell = tuple[slice, slice]


def images_of(folder: Path, split: str) -> list[LabelledImage]:
    return [image for image in read_labelled(folder)[1] if image.split == split]


def labelled_mask(annotated: Annotated, *classes: str) -> np.ndarray:
    mask = np.zeros(annotated.rgb.shape[:2], np.uint8)
    for region in annotated.regions:
        if region.name in classes:
            region.paint(mask, 1)
    return mask > 0


def cells(truth: np.ndarray) -> Iterator[tuple[Cell, bool]]:
    """Each cell that is clearly cracked or wholly sound, and which it is."""
    inner = slice(CELL_BORDER_PX, -CELL_BORDER_PX)
    for row, column in np.ndindex(truth.shape[0] // CELL_PX, truth.shape[1] // CELL_PX):
        top, left = row * CELL_PX, column * CELL_PX
        cell = (slice(top, top + CELL_PX), slice(left, left + CELL_PX))
        cracked = bool(truth[cell][inner, inner].sum() >= LABELLED_PX)
        if cracked or not truth[cell].any():
            yield cell, cracked


def main_class(annotated: Annotated) -> str | None:
    """Of a photo: the class with the most boxed pixels."""
    names = sorted({region.name for region in annotated.regions})
    return max(names, key=lambda name: labelled_mask(annotated, name).sum(), default=None)


def balanced_accuracy(pairs: Sequence[tuple[bool, bool]]) -> str:
    truth, said = np.array(pairs, bool).T
    found, flagged = said[truth].mean(), said[~truth].mean()
    return (
        f"balanced accuracy {(found + 1 - flagged) / 2:.3f} "
        f"({found:.0%} of {truth.sum()} cracked found, "
        f"{flagged:.0%} of {(~truth).sum()} sound flagged)"
    )


def macro_f1(pairs: Sequence[tuple[str, str | None]]) -> str:
    truth, said = np.array(pairs, str).T
    names = sorted(set(truth))
    scores = f1_score(truth, said, labels=names, average=None)
    parts = ", ".join(f"{name} {score:.2f}" for name, score in zip(names, scores, strict=True))
    return f"macro F1 {np.mean(scores):.3f} ({parts})"


def enlarged(
    scores: np.ndarray, cell_px: tuple[float, float], shape: tuple[int, ...]
) -> np.ndarray:
    """A head's (class, row, column) scores as (y, x, class) over the image."""
    return cv2.resize(scores.transpose(1, 2, 0), None, None, *cell_px)[: shape[0], : shape[1]]
