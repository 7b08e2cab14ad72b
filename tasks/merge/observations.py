"""Sums the findings of one defect in one survey into an observation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ...config.thresholds.change import PART_SHARE
from ...config.thresholds.merging import CERTAIN_SCORE, OUTVOTED_SHARE
from ...schemas.records import GradedFinding, Observation
from .deduplicate import Merged


@dataclass(frozen=True)
class Units:
    """How much of its element each finding takes up, in that element's unit."""

    whole: Sequence[float | None]  # None without a scale, or for an element counted by the piece.
    free_share: Sequence[float]  # The share of that which no worse finding in its image takes.


def observe(
    findings: Sequence[GradedFinding], merged: Merged, units: Units, survey: int, found: list[int]
) -> Observation:
    """Return what a survey saw of a defect, from the indices of its findings, the best first."""
    best, own = findings[found[0]], merged.own_share
    used = [index for index in found if _may_add_to(best, findings[index])]
    reviewed = (findings[index] for index in found if findings[index].review)
    judged = max(reviewed, key=lambda each: each.reviewed_at or 0, default=None)
    outvoted = not judged and all(
        merged.backed_share[n] < OUTVOTED_SHARE and findings[n].score < CERTAIN_SCORE for n in used
    )
    in_doubt = outvoted or (best.doubtful and not judged)

    parts = [best, *(findings[index] for index in used if own[index] > PART_SHARE)]
    possible_state = best.reviewed_state or max(each.possible_state or 0 for each in parts) or None
    quantity = _total((units.whole[n], own[n] * units.free_share[n]) for n in used)
    alone = _total((units.whole[n], own[n]) for n in used) or 1
    if quantity and alone < 1:
        quantity /= alone  # However small it is, it takes a unit.
    return Observation(
        survey=survey,
        best=best,
        findings=used,
        aside=tuple(index for index in found if index not in used),
        state=None if in_doubt else best.state,
        possible_state=None if in_doubt else possible_state,
        quantity=None if in_doubt else quantity,
        length_m=_total((findings[n].length_m, own[n]) for n in used),
        area_m2=_total((findings[n].area_m2, own[n]) for n in used),
        severity=best.severity,
        severity_basis=best.severity_basis,
        suspected=best.suspected or outvoted,
        in_doubt=in_doubt,
        review=judged.review if judged else None,
        reviewed_state=best.reviewed_state,
    )


def _may_add_to(best: GradedFinding, other: GradedFinding) -> bool:
    """Tell whether a finding may add to the best one's size. One that is less sure may not."""
    return other.is_in_doubt <= best.is_in_doubt and other.from_patches <= best.from_patches


def _total(sizes_and_shares: Iterable[tuple[float | None, float]]) -> float | None:
    known = [size * share for size, share in sizes_and_shares if size is not None]
    return sum(known) if known else None
