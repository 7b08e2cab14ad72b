"""Follows each defect from survey to survey, and says what has changed."""

import datetime
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...schemas.bulk import Row
from ..assess.quantities import units_taken
from .deduplicate import Merged
from .point_set import PointSet

_WHOLLY = 0.9  # Of a defect: its very ends may be cut off.
_A_PART = 0.1
# What most photos of its place do not show is only suspected, unless it is next to certain.
_OUTVOTED, _SURE = 0.45, 0.995
# Two scans of an unchanged defect differ by up to this share of it, or this many pixels.
_LINE_NOISE, _AREA_NOISE, _NOISE_PX = 0.2, 0.35, 100
_IN_DOUBT = "The model is no longer sure of it, which is no sign of a repair"


@dataclass(frozen=True)
class Observation:
    """One defect in one survey."""

    survey: int  # Its index.
    findings: list[int]  # The best first.
    best: Row
    state: int | None
    possible_state: int | None
    length_m: float | None
    area_m2: float | None
    quantity: float | None  # In its element's unit.
    suspected: bool
    review: str | None
    reviewed_state: int | None
    severity: str | None
    severity_basis: str | None
    change: str = "new"
    change_note: str | None = None
    worsened: bool = False
    left: tuple[int, ...] = ()  # Earlier findings of parts of it that no survey has shown since.
    in_doubt: bool = False  # The model doubts it, or most images do not show it.
    aside: tuple[int, ...] = ()  # Findings that show it too, and add nothing to its size or state.

    @property
    def all_findings(self) -> list[int]:
        """Those that it is measured from, and those set aside."""
        return [*self.findings, *self.aside]


@dataclass(frozen=True)
class Defect:
    observations: list[Observation]
    missed: dict[int, str]  # "gone" or "not_seen_again", by the survey that has no sure finding.
    now: Observation
    gone_date: datetime.date | None


