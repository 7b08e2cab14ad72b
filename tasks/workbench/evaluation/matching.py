"""Tells which findings are real, and which labelled defects they find."""

from collections.abc import Sequence

import numpy as np
import shapely

from ....models.bundles.manifest import BACKGROUND
from ....models.datasets.labelled import UNKNOWN
from ....models.datasets.reviews import REJECTED_PREFIX
from .labels import Labels, folder_class
from .marks import NEAR_PX, Mark, pixels_of
from .verdicts import Defect, Graded, ImageScore, Judged, Verdict

REAL_SHARE, FOUND_SHARE = 0.5, 0.3
FRAME_CLASSES = ("crack", "spalling", "exposed_rebar")  # Those that a truth.json speaks of.
_SPALLS = ("spalling", "exposed_rebar")


def match(labels: Labels, graded: Sequence[Graded]) -> ImageScore:
    """Judge the findings of the scored classes, by the rules for this kind of labels."""
    scored = [
        each for each in graded if labels.name_of(each.finding.defect_class) in labels.classes
    ]
    by_rules = {"frames": _in_frame, "whole": _in_whole, "sound": _in_whole}
    return by_rules.get(labels.rules, _in_regions)(labels, scored)


def _judged(labels: Labels, graded: Graded, verdict: Verdict) -> Judged:
    return Judged(graded, labels.name_of(graded.finding.defect_class), verdict)


def _in_whole(labels: Labels, graded: Sequence[Graded]) -> ImageScore:
    """A picture in one defect's folder may show other defects too."""
    shown = folder_class(labels.folder, labels.rename) if labels.folder else BACKGROUND
    if shown == BACKGROUND:
        return ImageScore([_judged(labels, each, "false") for each in graded], [], is_sound=True)
    findings = [
        _judged(
            labels,
            each,
            "real" if labels.name_of(each.finding.defect_class) == shown else "unjudged",
        )
        for each in graded
    ]
    found = any(each.verdict == "real" and not each.graded.suspected for each in findings)
    return ImageScore(findings, [Defect(shown, [], found)] if shown in labels.classes else [])


def _in_frame(labels: Labels, graded: Sequence[Graded]) -> ImageScore:
    shapes = [shapely.make_valid(shapely.Polygon(region.rings[0])) for region in labels.regions]
    allowed = shapely.union_all(shapes)
    boxes = [s for s, region in zip(shapes, labels.regions, strict=True) if region.name != UNKNOWN]
    findings = []
    for each in graded:
        outline, verdict = each.finding.outline, "unjudged"
        if (outline & allowed).area < REAL_SHARE * outline.area:
            verdict = "false"
        elif each.finding.defect_class in _SPALLS and any(map(outline.intersects, boxes)):
            verdict = "real"
        findings.append(_judged(labels, each, verdict))
    real = [
        f.graded.finding.outline for f in findings if f.verdict == "real" and not f.graded.suspected
    ]
    names = [name for name in map(labels.name_of, _SPALLS) if name in labels.classes]
    defects = [
        Defect(name, [shapely.get_coordinates(box)], any(map(box.intersects, real)))
        for name in names[:1]
        for box in boxes
    ]
    return ImageScore(findings, defects)


def _in_regions(labels: Labels, graded: Sequence[Graded]) -> ImageScore:
    judge = _by_reviews if labels.rules == "reviews" else _by_regions
    findings = [_judged(labels, each, judge(labels, each)) for each in graded]
    defects = [
        _defect(name, mark, [f for f in findings if f.name == name and not f.graded.suspected])
        for name, marks in labels.marks.items()
        if name in labels.classes
        for mark in marks.things
    ]
    rejected = sum(len(m.things) for name, m in labels.marks.items() if name not in labels.classes)
    is_sound = labels.rules == "regions" and not labels.marks and labels.unlabelled is None
    return ImageScore(findings, defects, rejected, is_sound)


def _near(labels: Labels, name: str, pixels: np.ndarray) -> np.ndarray:
    if name not in labels.marks:
        return np.zeros(len(pixels), bool)
    return labels.marks[name].distance_px.take(pixels) <= NEAR_PX


def _by_regions(labels: Labels, graded: Graded) -> Verdict:
    pixels = pixels_of(graded.finding.outline, labels.size)
    if not len(pixels):
        return "unjudged"
    near = _near(labels, labels.name_of(graded.finding.defect_class), pixels)
    if near.mean() >= REAL_SHARE:
        return "real"
    if (
        labels.unlabelled is not None
        and (near | labels.unlabelled.take(pixels)).mean() >= REAL_SHARE
    ):
        return "unjudged"
    return "false"


def _by_reviews(labels: Labels, graded: Graded) -> Verdict:
    """A finding may run on past a reviewed outline, into what nobody has labelled."""
    outline, name = graded.finding.outline, labels.name_of(graded.finding.defect_class)
    if not len(pixels := pixels_of(outline, labels.size)):
        return "unjudged"
    if _near(labels, name, pixels).mean() >= REAL_SHARE:
        return "real"
    if _near(labels, REJECTED_PREFIX + name, pixels).mean() >= REAL_SHARE:
        return "false"

    def covered(label: str) -> list[Mark]:
        things = labels.marks[label].things if label in labels.marks else []
        return [mark for mark in things if mark.share(mark.near(outline)) >= FOUND_SHARE]

    if confirmed := covered(name):
        return "false" if all(_is_blob(graded, mark) for mark in confirmed) else "real"
    return "false" if covered(REJECTED_PREFIX + name) else "unjudged"


def _is_blob(graded: Graded, mark: Mark) -> bool:
    """Whether it is too wide to be an outline of this crack."""
    outline = graded.finding.outline
    return bool(mark.width_px and 2 * outline.area / outline.length > mark.width_px + 2 * NEAR_PX)


def _defect(name: str, mark: Mark, findings: Sequence[Judged]) -> Defect:
    if mark.is_box:
        box = shapely.box(*mark.rings[0].min(axis=0) - 0.5, *mark.rings[0].max(axis=0) + 0.5)
        outlines = (f.graded.finding.outline for f in findings if f.verdict != "false")
        return Defect(name, mark.rings, any(map(box.intersects, outlines)))
    # A line that runs on along a joint is false, but has still found the crack. A blot has not.
    is_crack = mark.width_px is not None
    near = [
        mark.near(f.graded.finding.outline)
        for f in findings
        if f.verdict != "false" or (is_crack and not _is_blob(f.graded, mark))
    ]
    if not near or mark.share(np.logical_or.reduce(near)) < FOUND_SHARE:
        return Defect(name, mark.rings, False)
    # One that only ends near the crack, or crosses it, is no piece of it.
    pieces = sum(mark.weights[each].sum() > 2 * NEAR_PX for each in near)
    return Defect(name, mark.rings, True, max(int(pieces), 1) if is_crack else None)
