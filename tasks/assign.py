"""Decides which assets an image and its findings belong to, without guessing."""

from collections.abc import Sequence
from dataclasses import dataclass

from shapely.geometry.base import BaseGeometry

from .ground import Frame
from .place import Placement


@dataclass(frozen=True)
class Candidate:
    id: int
    asset_id: str
    reach: BaseGeometry | None  # In degrees.
    has_outline: bool  # Otherwise `reach` is only an estimate around a point or a line.


@dataclass(frozen=True)
class Assignment:
    assets: tuple[Candidate, ...] = ()
    unassigned_because: str | None = None  # Of the image, or of a part of it.
    fences: tuple[Candidate, ...] = ()  # If any, a finding counts only within one of these.
    error_m: float = 0

    def of_finding(self, outline: BaseGeometry | None) -> tuple[int | None, str | None]:
        """The finding's asset, and why it does not count for it, if so."""
        if not self.assets:
            return None, self.unassigned_because
        if outline is None or not self.fences:
            return self.assets[0].id, None
        distances = {each: _distance_m(outline, each) for each in self.fences}
        nearest = min(distances, key=lambda each: distances[each])
        if distances[nearest] > self.error_m:
            return nearest.id if nearest in self.assets else None, "Outside the asset"
        within_m = 0 if distances[nearest] == 0 else self.error_m
        claimants = [each for each in self.fences if distances[each] <= within_m]
        if len(claimants) > 1 or nearest not in self.assets:
            return None, _between(claimants) if len(claimants) > 1 else self.unassigned_because
        return nearest.id, None


def _distance_m(geometry: BaseGeometry, asset: Candidate) -> float:
    assert asset.reach is not None
    frame = Frame.around(geometry)
    return frame.metres(geometry).distance(frame.metres(asset.reach))


def _between(assets: Sequence[Candidate]) -> str:
    names = sorted(asset.asset_id for asset in assets)
    return "Could be any of " + ", ".join(names[:5]) + (" and more" if len(names) > 5 else "")


def assign(
    placement: Placement,
    footprint: BaseGeometry | None,
    named: Candidate | None,
    nearby: Sequence[Candidate],
) -> Assignment:
    """`nearby` holds the assets whose reach is within the placement's error of the image."""
    error_m = placement.error_m or 0
    if named:
        # The user outranks an estimated reach, and an outline that the image is nowhere near.
        fenced = named.has_outline and named in nearby
        return Assignment((named,), None, (named,) if fenced else (), error_m)
    if placement.method == "none":
        return Assignment(unassigned_because="It has no position")
    if not nearby:
        return Assignment(unassigned_because="No asset of the inventory is there")
    if len(nearby) == 1:
        return Assignment(tuple(nearby), None, tuple(nearby), error_m)
    if footprint is None:
        return Assignment(unassigned_because=_between(nearby))
    if placement.method != "georeferenced":
        centred = [each for each in nearby if _distance_m(footprint.centroid, each) <= error_m]
        if len(centred) != 1:
            return Assignment(unassigned_because=_between(centred or nearby))
        return Assignment(tuple(centred), None, tuple(centred), error_m)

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
    return Assignment(assets, why, tuple(nearby), error_m)