class Tracker:
    def __init__(self, evidence: PointSet, merged: Merged) -> None:
        self._evidence, self._merged, self._rows = evidence, merged, evidence.rows
        self._surveys, self._own = evidence.surveys, merged.own_share.tolist()
        whole, free = units_taken(self._rows, evidence.pictures)
        self._units, self._free = (
            [None if math.isnan(each) else each for each in whole.tolist()],
            free.tolist(),
        )
        self._backed = merged.backed_share.tolist()
        self._points = evidence.counts.tolist()
        self._extent_px = (evidence.counts * [row.sample_spacing_px for row in self._rows]).tolist()
        self._shown, self._absent = merged.shown_share.tolist(), merged.absent_share.tolist()
        self._doubted = merged.doubted_share.tolist()
        self._bundles = [{image.bundle for image in each.images} for each in self._surveys]

    def defects(self) -> Iterator[Defect]:
        for group in self._merged.groups:
            by_survey: dict[int, list[int]] = {}
            for index in group:
                survey = self._evidence.pictures[self._rows[index].image].survey
                by_survey.setdefault(survey, []).append(index)
            yield self._follow(by_survey)

    def _follow(self, by_survey: dict[int, list[int]]) -> Defect:
        first = min(by_survey)
        now = self._new(self._observe(first, by_survey[first]), by_survey)
        observations, missed, gone_date = [now], {}, None
        for survey in range(first + 1, len(self._surveys)):
            seen = self._observe(survey, by_survey[survey]) if survey in by_survey else None
            if seen is None:
                if gone_date is None:
                    now = self._missed(now, survey)
                    gone_date = self._surveys[survey].date if now.change == "gone" else None
                    if not now.suspected:
                        missed[survey] = now.change
            elif seen.in_doubt:
                seen, now = _in_doubt(now, seen, was_gone=gone_date is not None)
                observations.append(seen)
                gone_date = None
                if now.change == "not_seen_again":
                    missed[survey] = now.change
            elif now.in_doubt:  # It counts from now on. What was in doubt is nothing to grow from.
                now, gone_date = self._new(seen, by_survey), None
                observations.append(now)
            else:
                seen = _judged_as_before(now, self._changed(now, seen))
                observations.append(seen)
                now, gone_date = self._carried(now, seen), None
        return Defect(observations, missed, now, gone_date)

    def _missed(self, before: Observation, survey: int) -> Observation:
        """Return how a defect stands after a survey that has no finding of it."""
        why, parts = self._doubt(before, survey), self._parts(before)
        if not why and any(self._doubted[survey][n] for n in parts):
            why = _IN_DOUBT  # A doubtful finding that also meets another defect has joined that.
        if not why and min(self._shown[survey][n] for n in parts) < _WHOLLY:
            why = "Its place was not imaged, or not finely enough"
        return replace(before, change="not_seen_again" if why else "gone", change_note=why)

    def _parts(self, seen: Observation) -> list[int]:
        own = [index for index in seen.findings if self._own[index] > _A_PART]
        return [*(own or seen.findings), *seen.left]

    def _adds_to(self, best: int, index: int) -> bool:
        """Whether a finding may add to what the best one shows. No lesser kind may."""
        doubtful, rows = self._evidence.doubtful, self._rows
        return (
            doubtful[index] <= doubtful[best]
            and rows[index].from_patches <= rows[best].from_patches
        )

    def _observe(self, survey: int, found: list[int]) -> Observation:
        findings = [index for index in found if self._adds_to(found[0], index)]
        rows, own = [self._rows[n] for n in findings], [self._own[n] for n in findings]

        def total(sizes: Sequence[float | None], shares: Sequence[float] = own) -> float | None:
            known = [x * share for x, share in zip(sizes, shares, strict=True) if x is not None]
            return sum(known) if known else None

        units = [self._units[index] for index in findings]
        quantity = total(
            units, [share * self._free[n] for n, share in zip(findings, own, strict=True)]
        )
        if quantity and (alone := total(units) or 1) < 1:
            quantity /= alone  # However small, it takes a unit.
        parts = [row for row, share in zip(rows, own, strict=True) if share > _A_PART]
        possible = max(row.possible_state or 0 for row in (rows[0], *parts)) or None
        sizes = (total([row.length_m for row in rows]), total([row.area_m2 for row in rows]))
        reviewed = (self._rows[index] for index in found if self._rows[index].review)
        judged = max(reviewed, key=lambda row: row.reviewed_at, default=None)
        if (best := rows[0]).reviewed_state:
            possible = best.reviewed_state
        outvoted = not judged and all(
            self._backed[n] < _OUTVOTED and self._rows[n].score < _SURE for n in findings
        )
        verdict = (
            best.suspected or outvoted,
            judged.review if judged else None,
            best.reviewed_state,
        )
        verdict += (best.severity, best.severity_basis)
        seen = Observation(survey, findings, best, best.state, possible, *sizes, quantity, *verdict)
        if outvoted or (best.doubtful and not judged):
            seen = replace(seen, in_doubt=True, state=None, possible_state=None, quantity=None)
        return replace(seen, aside=tuple(n for n in found if n not in findings))

    def _mean(self, shares: Sequence[float], seen: Observation) -> float:
        weights = [self._own[index] * self._points[index] + 1e-9 for index in seen.findings]
        return sum(w * shares[n] for w, n in zip(weights, seen.findings, strict=True)) / sum(
            weights
        )

    def _doubt(self, seen: Observation, other: int) -> str | None:
        """Why no difference from another survey can be taken for a change in the structure."""
        if self._surveys[seen.survey].date_assumed or self._surveys[other].date_assumed:
            return "A date is assumed"
        if seen.best.added and not seen.best.model_class:
            return "A reviewer found it, and the model may miss it"
        bundle = self._evidence.pictures[seen.best.image].row.bundle
        return None if {bundle} == self._bundles[other] else "The model changed"

    def _new(self, seen: Observation, found_in: Collection[int]) -> Observation:
        """Say how a defect came to be new. `found_in` are the surveys with any finding of it."""
        if not seen.survey:
            return replace(seen, change_note="The first survey")
        if seen.in_doubt:
            return replace(seen, change_note="The model is not sure of it")
        for earlier in range(seen.survey):
            sound = self._mean(self._absent[earlier], seen) >= _WHOLLY
            if sound and earlier not in found_in and not self._doubt(seen, earlier):
                return replace(seen, worsened=True, change_note="Its place was sound before")
        if min(found_in) < seen.survey or self._mean(self._doubted[seen.survey - 1], seen) > 0:
            return replace(seen, change_note="It was only suspected before")
        why = self._doubt(seen, seen.survey - 1) or "Its place was not imaged so finely before"
        return replace(seen, change_note=why)

    def _changed(self, before: Observation, seen: Observation) -> Observation:
        if why := self._doubt(seen, before.survey):
            return replace(seen, change="unchanged", change_note=why)
        old, new, ways = before.best, seen.best, []
        # Only where both surveys looked, so that a wider view is no growth.
        gained = self._mean(self._absent[before.survey], seen)
        gained -= self._mean(self._absent[seen.survey], before)
        if new.line_px is None:
            ways += ["larger"] * (gained > _AREA_NOISE)
        else:
            length_px = sum(self._own[n] * self._extent_px[n] for n in seen.findings)
            ways += ["longer"] * (gained > max(_LINE_NOISE, _NOISE_PX / max(length_px, 1)))
            # A look at only its widest end is no growth, unless that is wider than it ever was.
            same_part = self._shown[seen.survey][before.findings[0]] >= 0.75
            was_mm = (old.width_high_mm if same_part else old.max_width_high_mm) or np.inf
            if (
                self._shown[before.survey][seen.findings[0]] >= 0.5
                and (new.width_low_mm or 0) > was_mm
            ):
                ways.append("wider")
        note = f"It is {' and '.join(ways)}" if ways else None
        change = "grown" if ways else "unchanged"
        return replace(seen, change=change, change_note=note, worsened=bool(ways))

    def _carried(self, before: Observation, seen: Observation) -> Observation:
        """A coarser or partial look at a defect does not make it better or smaller."""
        left = tuple(n for n in self._parts(before) if self._shown[seen.survey][n] < _WHOLLY)
        kept: dict[str, Any] = {"left": left}
        if (
            (partial := bool(left))
            and before.severity == "severe"
            and seen.severity_basis != "review"
        ):
            kept |= {"severity": before.severity, "severity_basis": before.severity_basis}
        if (
            (before.state or 0) > (seen.state or 0)
            and not seen.reviewed_state
            and (partial or (before.state or 0) <= (seen.possible_state or 0))
        ):
            possible = max(before.possible_state or 0, seen.possible_state or 0)
            kept |= {"state": before.state, "possible_state": possible}
        rougher = seen.best.from_patches and not before.best.from_patches
        for name in ("length_m", "area_m2", "quantity"):
            old, new = getattr(before, name), getattr(seen, name)
            if old is not None and (new is None or rougher or (partial and old > new)):
                kept[name] = old
        return replace(seen, **kept)


