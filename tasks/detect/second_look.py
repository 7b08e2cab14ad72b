"""Decides which proposals are findings, with what confidence, and on what material."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import shapely

from ...models.bundles.manifest import BACKGROUND
from ...models.inference.runtime import Runtime
from ...models.inference.second_look import LookInputs
from ...models.inference.sliding_window import Pixels, Size
from ...schemas.values import Finding
from ..geometry.polygons import as_multipolygon, linked_groups, near_pairs
from .vectorize import Proposal
from .views import features_of, views_of

_SETTLED = 3.0  # In log-odds: past this, one view of a long finding is enough.
# A wrong material would take a concrete defect's state away. With these, none did on `val`.
_SURE_MATERIAL, _SCAN_ON_MATERIAL = 0.6, 0.3
_SCAN_ON_SEVERITY = 0.8
_EDGE_PX = 8
_LEAST_LEFT = 0.5  # Of a doubtful finding's area, once the sure ones in it are cut out.
_AT_ONCE = 256  # Proposals whose features are held in memory.


def judge_proposals(
    proposals: Sequence[Proposal], pixels: Pixels, runtime: Runtime
) -> list[Finding]:
    """Return the proposals that stand, the most confident first. With no second look, all do."""
    found = [_with_surface(each, {}, {}) for each in proposals if not each.gets_second_look]
    looked_at = [each for each in proposals if each.gets_second_look]
    kept = [
        finding
        for start in range(0, len(looked_at), _AT_ONCE)
        for finding in _look_at(looked_at[start : start + _AT_ONCE], pixels, runtime)
    ]
    return sorted([*found, *_without_overlaps(kept)], key=lambda f: (-f.score, f.outline.bounds))


def evidence_of(finding: Finding, reduction: float, size: Size) -> LookInputs:
    """Return calibration's inputs for a finding outlined in a copy `reduction` times smaller."""
    outline = finding.outline
    size_px = (
        outline.length / 2 / reduction if finding.defect_class == "crack" else outline.area**0.5
    )
    low, high = np.reshape(outline.bounds, (2, 2))
    at_edge = min(*low, *(size - high)) < _EDGE_PX * reduction
    return LookInputs(finding.defect_class, finding.score, size_px, bool(at_edge))


def _look_at(proposals: Sequence[Proposal], pixels: Pixels, runtime: Runtime) -> Iterator[Finding]:
    spec, head = runtime.bundle.manifest.second_look, runtime.bundle.look_head
    assert spec

    def log_odds(proposal: Proposal, features: np.ndarray) -> float:
        inputs = evidence_of(proposal.finding, proposal.reduction, pixels.size)
        return head.log_odds(features, spec.classes.index(inputs.defect_class), inputs)

    views = [
        views_of(each.finding.outline, each.finding.defect_class == "crack", pixels.size)
        for each in proposals
    ]
    firsts = features_of([each[0] for each in views], pixels, runtime)
    for proposal, (_, *others), first in zip(proposals, views, firsts, strict=True):
        features = first[None]
        if others and abs(log_odds(proposal, features)) < _SETTLED:
            features = np.concatenate([features, features_of(others, pixels, runtime)])
        real = float(1 + np.tanh(log_odds(proposal, features) / 2)) / 2
        on_structure = 1 - proposal.materials.get(BACKGROUND, 0)
        score = real * on_structure
        if score >= spec.suspected_from:
            materials = head.material_logits(features).mean(axis=0).tolist()
            severities = head.logits(features).mean(axis=0)[len(spec.classes) :].tolist()
            finding = _with_surface(
                proposal,
                dict(zip(spec.materials, materials, strict=True)),
                dict(zip(spec.severities, severities, strict=True)),
            )
            yield replace(finding, score=score, doubtful=score < spec.sure_from)


def _with_surface(
    proposal: Proposal, materials: Mapping[str, float], severities: Mapping[str, float]
) -> Finding:
    """Give a finding the material and severity that the scan and the look's logits agree on."""
    made_of = _pool_opinions(proposal.materials, materials, _SCAN_ON_MATERIAL)
    material = next((name for name, chance in made_of.items() if chance >= _SURE_MATERIAL), None)
    grades = _pool_opinions(proposal.severities, severities, _SCAN_ON_SEVERITY)
    severity = max(grades, key=lambda name: grades[name], default=None)
    return replace(
        proposal.finding,
        apparent_material=material,
        apparent_severity=severity if proposal.finding.defect_class == "crack" else None,
    )


def _pool_opinions(
    chances: Mapping[str, float], logits: Mapping[str, float], scan_share: float
) -> dict[str, float]:
    """Return the weighted geometric mean of two opinions, either of which may be missing."""
    names = [name for name in chances or logits if name != BACKGROUND]
    if not names:
        return {}
    means = np.log([max(chances.get(name, 1), 1e-3) for name in names])
    if logits.keys() >= set(names):
        means = scan_share * means + (1 - scan_share) * np.array([logits[n] for n in names])
    odds = np.exp(means - means.max())
    return dict(zip(names, (odds / odds.sum()).tolist(), strict=True))


def _without_overlaps(findings: Sequence[Finding]) -> Iterator[Finding]:
    """Merge overlapping findings of a class: a large area and small ones in it are judged apart."""
    pairs = near_pairs([each.outline for each in findings], 0)
    kinds = np.array([each.defect_class for each in findings])
    for group in linked_groups(len(findings), pairs[:, kinds[pairs[0]] == kinds[pairs[1]]]):
        if len(group) == 1:
            yield findings[group[0]]
            continue
        members = sorted((findings[index] for index in group), key=lambda each: -each.score)
        sure = [each for each in members if not each.doubtful]
        doubtful = [each for each in members if each.doubtful]
        for alike in filter(None, (sure, doubtful)):
            outline = shapely.union_all([each.outline for each in alike])
            if alike is doubtful and sure:
                outline -= shapely.union_all([each.outline for each in sure])
            if outline.area > _LEAST_LEFT * max(each.outline.area for each in alike):
                yield replace(alike[0], outline=as_multipolygon(outline))
