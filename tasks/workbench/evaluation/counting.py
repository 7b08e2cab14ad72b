"""One image's counts for the measures that go by pixels, cells or the whole picture."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....models.bundles.manifest import BACKGROUND
from .labels import GRADED_FOLDERS, Labels, folder_class
from .marks import distances, pixels_of
from .verdicts import Counts, Graded

CELL_PX, CELL_BORDER_PX, LABELLED_PX, FOUND_PX = 256, 16, 50, 30
CRACK_F1_PX = 6
Cell = tuple[slice, slice]


def cells(truth: np.ndarray) -> Iterator[tuple[Cell, bool]]:
    """Yield each cell of a crack mask that is clearly cracked or wholly sound, and which it is."""
    inner = slice(CELL_BORDER_PX, -CELL_BORDER_PX)
    for row, column in np.ndindex(truth.shape[0] // CELL_PX, truth.shape[1] // CELL_PX):
        top, left = row * CELL_PX, column * CELL_PX
        cell = (slice(top, top + CELL_PX), slice(left, left + CELL_PX))
        cracked = bool(truth[cell][inner, inner].sum() >= LABELLED_PX)
        if cracked or not truth[cell].any():
            yield cell, cracked


def main_class(labels: Labels) -> str | None:
    """Return the scored class with the most labelled pixels."""
    names = [name for name in sorted(labels.classes) if labels.regions_of(name)]
    return max(names, key=lambda n: labels.painted(labels.regions_of(n)).sum(), default=None)


def count_answer(counts: Counts, measure: str, truth: str, said: str | None) -> None:
    """Add one answer to a measure that chooses among classes."""
    counts[measure, truth, "labelled"] += 1
    counts[measure, truth, "right"] += said == truth
    if said:
        counts[measure, said, "said"] += 1


def count_flag(counts: Counts, measure: str, cracked: bool, flagged: bool) -> None:
    """Add one cell or tile to a measure that tells cracked from sound."""
    count_answer(counts, measure, *("cracked" if each else "sound" for each in (cracked, flagged)))


def count_image(labels: Labels, sure: Sequence[Graded]) -> Counts:
    """Count whatever the labels allow. `sure` has every class's findings but the suspected."""
    counts = Counts()
    says_crack = any(labels.name_of(each.finding.defect_class) == "crack" for each in sure)
    if labels.rules == "whole" and labels.folder:
        shown = folder_class(labels.folder, labels.rename)
        if "crack" in labels.classes and shown in ("crack", BACKGROUND):
            count_flag(counts, "tiles", shown == "crack", says_crack)
        if len(labels.classes) > 1 and shown in labels.classes:
            count_answer(counts, "main_class", shown, _said_class(labels, sure))
        if graded := GRADED_FOLDERS.get(labels.folder) or GRADED_FOLDERS.get(shown):
            count_answer(counts, "severity", graded[0], _said_severity(sure))
    if labels.rules == "regions":
        if "crack" in labels.classes and ("crack" in labels.marks or labels.unlabelled is None):
            count_flag(counts, "tiles", "crack" in labels.marks, says_crack)
        if len(labels.classes) > 1 and (main := main_class(labels)):
            count_answer(counts, "main_class", main, _said_class(labels, sure))
        for name in labels.classes:
            _count_pixels(counts, labels, name, sure)
    return counts


def count_elements(labels: Labels, names: Sequence[str], said: np.ndarray) -> Counts:
    """Count the overlap of the labelled elements with a map of indices into `names`."""
    counts = Counts()
    known = True if labels.unlabelled is None else ~labels.unlabelled
    names = [labels.name_of(name) for name in names]
    for name in dict.fromkeys(names):
        if name == BACKGROUND:
            others = (r for each in names if each != BACKGROUND for r in labels.regions_of(each))
            truth = ~labels.painted(others) & known
        else:
            truth = labels.painted(labels.regions_of(name))
        ours = np.equal(names, name)[said] & known
        counts["elements", name, "both"] += int((truth & ours).sum())
        counts["elements", name, "either"] += int((truth | ours).sum())
    return counts


def _said_class(labels: Labels, sure: Sequence[Graded]) -> str | None:
    if not sure:
        return None
    name = labels.name_of(max(sure, key=lambda each: each.finding.score).finding.defect_class)
    # A set with no class for rebar marks it as a part of its spall.
    return "spalling" if name == "exposed_rebar" and name not in labels.classes else name


def _said_severity(sure: Sequence[Graded]) -> str | None:
    """That of the highest-scoring crack or spall. A spall is severe."""
    graded = (each for each in sure if each.finding.defect_class in ("crack", "spalling"))
    if (best := max(graded, key=lambda each: each.finding.score, default=None)) is None:
        return None
    return best.grade.severity if best.finding.defect_class == "crack" else "severe"


def _count_pixels(counts: Counts, labels: Labels, name: str, sure: Sequence[Graded]) -> None:
    if any(region.is_box for region in labels.regions_of(name)):
        counts["iou", name, "boxed"] += 1  # A box does not say which of its pixels are the defect.
        return
    said = np.zeros(labels.size[::-1], bool)
    for each in sure:
        if labels.name_of(each.finding.defect_class) == name:
            said.put(pixels_of(each.finding.outline, labels.size), True)
    if labels.unlabelled is not None:
        said &= ~labels.unlabelled
    distance_px = (
        labels.marks[name].distance_px if name in labels.marks else distances(said & False)
    )
    truth = distance_px == 0
    counts["iou", name, "both"] += int(np.count_nonzero(truth & said))
    counts["iou", name, "either"] += int(np.count_nonzero(truth | said))
    if name != "crack":
        return
    for side, away_px in (("said", distance_px[said]), ("labelled", distances(said)[truth])):
        counts["crack_f1", side, "all"] += len(away_px)
        counts["crack_f1", side, "near"] += int(np.count_nonzero(away_px <= CRACK_F1_PX))
    for cell, cracked in cells(truth):
        if cracked or labels.unlabelled is None or not labels.unlabelled[cell].any():
            count_flag(counts, "cells", cracked, bool(said[cell].sum() >= FOUND_PX))
