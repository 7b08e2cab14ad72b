"""Counts, in one image, what the measures by pixel, by cell and by whole picture need."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....models.bundles.manifest import BACKGROUND
from .labels import GRADED_FOLDERS, Labels, distances, folder_class, pixels_of
from .verdicts import Counts, Graded

CELL_PX, CELL_BORDER_PX = 256, 16
LABELLED_PX, FOUND_PX = 50, 30  # The pixels that make a cell cracked, and that flag it.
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


def count_answer(counts: Counts, measure: str, truth: str, predicted: str | None) -> None:
    """Add one answer to a measure that chooses among classes."""
    counts[measure, truth, "labelled"] += 1
    counts[measure, truth, "right"] += predicted == truth
    if predicted:
        counts[measure, predicted, "predicted"] += 1


def count_flag(counts: Counts, measure: str, cracked: bool, flagged: bool) -> None:
    """Add one cell or tile to a measure that tells cracked from sound."""
    count_answer(counts, measure, *("cracked" if each else "sound" for each in (cracked, flagged)))


def count_image(labels: Labels, findings: Sequence[Graded]) -> Counts:
    """Count whatever the labels allow, from the findings of all classes that are not suspected."""
    counts = Counts()
    flagged = any(labels.name_of(each.finding.defect_class) == "crack" for each in findings)
    if labels.rules == "whole" and labels.folder:
        shown = folder_class(labels.folder, labels.rename)
        if "crack" in labels.classes and shown in ("crack", BACKGROUND):
            count_flag(counts, "tiles", shown == "crack", flagged)
        if len(labels.classes) > 1 and shown in labels.classes:
            count_answer(counts, "main_class", shown, _predicted_class(labels, findings))
        if graded := GRADED_FOLDERS.get(labels.folder) or GRADED_FOLDERS.get(shown):
            count_answer(counts, "severity", graded[0], _predicted_severity(findings))
    if labels.rules == "regions":
        if "crack" in labels.classes and ("crack" in labels.shown or labels.unlabelled is None):
            count_flag(counts, "tiles", "crack" in labels.shown, flagged)
        if len(labels.classes) > 1 and (main := main_class(labels)):
            count_answer(counts, "main_class", main, _predicted_class(labels, findings))
        for name in labels.classes:
            _count_pixels(counts, labels, name, findings)
    return counts


def count_elements(labels: Labels, names: Sequence[str], predicted: np.ndarray) -> Counts:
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
        mask = np.equal(names, name)[predicted] & known
        counts["elements", name, "both"] += int((truth & mask).sum())
        counts["elements", name, "either"] += int((truth | mask).sum())
    return counts


def _predicted_class(labels: Labels, findings: Sequence[Graded]) -> str | None:
    if not findings:
        return None
    name = labels.name_of(max(findings, key=lambda each: each.finding.score).finding.defect_class)
    # A set with no class for rebar marks it as a part of its spall.
    return "spalling" if name == "exposed_rebar" and name not in labels.classes else name


def _predicted_severity(findings: Sequence[Graded]) -> str | None:
    """Return the severity of the highest-scoring crack or spall. A spall is severe."""
    graded = (each for each in findings if each.finding.defect_class in ("crack", "spalling"))
    best = max(graded, key=lambda each: each.finding.score, default=None)
    if best is None:
        return None
    return best.grade.severity if best.finding.defect_class == "crack" else "severe"


def _count_pixels(counts: Counts, labels: Labels, name: str, findings: Sequence[Graded]) -> None:
    if any(region.is_box for region in labels.regions_of(name)):
        counts["iou", name, "boxed"] += 1  # A box does not say which of its pixels are the defect.
        return
    predicted = np.zeros(labels.size[::-1], bool)
    for each in findings:
        if labels.name_of(each.finding.defect_class) == name:
            predicted.put(pixels_of(each.finding.outline, labels.size), True)
    if labels.unlabelled is not None:
        predicted &= ~labels.unlabelled
    distance_px = labels.distance_px.get(name, np.full(predicted.shape, 255, np.uint8))
    truth = distance_px == 0
    counts["iou", name, "both"] += int(np.count_nonzero(truth & predicted))
    counts["iou", name, "either"] += int(np.count_nonzero(truth | predicted))
    if name != "crack":
        return
    sides = {"predicted": distance_px[predicted], "labelled": distances(predicted)[truth]}
    for side, away_px in sides.items():
        counts["crack_f1", side, "all"] += len(away_px)
        counts["crack_f1", side, "near"] += int(np.count_nonzero(away_px <= CRACK_F1_PX))
    for cell, cracked in cells(truth):
        if cracked or labels.unlabelled is None or not labels.unlabelled[cell].any():
            count_flag(counts, "cells", cracked, bool(predicted[cell].sum() >= FOUND_PX))
