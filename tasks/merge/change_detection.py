"""Follows each defect from survey to survey, and says what has changed."""

import datetime
import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ...config.thresholds import change as limits
from ...schemas.records import Observation
from .deduplicate import Merged
from .observations import Units, observe
from .point_set import PointSet

_NO_LONGER_SURE = "The model is no longer sure of it, which is no sign of a repair"
_NOT_SURE = "The model is not sure of it"


@dataclass(frozen=True)
class TrackedDefect:
    """One physical defect through all of an asset's surveys."""

    observations: list[Observation]
    missed: dict[int, str]  # "gone" or "not_seen_again", by the survey that has no sure finding.
    now: Observation
    gone_date: datetime.date | None


def track_defects(points: PointSet, merged: Merged, units: Units) -> list[TrackedDefect]:
    """Follow each group of merged findings through the surveys."""
    tracker, tracked = _Tracker(points, merged), []
    for group in merged.groups:
        by_survey: dict[int, list[int]] = defaultdict(list)
        for index in group:
            by_survey[points.images[points.findings[index].image].survey].append(index)
        seen = {n: observe(points.findings, merged, units, n, by_survey[n]) for n in by_survey}
        tracked.append(tracker.follow(seen))
    return tracked


class _Tracker:
    def __init__(self, points: PointSet, merged: Merged) -> None:
        self._points, self._surveys, self._merged = points, points.surveys, merged
        self._counts = points.counts.tolist()
        self._bundles = [{image.bundle for image in each.images} for each in points.surveys]

    def follow(self, by_survey: dict[int, Observation]) -> TrackedDefect:
        """Work out how a defect changed at each survey after its first, and how it stands now."""
        first = min(by_survey)
        now = self._as_new(by_survey[first], by_survey)
        observations, missed, gone_date = [now], {}, None
        for survey in range(first + 1, len(self._surveys)):
            seen = by_survey.get(survey)
            if seen is None:
                if gone_date is None:
                    now = self._after_miss(now, survey)
                    gone_date = self._surveys[survey].date if now.change == "gone" else None
                    if not now.suspected:
                        missed[survey] = now.change
                continue
            if seen.in_doubt:
                seen, now = _after_doubt(now, seen, was_gone=gone_date is not None)
                if now.change == "not_seen_again":
                    missed[survey] = now.change
            elif now.in_doubt:  # It counts from now on. What was in doubt is nothing to grow from.
                seen = now = self._as_new(seen, by_survey)
            else:
                seen = _with_earlier_verdict(now, self._with_growth(now, seen))
                now = self._with_unseen_parts(now, seen)
            observations.append(seen)
            gone_date = None
        return TrackedDefect(observations, missed, now, gone_date)

    def _after_miss(self, before: Observation, survey: int) -> Observation:
        """Return how a defect stands after a survey that has no finding of it."""
        why, parts = self._why_incomparable(before, survey), self._parts(before)
        if not why and any(self._merged.doubted_share[survey][n] for n in parts):
            why = _NO_LONGER_SURE  # A doubtful finding that meets two defects has joined the other.
        if not why and min(self._merged.shown_share[survey][n] for n in parts) < limits.WHOLE_SHARE:
            why = "Its place was not imaged, or not finely enough"
        return replace(before, change="not_seen_again" if why else "gone", change_note=why)

    def _parts(self, seen: Observation) -> list[int]:
        """Return the findings that between them cover a defect."""
        own = [n for n in seen.findings if self._merged.own_share[n] > limits.PART_SHARE]
        return [*(own or seen.findings), *seen.left]

    def _mean(self, shares: Sequence[float], seen: Observation) -> float:
        """Average a share over an observation's findings, by how much of the defect each is."""
        weights = {n: self._merged.own_share[n] * self._counts[n] + 1e-9 for n in seen.findings}
        return sum(weight * shares[n] for n, weight in weights.items()) / sum(weights.values())

    def _why_incomparable(self, seen: Observation, other: int) -> str | None:
        """Say why no difference from another survey can be taken for a change in the structure."""
        if self._surveys[seen.survey].date_assumed or self._surveys[other].date_assumed:
            return "A date is assumed"
        if seen.best.added and not seen.best.model_class:
            return "A reviewer found it, and the model may miss it"
        bundle = self._points.images[seen.best.image].image.bundle
        return None if {bundle} == self._bundles[other] else "The model changed"

    def _as_new(self, seen: Observation, found_in: Collection[int]) -> Observation:
        """Say how a defect came to be new. `found_in` are the surveys with any finding of it."""
        if not seen.survey:
            return replace(seen, change_note="The first survey")
        if seen.in_doubt:
            return replace(seen, change_note=_NOT_SURE)
        for earlier in range(seen.survey):
            sound = self._mean(self._merged.absent_share[earlier], seen) >= limits.WHOLE_SHARE
            if sound and earlier not in found_in and not self._why_incomparable(seen, earlier):
                return replace(seen, worsened=True, change_note="Its place was sound before")
        last = seen.survey - 1
        if min(found_in) < seen.survey or self._mean(self._merged.doubted_share[last], seen) > 0:
            return replace(seen, change_note="It was only suspected before")
        why = self._why_incomparable(seen, last) or "Its place was not imaged so finely before"
        return replace(seen, change_note=why)

    def _with_growth(self, before: Observation, seen: Observation) -> Observation:
        """Say whether a defect that was found again has grown, and in which ways."""
        if why := self._why_incomparable(seen, before.survey):
            return replace(seen, change="unchanged", change_note=why)
        # Only where both surveys looked, so that a wider view is no growth.
        gained = self._mean(self._merged.absent_share[before.survey], seen)
        gained -= self._mean(self._merged.absent_share[seen.survey], before)
        if seen.best.line_px is None:
            grew = {"larger": gained > limits.AREA_NOISE_SHARE}
        else:
            grew = {"longer": gained > self._noise(seen), "wider": self._is_wider(before, seen)}
        if ways := " and ".join(way for way, holds in grew.items() if holds):
            return replace(seen, change="grown", change_note=f"It is {ways}", worsened=True)
        return replace(seen, change="unchanged")

    def _noise(self, crack: Observation) -> float:
        """Return the share by which two scans of this crack may differ in length."""
        findings, own = self._points.findings, self._merged.own_share
        spans = (own[n] * self._counts[n] * findings[n].sample_spacing_px for n in crack.findings)
        return max(limits.LENGTH_NOISE_SHARE, limits.LENGTH_NOISE_PX / max(sum(spans), 1))

    def _is_wider(self, before: Observation, seen: Observation) -> bool:
        shown = self._merged.shown_share
        if shown[before.survey][seen.findings[0]] < limits.WIDTH_SEEN_SHARE:
            return False
        # A look at only its widest end is no growth, unless that is wider than it ever was.
        same_part = shown[seen.survey][before.findings[0]] >= limits.SAME_PART_SHARE
        was_mm = before.best.width_high_mm if same_part else before.best.max_width_high_mm
        return (seen.best.width_low_mm or 0) > (was_mm or math.inf)

    def _with_unseen_parts(self, before: Observation, seen: Observation) -> Observation:
        """Return how a defect stands: a coarser or partial look makes it no better or smaller."""
        shown = self._merged.shown_share[seen.survey]
        left = tuple(n for n in self._parts(before) if shown[n] < limits.WHOLE_SHARE)
        rougher = seen.best.from_patches and not before.best.from_patches

        def size(old: float | None, new: float | None) -> float | None:
            keeps = old is not None and (new is None or rougher or (left and old > new))
            return old if keeps else new

        now = replace(
            seen,
            left=left,
            length_m=size(before.length_m, seen.length_m),
            area_m2=size(before.area_m2, seen.area_m2),
            quantity=size(before.quantity, seen.quantity),
        )
        if left and before.severity == "severe" and seen.severity_basis != "review":
            now = replace(now, severity=before.severity, severity_basis=before.severity_basis)
        looks_better = (before.state or 0) > (seen.state or 0) and not seen.reviewed_state
        if looks_better and (left or (before.state or 0) <= (seen.possible_state or 0)):
            possible = max(before.possible_state or 0, seen.possible_state or 0)
            now = replace(now, state=before.state, possible_state=possible)
        return now


