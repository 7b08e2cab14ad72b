"""Decides which assets an image and its findings belong to, without guessing."""

from collections.abc import Sequence
from dataclasses import dataclass

from shapely.geometry.base import BaseGeometry

from ..geometry.crs import LocalFrame


@dataclass(frozen=True)
class Candidate:
    id: int
    asset_id: str
    reach: BaseGeometry | None  # In degrees.
    has_outline: bool  # Otherwise `reach` is only an estimate around a point or a line.
    sized: bool = False  # The inventory gives its length, so that estimate is a fair one.


@dataclass(frozen=True)
class Look:
    """Where an image looks. Geometries are in degrees."""

    method: str
    error_m: float | None
    footprint: BaseGeometry | None
    aim: BaseGeometry | None  # All that its middle may lie on.


@dataclass(frozen=True)
class Assignment:
    assets: tuple[Candidate, ...] = ()
    unassigned_because: str | None = None  # Of the image, or of a part of it.
    fences: tuple[Candidate, ...] = ()  # If any, a finding counts only within one of these.

    def of_finding(
        self, outline: BaseGeometry | None, error_m: float
    ) -> tuple[int | None, str | None]:
        """The finding's asset, and why it does not count for it, if so."""
        if not self.assets:
            return None, self.unassigned_because
        if outline is None or not self.fences:
            return self.assets[0].id, None
        if len(self.fences) == len(self.assets) == 1 and outline.intersects(self.fences[0].reach):
            return self.assets[0].id, None  # The usual case, and a quick one.
        distances = {each: _distance_m(outline, each) for each in self.fences}
        nearest = min(distances, key=lambda each: distances[each])
        if distances[nearest] > error_m:
            why = "Outside the asset" + ("" if nearest.has_outline else "'s estimated outline")
            return nearest.id if nearest in self.assets else None, why
        within_m = 0 if distances[nearest] == 0 else error_m
        claimants = [each for each in self.fences if distances[each] <= within_m]
        if len(claimants) > 1 or nearest not in self.assets:
            return None, _between(claimants) if len(claimants) > 1 else self.unassigned_because
        return nearest.id, None


def _distance_m(geometry: BaseGeometry, asset: Candidate) -> float:
    assert asset.reach is not None
    frame = LocalFrame.around(geometry)
    return frame.metres(geometry).distance(frame.metres(asset.reach))


def _between(assets: Sequence[Candidate]) -> str:
    names = sorted(asset.asset_id for asset in assets)
    return "Could be any of " + ", ".join(names[:5]) + (" and more" if len(names) > 5 else "")


def assign(
    look: Look,
    named: Candidate | None,
    nearby: Sequence[Candidate],
) -> Assignment:
    """`nearby` holds the assets whose reach is within the placement's error of the image."""
    error_m, footprint = look.error_m or 0, look.footprint
    if named:
        # The user outranks a guessed reach, and an outline that the image is nowhere near.
        fenced = (named.has_outline or named.sized) and named in nearby
        return Assignment((named,), None, (named,) if fenced else ())
    if look.method == "none":
        return Assignment(unassigned_because="It has no position")
    if not nearby:
        return Assignment(unassigned_because="No asset of the inventory is there")
    if len(nearby) == 1:
        return Assignment(tuple(nearby), None, tuple(nearby))
    if footprint is None or look.aim is None:
        return Assignment(unassigned_because=_between(nearby))
    if look.method != "georeferenced":
        centred = [each for each in nearby if _distance_m(look.aim, each) <= error_m]
        if len(centred) != 1:
            return Assignment(unassigned_because=_between(centred or nearby))
        return Assignment(tuple(centred), None, tuple(centred))

    # A mosaic is split between assets, but not where their estimated reaches overlap.
    shown = {each: each.reach & footprint for each in nearby if each.reach}
    contested = [
        each
        for each in shown
        if not each.has_outline
        and any(other != each and shown[other].intersects(shown[each]) for other in shown)
    ]
    assets = tuple(each for each in shown if each not in contested and not shown[each].is_empty)
    why = _between(contested or nearby) if contested or not assets else None
    return Assignment(assets, why, tuple(nearby))
