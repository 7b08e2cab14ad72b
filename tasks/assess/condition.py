"""Sums a set of defects into quantities by element, and into an asset's condition."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from ...config.elements import UNKNOWN, kind_of
from ...config.grading import Profile
from ...schemas.records import (
    Condition,
    ElementQuantities,
    Observation,
    StateCounts,
    StateQuantities,
)
from .coverage import Seen
from .element_totals import Total

T = TypeVar("T")
Amounts = Mapping[tuple[int, int], float]  # By the state that is sure and the one that is possible.


def quantities_by_element(
    defects: Sequence[Observation],
    totals: Mapping[str, Total],
    seen: Mapping[str, Seen | None],
    places: Mapping[int, int],
    materials: Mapping[str, str | None],
) -> list[ElementQuantities]:
    """Return the quantities of each element that has a total or a defect.

    `places` gives images that are tied together one number. `materials` are those on record.
    """
    groups: dict[str, list[Observation]] = defaultdict(list, {name: [] for name in totals})
    for each in defects:
        groups[each.best.element or UNKNOWN].append(each)
    records = []
    for name, group in groups.items():
        total, unit = totals.get(name, Total()), kind_of(name).unit
        graded = [each for each in group if each.possible_state and not each.suspected]
        amounts = _pieces(graded, places) if unit == "each" else _amounts(graded)
        made_of = {
            materials.get(name),
            *(each.best.material for each in group if not each.in_doubt),
        }
        records.append(
            ElementQuantities(
                **vars(_state_counts(group)),
                **vars(_by_state(amounts, total, seen.get(name), paved="asphalt" in made_of)),
                element=name,
                unit=unit,
                number=_element_number(name, total, group, materials.get(name)),
                total_quantity=total.quantity,
                total_basis=total.basis,
                unmeasured_count=0 if unit == "each" else sum(d.quantity is None for d in graded),
            )
        )
    return records


def condition_of(
    defects: Sequence[Observation],
    missed: Sequence[str],
    uncounted: int,
    elements: Sequence[ElementQuantities],
    profile: Profile,
) -> Condition:
    """Return an asset's condition. `missed` holds the changes of its other, earlier defects."""

    def weighted_mean(values: Mapping[str, float | None]) -> float | None:
        if not _known(values.values()):
            return None
        weights = {element: profile.weights.get(element, 1) for element in values}
        return sum(weights[e] * (value or 0) for e, value in values.items()) / sum(weights.values())

    sure = [each for each in defects if not each.suspected]
    cracks = [each for each in sure if each.best.defect_class == "crack"]
    patches = [each for each in sure if each.best.defect_class != "crack" and each.state]
    changes = Counter([*missed, *(each.change for each in sure)])
    scored = [each for each in elements if each.health_index is not None]
    distances_m = sorted(_known(each.best.fly_distance_m for each in cracks))
    return Condition(
        **vars(_state_counts(defects)),
        crack_count=len(cracks),
        severe_count=sum(each.severity == "severe" for each in cracks),
        ungraded_count=sum(each.state is None and bool(each.possible_state) for each in sure),
        suspected_count=len(defects) - len(sure),
        uncounted_count=uncounted,
        new_count=changes["new"],
        grown_count=changes["grown"],
        gone_count=changes["gone"],
        not_seen_count=changes["not_seen_again"],
        worsened_count=sum(each.worsened for each in sure),
        crack_length_m=_total([each.length_m for each in cracks]),
        max_width_mm=max(_known(each.best.max_width_mm for each in cracks), default=None),
        defect_area_m2=_total([each.area_m2 for each in patches]),
        coverage=weighted_mean({e.element: e.coverage for e in elements if e.total_quantity}),
        health_index=weighted_mean({each.element: each.health_index for each in scored}),
        health_index_low=weighted_mean({each.element: each.health_index_low for each in scored}),
        fly_distance_m=distances_m[len(distances_m) // 2] if distances_m else None,
    )


def _known(values: Iterable[T | None]) -> list[T]:
    return [value for value in values if value is not None]


def _total(sizes: Sequence[float | None]) -> float | None:
    """Add up sizes. The total is None, not zero, if there are defects and none was measured."""
    return sum(_known(sizes)) if _known(sizes) or not sizes else None


def _state_counts(defects: Sequence[Observation]) -> StateCounts:
    sure = [each for each in defects if not each.suspected]
    flagged = [each for each in defects if each.suspected or each.best.review_because]
    return StateCounts(
        defect_count=len(sure),
        review_count=sum(not each.review for each in flagged),
        worst_state=max(_known(each.state for each in sure), default=None),
        possible_state=max(_known(each.possible_state for each in sure), default=None),
    )


def _element_number(
    name: str, total: Total, defects: Sequence[Observation], on_record: str | None
) -> int | None:
    """Return an element's AASHTO number. It goes by the records, never by the look of one spot."""
    if total.number or total.basis == "element XML":
        return total.number
    sure = [each.best for each in defects if not each.in_doubt]
    recorded = {f.material for f in sure if f.material_basis not in ("appearance", "rebar")}
    material, *others = recorded or {on_record}
    return None if others else kind_of(name).by_material.get(material or "")


def _amounts(defects: Sequence[Observation]) -> Amounts:
    amounts = defaultdict(float)
    for each in defects:
        amounts[each.state or 1, each.possible_state or 1] += each.quantity or 0
    return amounts


def _pieces(defects: Sequence[Observation], places: Mapping[int, int]) -> Amounts:
    """Count pieces: each is an outline of the element layer, or what overlapping photos show."""
    worst: dict[tuple[str, int], tuple[int, int]] = {}
    for each in defects:
        member = each.best.member
        piece = ("outline", member) if member else ("place", places[each.best.image])
        state, possible = worst.get(piece, (1, 1))
        worst[piece] = max(state, each.state or 1), max(possible, each.possible_state or 1)
    return Counter(worst.values())


def _by_state(amounts: Amounts, total: Total, seen: Seen | None, paved: bool) -> StateQuantities:
    """Share an element out among the states, the worst first, and work out its health index."""
    room = total.quantity or math.inf
    taken: dict[tuple[int, int], float] = {}
    for states in sorted(amounts, reverse=True):
        taken[states] = min(amounts[states], room)
        room -= taken[states]
    cs2 = sum(amount for (state, _), amount in taken.items() if state == 2)
    cs3 = sum(amount for (state, _), amount in taken.items() if state == 3)
    unsettled = sum(amount for (state, possible), amount in taken.items() if state == 1 < possible)
    if not (seen and total.quantity):
        return StateQuantities(cs2=cs2, cs3=cs3, unsettled=unsettled)

    looked = max(seen.quantity, cs2 + cs3 + unsettled)
    cs1 = max(looked - cs2 - cs3 - unsettled, 0)
    health = health_low = None
    if paved:  # Asphalt hides the deck.
        cs1, unsettled = 0, unsettled + cs1
    elif seen.quantity and cs1 + cs2 + cs3:
        health = 100 * (cs1 + 2 * cs2 / 3 + cs3 / 3) / (cs1 + cs2 + cs3)
        worst_case = sum(amount * (possible - 1) / 3 for (_, possible), amount in taken.items())
        health_low = 100 * (1 - worst_case / looked)
    return StateQuantities(
        cs1=cs1,
        cs2=cs2,
        cs3=cs3,
        unsettled=unsettled,
        unseen=max(total.quantity - looked, 0),
        coverage=looked / total.quantity,
        coverage_estimated=seen.estimated,
        health_index=health,
        health_index_low=health_low,
    )
