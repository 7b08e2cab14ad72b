"""Sums a set of defects into quantities by element, and a condition record."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...config.elements import UNKNOWN, kind_of
from ...config.grading import Profile
from ..merge.change_detection import Observation
from .coverage import Seen
from .element_totals import Total

Record = dict[str, Any]


def _known(values: Iterable[Any]) -> list[Any]:
    return [value for value in values if value is not None]


def _total(sizes: Sequence[float | None]) -> float | None:
    """None, not zero, when there are defects and none of them could be measured."""
    return sum(_known(sizes)) if _known(sizes) or not sizes else None


def _states(defects: Sequence[Observation]) -> Record:
    sure = [each for each in defects if not each.suspected]
    return {
        "defect_count": len(sure),
        "review_count": sum(
            bool((each.suspected or each.best.review_because) and not each.review)
            for each in defects
        ),
        "worst_state": max(_known(each.state for each in sure), default=None),
        "possible_state": max(_known(each.possible_state for each in sure), default=None),
    }


def by_element(
    defects: Sequence[Observation],
    totals: Mapping[str, Total],
    seen: Mapping[str, Seen | None],
    places: Mapping[int, int],
    materials: Mapping[str, str | None],
) -> list[Record]:
    """`places` gives images that are tied together one number. `materials` are the inventory's."""
    groups: dict[str, list[Observation]] = defaultdict(list, {name: [] for name in totals})
    for each in defects:
        groups[each.best.element or UNKNOWN].append(each)
    records = []
    for name, group in groups.items():
        total, kind = totals.get(name, Total()), kind_of(name)
        sure = [each.best for each in group if not each.in_doubt]
        # An element's number goes by the records, never by the look of one spot on it.
        made_of = {
            row.material for row in sure if row.material_basis not in ("appearance", "rebar")
        } or {materials.get(name)}
        paved = "asphalt" in {materials.get(name), *(row.material for row in sure)}
        by_material = kind.by_material.get(next(iter(made_of)) or "") if len(made_of) == 1 else None
        graded = [each for each in group if each.possible_state and not each.suspected]
        amounts = _pieces(graded, places) if kind.unit == "each" else _amounts(graded)
        record = _states(group) | _shares(amounts, total, seen.get(name), paved)
        unmeasured = 0 if kind.unit == "each" else sum(each.quantity is None for each in graded)
        number = total.number or (None if total.basis == "element XML" else by_material)
        record |= {"element": name, "unit": kind.unit, "number": number}
        record |= {"total_quantity": total.quantity, "total_basis": total.basis}
        records.append(record | {"unmeasured_count": unmeasured})
    return records


Amounts = Mapping[
    tuple[int, int], float
]  # By the state that is sure, and the one that is possible.


def _amounts(defects: Sequence[Observation]) -> Amounts:
    amounts = defaultdict(float)
    for each in defects:
        amounts[each.state or 1, each.possible_state or 1] += each.quantity or 0
    return amounts


def _pieces(defects: Sequence[Observation], places: Mapping[int, int]) -> Amounts:
    """A piece is an outline of the element layer, or else what overlapping photos show."""
    worst: dict[object, tuple[int, int]] = {}
    for each in defects:
        piece = each.best.member or -places[each.best.image]
        state, possible = worst.get(piece, (1, 1))
        worst[piece] = max(state, each.state or 1), max(possible, each.possible_state or 1)
    return Counter(worst.values())


def _shares(amounts: Amounts, total: Total, seen: Seen | None, paved: bool) -> Record:
    room, taken = total.quantity or float("inf"), {}
    for states in sorted(amounts, reverse=True):
        taken[states] = min(amounts[states], room)
        room -= taken[states]
    cs2, cs3 = (sum(n for (state, _), n in taken.items() if state == each) for each in (2, 3))
    unsettled = sum(n for (state, possible), n in taken.items() if state == 1 < possible)
    record: Record = {"cs2": cs2, "cs3": cs3, "unsettled": unsettled}
    record |= dict.fromkeys(("cs1", "unseen", "coverage", "coverage_estimated"))
    record |= dict.fromkeys(("health_index", "health_index_low"))
    if not (seen and total.quantity):
        return record
    looked = max(seen.quantity, cs2 + cs3 + unsettled)
    clear = max(looked - cs2 - cs3 - unsettled, 0)
    record |= {"unseen": max(total.quantity - looked, 0), "coverage": looked / total.quantity}
    record |= {"cs1": clear, "coverage_estimated": seen.estimated}
    if paved:  # Asphalt hides the deck.
        return record | {"cs1": 0, "unsettled": unsettled + clear}
    if seen.quantity and clear + cs2 + cs3:
        worst_case = sum(n * (possible - 1) / 3 for (_, possible), n in taken.items())
        record["health_index"] = 100 * (clear + 2 * cs2 / 3 + cs3 / 3) / (clear + cs2 + cs3)
        record["health_index_low"] = 100 * (1 - worst_case / looked)
    return record


def condition(
    defects: Sequence[Observation], missed: Sequence[str], elements: list[Record], profile: Profile
) -> Record:
    """`missed` holds the changes of the earlier defects that are not among these."""

    def weighted(column: str, records: list[Record]) -> float | None:
        if all(each[column] is None for each in records):
            return None
        weights = [profile.weights.get(each["element"], 1) for each in records]
        return sum(w * (r[column] or 0) for w, r in zip(weights, records, strict=True)) / sum(
            weights
        )

    sure = [each for each in defects if not each.suspected]
    cracks = [each for each in sure if each.best.defect_class == "crack"]
    patches = [each for each in sure if each.best.defect_class != "crack" and each.state]
    changes = Counter([*missed, *(each.change for each in sure)])
    scored = [each for each in elements if each["health_index"] is not None]
    distances = sorted(_known(each.best.fly_distance_m for each in cracks))
    return _states(defects) | {
        "crack_count": len(cracks),
        "severe_count": sum(each.severity == "severe" for each in cracks),
        "ungraded_count": sum(each.state is None and bool(each.possible_state) for each in sure),
        "suspected_count": len(defects) - len(sure),
        **{f"{name}_count": changes[name] for name in ("new", "grown", "gone")},
        "not_seen_count": changes["not_seen_again"],
        "worsened_count": sum(each.worsened for each in sure),
        "crack_length_m": _total([each.length_m for each in cracks]),
        "max_width_mm": max(_known(each.best.max_width_mm for each in cracks), default=None),
        "defect_area_m2": _total([each.area_m2 for each in patches]),
        "coverage": weighted("coverage", [each for each in elements if each["total_quantity"]]),
        "health_index": weighted("health_index", scored),
        "health_index_low": weighted("health_index_low", scored),
        "fly_distance_m": distances[len(distances) // 2] if distances else None,
    }
