"""Adds up the scores of images, and computes a set's figures from the totals."""

from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import fmean

from .verdicts import Counts, ImageScore

# Finer near 1, where the scores of a model that is too sure all lie.
_BIN_EDGES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1.0)


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


@dataclass(frozen=True)
class ByFinding:
    """The counts by finding of one class, or of all. Suspected findings are counted apart."""

    defects: int  # Labelled defects.
    found: int  # Labelled defects that were found.
    real: int
    false: int
    false_in_sound_images: int  # A part of `false`.
    unjudged: int  # Findings where the labels say nothing.
    suspected: int
    suspected_real: int
    share_found: float | None
    share_real: float | None
    in_cs3: int  # Real or false findings in condition state 3.
    share_real_in_cs3: float | None
    pieces: float | None  # For each found crack.

    @property
    def errors(self) -> int:
        """Return the number of missed defects and false findings together."""
        return self.defects - self.found + self.false


@dataclass(frozen=True)
class Balanced:
    """Balanced accuracy at telling cracked cells or tiles from sound ones."""

    accuracy: float
    cracked: int
    share_found: float
    sound: int
    share_flagged: float


@dataclass(frozen=True)
class Mean:
    """A measure of each class, and its mean over them."""

    mean: float
    by_class: dict[str, float]


@dataclass(frozen=True)
class ScoreBin:
    """The real and false findings, suspected or not, with scores from `low` up to `high`."""

    low: float
    high: float
    findings: int
    share_real: float


@dataclass(frozen=True)
class Figures:
    """A set's figures. One that its labels do not allow is None."""

    images: int
    images_with_finding: int
    sound_images: int
    rejected_outlines: int
    findings_per_image: float | None
    total: ByFinding
    by_class: dict[str, ByFinding]
    iou: dict[str, float]
    crack_f1: float | None
    cells: Balanced | None
    tiles: Balanced | None
    main_class_f1: Mean | None
    severity_f1: Mean | None
    element_iou: Mean | None
    calibration: list[ScoreBin]


class Tally:
    """Running totals, whose size does not grow with the number of images."""

    def __init__(self) -> None:
        self._counts = Counts()
        self._images = Counter[str]()
        self._classes = defaultdict[str, Counter[str]](Counter)
        self._bins = defaultdict[int, Counter[str]](Counter)

    def add(self, score: ImageScore) -> None:
        """Add one image."""
        self._counts.update(score.counts)
        self._images.update(all=1, sound=int(score.is_sound), rejected=score.rejected)
        self._images["with_finding"] += any(not each.graded.suspected for each in score.findings)
        for defect in score.defects:
            self._classes[defect.name].update(defects=1, found=int(defect.found))
            if defect.pieces is not None:
                self._classes[defect.name].update(found_cracks=1, pieces=defect.pieces)
        for each in score.findings:
            own = self._classes[each.name]
            if each.verdict != "unjudged":
                number = bisect_right(_BIN_EDGES[1:-1], each.graded.finding.score)
                self._bins[number][each.verdict] += 1
            if each.graded.suspected:
                own.update(suspected=1, suspected_real=int(each.verdict == "real"))
                continue
            own[each.verdict] += 1
            own[f"{each.verdict} in CS3"] += each.graded.grade.state == 3
            own["in sound"] += score.is_sound

    def figures(self) -> Figures:
        """Compute the figures of the images added so far."""
        counts, total = self._counts, _by_finding(sum(self._classes.values(), Counter[str]()))
        boxes_for_cracks = counts["iou", "crack", "boxed"] > 0
        severity, elements = macro_f1(counts, "severity"), _iou(counts, "elements")
        findings = total.real + total.false + total.unjudged
        return Figures(
            images=self._images["all"],
            images_with_finding=self._images["with_finding"],
            sound_images=self._images["sound"],
            rejected_outlines=self._images["rejected"],
            findings_per_image=_share(findings, self._images["all"]),
            total=total,
            by_class={name: _by_finding(self._classes[name]) for name in sorted(self._classes)},
            iou=_iou(counts, "iou"),
            crack_f1=None if boxes_for_cracks else _crack_f1(counts),
            cells=None if boxes_for_cracks else balanced_accuracy(counts, "cells"),
            tiles=balanced_accuracy(counts, "tiles"),
            main_class_f1=macro_f1(counts, "main_class"),
            severity_f1=severity if severity and len(severity.by_class) > 1 else None,
            element_iou=Mean(fmean(elements.values()), elements) if elements else None,
            calibration=[
                ScoreBin(_BIN_EDGES[n], _BIN_EDGES[n + 1], own.total(), own["real"] / own.total())
                for n, own in sorted(self._bins.items())
            ],
        )


def balanced_accuracy(counts: Counts, measure: str) -> Balanced | None:
    """Compute balanced accuracy from `count_flag`'s counts, or None if one kind is absent."""
    cracked, sound = (counts[measure, name, "labelled"] for name in ("cracked", "sound"))
    if not (cracked and sound):
        return None
    found, passed = counts[measure, "cracked", "right"], counts[measure, "sound", "right"]
    accuracy = (found / cracked + passed / sound) / 2
    return Balanced(accuracy, cracked, found / cracked, sound, 1 - passed / sound)


def macro_f1(counts: Counts, measure: str) -> Mean | None:
    """Compute macro F1 from `count_answer`'s counts, over the classes that were labelled."""
    scores = {
        name: 2 * counts[measure, name, "right"] / (labelled + counts[measure, name, "predicted"])
        for name in _names(counts, measure)
        if (labelled := counts[measure, name, "labelled"])
    }
    return Mean(fmean(scores.values()), scores) if scores else None


def _names(counts: Counts, measure: str) -> list[str]:
    return sorted({name for each, name, _ in counts if each == measure})


def _iou(counts: Counts, measure: str) -> dict[str, float]:
    return {
        name: counts[measure, name, "both"] / counts[measure, name, "either"]
        for name in _names(counts, measure)
        if counts[measure, name, "either"] and not counts[measure, name, "boxed"]
    }


def _crack_f1(counts: Counts) -> float | None:
    precision, recall = (
        _share(counts["crack_f1", side, "near"], counts["crack_f1", side, "all"])
        for side in ("predicted", "labelled")
    )
    if recall is None:
        return None
    return 2 * precision * recall / (precision + recall) if precision else 0.0


def _by_finding(own: Counter[str]) -> ByFinding:
    in_cs3 = own["real in CS3"] + own["false in CS3"]
    return ByFinding(
        defects=own["defects"],
        found=own["found"],
        real=own["real"],
        false=own["false"],
        false_in_sound_images=own["in sound"],
        unjudged=own["unjudged"],
        suspected=own["suspected"],
        suspected_real=own["suspected_real"],
        share_found=_share(own["found"], own["defects"]),
        share_real=_share(own["real"], own["real"] + own["false"]),
        in_cs3=in_cs3,
        share_real_in_cs3=_share(own["real in CS3"], in_cs3),
        pieces=_share(own["pieces"], own["found_cracks"]),
    )
