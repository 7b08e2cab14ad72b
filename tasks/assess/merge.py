"""Finds which findings are one physical defect, and which part of it each is the best view of."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..shapes import linked_groups
from .compare import Comparison
from .evidence import Evidence

_SHARED = 0.3  # Of the part of a finding that is in the other image.
_LEAST_POINTS = 3
_HOPS = 3  # Two photos of one place need not be tied to each other directly.


@dataclass(frozen=True)
class Merged:
    """The arrays have an entry for each finding. The last two have a row for each survey."""

    groups: list[list[int]]  # Each defect's findings in all surveys, the best first.
    own_share: np.ndarray  # The share of it that no better finding of its survey shows.
    backed_share: np.ndarray  # Of its survey's images that would show it, the share that do.
    shown_share: np.ndarray  # The share of it that the survey would have found,
    absent_share: np.ndarray  # and would have found and did not.


def merge(evidence: Evidence, comparisons: Iterable[Comparison]) -> Merged:
    owner, count = evidence.owner, len(evidence.rows)
    shown, found = np.zeros((2, len(evidence.surveys), len(owner)), bool)
    looks, finds = np.ones((2, len(owner)))
    same, twins = [np.empty((2, 0), int)], [np.empty((2, 0), int)]
    for each in comparisons:
        here, there = each.here, each.there
        points = np.flatnonzero(each.twin >= 0)
        pairs = np.array([points + here.points.start, each.twin[points]])
        if len(points):
            pairs = pairs[:, _of_one_defect(evidence, each, pairs)]
            same.append(np.array(np.divmod(np.unique((count, 1) @ owner[pairs]), count)))
        if here.survey == there.survey:
            twins.append(pairs)
            looks[here.points] += each.shown | (each.twin >= 0)
            finds[here.points] += each.twin >= 0
        else:
            found[there.survey, pairs[0]] = True
            shown[there.survey, here.points] |= each.shown

    order = sorted(range(count), key=lambda index: _merit(evidence, index), reverse=True)
    rank = np.argsort(order)
    best, (ours, theirs) = rank[owner], np.concatenate(twins, axis=1)
    for _ in range(_HOPS):
        np.minimum.at(best, ours, best[theirs])
    groups = linked_groups(count, rank[np.concatenate(same, axis=1)])
    return Merged(
        [[order[place] for place in group.tolist()] for group in groups],
        evidence.share(best == rank[owner]),
        evidence.share(finds / looks),
        np.array([evidence.share(points) for points in shown]),
        np.array([evidence.share(points) for points in shown & ~found]),
    )


def _of_one_defect(evidence: Evidence, comparison: Comparison, pairs: np.ndarray) -> np.ndarray:
    """Which pairs of points are more than a chance meeting of their findings."""
    owners, count = evidence.owner[comparison.here.points], len(evidence.rows)
    keys = (count, 1) @ evidence.owner[pairs]
    _, which, shared = np.unique(keys, return_inverse=True, return_counts=True)
    ours = evidence.owner[pairs[0]]
    in_view = np.bincount(owners - owners[0], comparison.inside)[ours - owners[0]]
    least = np.minimum(evidence.counts[ours], _LEAST_POINTS)
    return shared[which] >= np.maximum(_SHARED * in_view, least)


def _merit(evidence: Evidence, index: int) -> tuple[object, ...]:
    """A reviewer's word; the worst sure state; a scale; the most pixels: near and whole."""
    row = evidence.rows[index]
    pixels = evidence.counts[index] * row.sample_spacing_px ** (1 if row.line_px else 2)
    confirmed = row.review == "confirmed"
    return (
        confirmed,
        row.state or 0,
        row.scale_error is not None,
        row.gsd_mm is not None,
        pixels,
        -index,
    )
