"""Tells which findings are real, and which labelled defects they find."""

from collections.abc import Sequence

import numpy as np
import shapely

from ....models.bundles.manifest import BACKGROUND
from ....models.datasets.labelled import UNKNOWN
from ....models.datasets.reviews import REJECTED_PREFIX
from .labels import NEAR_PX, Instance, Labels, folder_class, pixels_of
from .verdicts import Defect, Graded, ImageScore, Judged, Verdict

REAL_SHARE, FOUND_SHARE = 0.5, 0.3
FRAME_CLASSES = ("crack", "spalling", "exposed_rebar")  # Those that a truth.json speaks of.
_SPALLS = ("spalling", "exposed_rebar")
_Named = Sequence[tuple[Graded, str]]  # Each finding, with the class that it is scored under.


def match(labels: Labels, graded: Sequence[Graded]) -> ImageScore:
    """Judge the findings of the scored classes, by the rules for this kind of labels."""
    named = ((each, labels.name_of(each.finding.defect_class)) for each in graded)
    scored = [(each, name) for each, name in named if name in labels.classes]
    by_rules = {"frames": _in_frame, "whole": _in_whole, "sound": _in_whole}
    return by_rules.get(labels.rules, _in_regions)(labels, scored)


def _in_whole(labels: Labels, scored: _Named) -> ImageScore:
    """Judge by the picture's class folder. It may show other defects too, so those are unjudged."""
    shown = folder_class(labels.folder, labels.rename) if labels.folder else BACKGROUND
    if shown == BACKGROUND:
        return ImageScore([Judged(each, name, "false") for each, name in scored], [], is_sound=True)
    findings = [Judged(f, name, "real" if name == shown else "unjudged") for f, name in scored]
    found = any(each.verdict == "real" and not each.graded.suspected for each in findings)
    return ImageScore(findings, [Defect(shown, [], found)] if shown in labels.classes else [])


def _in_frame(labels: Labels, scored: _Named) -> ImageScore:
    shapes = [shapely.make_valid(shapely.Polygon(region.rings[0])) for region in labels.regions]
    allowed = shapely.union_all(shapes)
    boxes = [s for s, region in zip(shapes, labels.regions, strict=True) if region.name != UNKNOWN]
    findings, real = [], []
    for each, name in scored:
        outline, verdict = each.finding.outline, "unjudged"
        if (outline & allowed).area < REAL_SHARE * outline.area:
            verdict = "false"
        elif each.finding.defect_class in _SPALLS and any(map(outline.intersects, boxes)):
            verdict = "real"
            if not each.suspected:
                real.append(outline)
        findings.append(Judged(each, name, verdict))
    name = next((name for name in map(labels.name_of, _SPALLS) if name in labels.classes), None)
    if name is None:
        return ImageScore(findings, [])
    defects = [
        Defect(name, [shapely.get_coordinates(box)], any(map(box.intersects, real)))
        for box in boxes
    ]
    return ImageScore(findings, defects)


def _in_regions(labels: Labels, scored: _Named) -> ImageScore:
    findings = [Judged(each, name, _verdict(labels, each, name)) for each, name in scored]
    defects, rejected = [], 0
    for name, instances in labels.instances.items():
        if name in labels.classes:
            own = [each for each in findings if each.name == name and not each.graded.suspected]
            defects += [_defect(name, instance, own) for instance in instances]
        else:
            rejected += len(instances)
    is_sound = labels.rules == "regions" and not labels.shown and labels.unlabelled is None
    return ImageScore(findings, defects, rejected, is_sound)


def _verdict(labels: Labels, graded: Graded, name: str) -> Verdict:
    outline = graded.finding.outline
    pixels = pixels_of(outline, labels.size)

    def near(label: str) -> np.ndarray:
        if label not in labels.shown:
            return np.zeros(len(pixels), bool)
        return labels.distance_px[label].take(pixels) <= NEAR_PX

    def covered(label: str) -> list[Instance]:
        instances = labels.instances.get(label, [])
        return [each for each in instances if each.share(each.near(outline)) >= FOUND_SHARE]

    if not len(pixels):
        return "unjudged"
    if near(name).mean() >= REAL_SHARE:
        return "real"
    if labels.rules != "reviews":
        unlabelled = False if labels.unlabelled is None else labels.unlabelled.take(pixels)
        return "unjudged" if (near(name) | unlabelled).mean() >= REAL_SHARE else "false"
    if near(REJECTED_PREFIX + name).mean() >= REAL_SHARE:
        return "false"
    # A finding may run on past a reviewed outline, into what nobody has labelled.
    if confirmed := covered(name):
        return "false" if all(_is_blob(graded, each) for each in confirmed) else "real"
    return "false" if covered(REJECTED_PREFIX + name) else "unjudged"


def _is_blob(graded: Graded, label: Instance) -> bool:
    """Tell whether a finding is too wide to be an outline of this crack."""
    outline, width_px = graded.finding.outline, label.width_px
    return bool(width_px and 2 * outline.area / outline.length > width_px + 2 * NEAR_PX)


def _defect(name: str, label: Instance, findings: Sequence[Judged]) -> Defect:
    if label.is_box:
        box = shapely.box(*label.rings[0].min(axis=0) - 0.5, *label.rings[0].max(axis=0) + 0.5)
        outlines = (f.graded.finding.outline for f in findings if f.verdict != "false")
        return Defect(name, label.rings, any(map(box.intersects, outlines)))
    # A line that runs on along a joint is false, but has still found the crack. A blot has not.
    is_crack = label.width_px is not None
    near = [
        label.near(f.graded.finding.outline)
        for f in findings
        if f.verdict != "false" or (is_crack and not _is_blob(f.graded, label))
    ]
    if not near or label.share(np.logical_or.reduce(near)) < FOUND_SHARE:
        return Defect(name, label.rings, False)
    # One that only ends near the crack, or crosses it, is no piece of it.
    pieces = sum(label.weights[each].sum() > 2 * NEAR_PX for each in near)
    return Defect(name, label.rings, True, max(int(pieces), 1) if is_crack else None)