def _in_doubt(
    before: Observation, seen: Observation, was_gone: bool
) -> tuple[Observation, Observation]:
    """Return the observation of a sighting in doubt, and the defect as it then stands.

    Such a sighting shows neither growth nor a repair, and does not bring back what was gone.
    """
    seen = replace(seen, change="unchanged", change_note="The model is not sure of it")
    if before.review == "rejected" or (before.review and not was_gone):
        seen = _as_before(before, seen)
        # Later surveys are still compared with the last sure one.
        return seen, replace(before, change=seen.change, change_note=seen.change_note)
    if was_gone or before.suspected:
        return seen, seen
    return seen, replace(before, change="not_seen_again", change_note=_IN_DOUBT)


def _as_before(before: Observation, seen: Observation) -> Observation:
    """Return a later survey's observation with the earlier one's verdict, state and sizes."""
    found = {"survey": seen.survey, "findings": seen.findings, "aside": seen.aside}
    return replace(
        before, change=seen.change, change_note=seen.change_note, worsened=False, **found
    )


def _judged_as_before(before: Observation, seen: Observation) -> Observation:
    """A verdict holds in later surveys, until the defect grows and needs another look."""
    if seen.review or not before.review:
        return seen
    if seen.suspected and before.review == "confirmed":
        states = {"state": before.state, "possible_state": before.possible_state}
        seen = replace(seen, suspected=False, quantity=before.quantity, **states)
    if seen.change == "grown":
        return seen
    if seen.best.defect_class != before.best.defect_class:  # Only the reviewer's has its sizes.
        return _as_before(before, seen)
    if state := before.reviewed_state:
        seen = replace(seen, state=state, possible_state=state, reviewed_state=state)
    if before.severity_basis == "review":
        seen = replace(seen, severity=before.severity, severity_basis="review")
    return replace(seen, review=before.review)
