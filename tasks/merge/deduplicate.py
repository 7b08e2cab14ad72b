"""Finds which findings are one physical defect, and which part of it each is the best view of."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..geometry.polygons import linked_groups
from ..inventory.materials import CONCRETES, is_outside_concrete
from .correspondence import Comparison
from .point_set import PointSet

_SHARED = 0.3  # Of the part of a finding that is in the other image.
_LEAST_POINTS = 3
_HOPS = 3  # Two photos of one place need not be tied to each other directly.


@dataclass(frozen=True)
class Merged:
    """The arrays have an entry for each finding. The last three have a row for each survey."""

    groups: list[list[int]]  # Each defect's findings in all surveys, the best first.
    own_share: np.ndarray  # The share of it that no better finding of its survey shows.
    backed_share: np.ndarray  # Of its survey's images that would show it, the share that do.
    shown_share: np.ndarray  # The share of it that the survey would have found,
    absent_share: np.ndarray  # and would have found and did not.
    doubted_share: np.ndarray  # The share that it found only in doubt, which is in neither.


def merge(evidence: PointSet, comparisons: Iterable[Comparison]) -> Merged:
    """Group an asset's findings into defects, and work out what each survey shows of each."""
    owner, count, doubtful = evidence.owner, len(evidence.rows), evidence.doubtful[evidence.owner]
    shown, found, doubted = np.zeros((3, len(evidence.surveys), len(owner)), bool)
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
            found[there.survey, pairs[0, ~doubtful[pairs[1]]]] = True
            doubted[there.survey, pairs[0, doubtful[pairs[1]]]] = True
            shown[there.survey, here.points] |= each.shown

    # A model that hesitates has shown neither that a place is sound nor that it is damaged.
    doubted &= ~found
    shown &= ~doubted
    groups = [
        _best_first(evidence, group) for group in _groups(evidence, np.concatenate(same, axis=1))
    ]
    return Merged(
        groups,
        _own_shares(evidence, groups, np.concatenate(twins, axis=1)),
        evidence.share(finds / looks),
        np.array([evidence.share(points) for points in shown]),
        np.array([evidence.share(points) for points in shown & ~found]),
        np.array([evidence.share(points) for points in doubted]),
    )


def _groups(evidence: PointSet, links: np.ndarray) -> list[list[int]]:
    """Join linked findings. A doubtful one joins one sure finding at most, so it bridges none."""
    count, doubtful = len(evidence.rows), evidence.doubtful
    order = sorted(range(count), key=lambda index: _merit(evidence, index, False), reverse=True)
    rank = np.argsort(order)
    ours, theirs = np.concatenate([links, links[::-1]], axis=1)
    host, to_sure = np.full(count, count), doubtful[ours] & ~doubtful[theirs]
    np.minimum.at(host, ours[to_sure], rank[theirs[to_sure]])  # The rank of the best that it meets.
    hosted = host < count
    alike = (doubtful[ours] == doubtful[theirs]) & ~hosted[ours] & ~hosted[theirs]
    kept = np.hstack([[rank[ours[alike]], rank[theirs[alike]]], [rank[hosted], host[hosted]]])
    return [[order[place] for place in group.tolist()] for group in linked_groups(count, kept)]


def _best_first(evidence: PointSet, group: list[int]) -> list[int]:
    """Keep a pothole from being graded as concrete by the one photo that left its surface open."""
    sure = [evidence.rows[index] for index in group if not evidence.doubtful[index]]
    if any(row.material in CONCRETES for row in sure) or not any(
        is_outside_concrete(row.defect_class, row.material) for row in sure
    ):
        return group
    return sorted(
        group, key=lambda n: _merit(evidence, n, not evidence.rows[n].material), reverse=True
    )


def _own_shares(evidence: PointSet, groups: list[list[int]], twins: np.ndarray) -> np.ndarray:
    """Return the share of each finding that no better one of its defect and survey shows."""
    owner, doubtful = evidence.owner, evidence.doubtful
    rank = np.argsort([index for group in groups for index in group])
    defect = np.repeat(np.arange(len(groups)), [len(group) for group in groups])[rank]
    first, second = owner[twins]
    together = (defect[first] == defect[second]) & (doubtful[first] == doubtful[second])
    best, (ours, theirs) = rank[owner], twins[:, together]
    for _ in range(_HOPS):
        np.minimum.at(best, ours, best[theirs])
    return evidence.share(best == rank[owner])


def _of_one_defect(evidence: PointSet, comparison: Comparison, pairs: np.ndarray) -> np.ndarray:
    """Which pairs of points are more than a chance meeting of their findings."""
    owners, count = evidence.owner[comparison.here.points], len(evidence.rows)
    keys = (count, 1) @ evidence.owner[pairs]
    _, which, shared = np.unique(keys, return_inverse=True, return_counts=True)
    ours = evidence.owner[pairs[0]]
    in_view = np.bincount(owners - owners[0], comparison.inside)[ours - owners[0]]
    least = np.minimum(evidence.counts[ours], _LEAST_POINTS)
    return shared[which] >= np.maximum(_SHARED * in_view, least)


def _merit(evidence: PointSet, index: int, misgraded: bool) -> tuple[object, ...]:
    """Rank a finding: a reviewer's word, no doubt, the worst sure state, then the best view."""
    row = evidence.rows[index]
    pixels = evidence.counts[index] * row.sample_spacing_px ** (1 if row.line_px else 2)
    confirmed = row.review == "confirmed"
    return (
        confirmed,
        not evidence.doubtful[index],
        not misgraded,
        row.state or 0,
        not row.from_patches,
        row.scale_error is not None,
        row.gsd_mm is not None,
        pixels,
        -index,
    )