def _after_doubt(
    before: Observation, seen: Observation, was_gone: bool
) -> tuple[Observation, Observation]:
    """Return the observation of a sighting in doubt, and the defect as it then stands.

    Such a sighting shows neither growth nor a repair, and does not bring back what was gone.
    """
    seen = replace(seen, change="unchanged", change_note=_NOT_SURE)
    if before.review == "rejected" or (before.review and not was_gone):
        # Later surveys are still compared with the last sure one.
        return _as_before(before, seen), replace(before, change="unchanged", change_note=_NOT_SURE)
    if was_gone or before.suspected:
        return seen, seen
    return seen, replace(before, change="not_seen_again", change_note=_NO_LONGER_SURE)


def _as_before(before: Observation, seen: Observation) -> Observation:
    """Return a later survey's observation with the earlier one's verdict, state and sizes."""
    later = replace(before, survey=seen.survey, findings=seen.findings, aside=seen.aside)
    return replace(later, change=seen.change, change_note=seen.change_note, worsened=False)


def _with_earlier_verdict(before: Observation, seen: Observation) -> Observation:
    """Carry a verdict into a later survey, until the defect grows and needs another look."""
    if seen.review or not before.review:
        return seen
    if seen.suspected and before.review == "confirmed":
        seen = replace(seen, suspected=False, quantity=before.quantity)
        seen = replace(seen, state=before.state, possible_state=before.possible_state)
    if seen.change == "grown":
        return seen
    if seen.best.defect_class != before.best.defect_class:  # Only the reviewer's has its sizes.
        return _as_before(before, seen)
    if state := before.reviewed_state:
        seen = replace(seen, state=state, possible_state=state, reviewed_state=state)
    if before.severity_basis == "review":
        seen = replace(seen, severity=before.severity, severity_basis="review")
    return replace(seen, review=before.review)
