"""What to do about an asset, what it costs, and how urgent it is."""

import math
from collections import Counter
from collections.abc import Sequence

from ...config.costs import Costs, Repair
from ...config.text import plural
from ...schemas.bulk import Row
from ..inventory.materials import is_outside_concrete
from ..merge.change_detection import Observation
from ..publish.formatting import unit
from .condition import Record

# With no scale these share a state with stains, though they are lost concrete. The worst is last.
_LOST_CONCRETE = ("spalling", "exposed_rebar")


def repair_of(defect: Observation, costs: Costs) -> tuple[Repair | None, float | None]:
    """Return a defect's repair, if one is due, and its quantity, if it was measured."""
    name = defect.best.defect_class
    counts = not defect.suspected and defect.review != "rejected"
    # The rates are for concrete, so not even a reviewer's state prices a pothole.
    priced = counts and not is_outside_concrete(name, defect.best.material)
    repair = costs.repair(name, defect.state) if priced else None
    sizes = {"m": defect.length_m, "m2": defect.area_m2, "each": 1}
    return repair, None if repair is None else sizes[repair.unit]


def plan(
    defects: Sequence[Observation],
    record: Record,
    elements: Sequence[Record],
    asset: Row,
    costs: Costs,
    too_far_m: float | None,
) -> Record:
    work, unpriced = _work(defects, record, costs)
    priority, reasons = _priority(record, elements, asset, costs)
    if too_far_m:
        reasons.append(f"imaged too coarsely for fine cracks, so fly at {too_far_m:g} m")
    if unpriced:
        reasons.append(f"the cost leaves out {plural(unpriced, 'repair')} of unknown size")
    reason = "; ".join(reasons)
    return work | {"priority": priority, "reason": reason[0].upper() + reason[1:]}


def _work(defects: Sequence[Observation], record: Record, costs: Costs) -> tuple[Record, int]:
    sizes, prices, states, unpriced = {}, Counter[tuple[str, str]](), {}, 0
    for defect in defects:
        repair, size = repair_of(defect, costs)
        if repair:
            job = repair.action, repair.unit
            sizes[job], unpriced = sizes.get(job, 0) + (size or 0), unpriced + (size is None)
            prices[job] += (size or 0) * repair.rate  # pyright: ignore[reportArgumentType]
            states[job] = max(states.get(job, 0), defect.state or 0)
    work: Record = dict.fromkeys(("quantity", "unit", "work")) | {"currency": costs.currency}
    if not sizes:
        # What is in doubt is settled from the photos, at no cost.
        flagged = any(
            each.best.review_because and not (each.review or each.in_doubt) for each in defects
        )
        if flagged or (record["possible_state"] or 1) > 1:
            return work | {"action": costs.inspection.action, "cost": costs.inspection.cost}, 0
        action = "Review the photos" if record["review_count"] else "Monitor"
        return work | {"action": action, "cost": 0}, 0
    jobs = sorted(sizes, key=lambda job: (-states[job], -prices[job], job))
    work["work"] = "; ".join(
        f"{a}: {sizes[a, u]:,.2f} {unit(u)}" if sizes[a, u] else a for a, u in jobs
    )
    work |= {"action": jobs[0][0], "unit": jobs[0][1], "quantity": sizes[jobs[0]] or None}
    cost = round(costs.mobilisation + sum(prices.values())) if any(sizes.values()) else None
    return work | {"cost": cost}, unpriced


def _importance(asset: Row, costs: Costs) -> float:
    traffic = costs.priority.traffic * math.log10(1 + (asset.traffic or 0) / 100)
    return 1 + traffic + costs.priority.detour * math.log10(1 + (asset.detour_km or 0))


def consequence(defect: Observation, asset: Row, costs: Costs) -> float:
    """How much hangs on whether it is real: the priority of an asset with only this defect."""
    weights, points = costs.priority, (0, *costs.priority.state)
    sure, possible = (
        points[defect.state or 0],
        points[defect.possible_state or 2 * defect.suspected],
    )
    score = sure + weights.doubt * max(possible - sure, 0) + weights.change * defect.worsened
    score += weights.severe * (defect.severity == "severe")
    score += weights.extent * math.log10(1 + (defect.quantity or 0)) + defect.best.score
    unsized = defect.state and defect.best.scale_error is None
    if unsized and defect.best.defect_class in _LOST_CONCRETE:
        # Ahead even of a stain that has grown. One point outweighs any model's score.
        score += weights.change + 1 + _LOST_CONCRETE.index(defect.best.defect_class)
    return round(score * _importance(asset, costs), 4)


def _priority(
    record: Record,
    elements: Sequence[Record],
    asset: Row,
    costs: Costs,
) -> tuple[float, list[str]]:
    weights, points = costs.priority, (0, *costs.priority.state)
    worst, possible = record["worst_state"] or 0, record["possible_state"] or 0
    extent = sum(each["cs2"] + 3 * each["cs3"] for each in elements)
    score = points[worst] + weights.doubt * (points[max(possible, worst)] - points[worst])
    score += weights.extent * math.log10(1 + extent)
    score += weights.severe * bool(record["severe_count"])
    score += weights.change * bool(record["worsened_count"])

    count, coverage = record["defect_count"], record["coverage"]
    at_worst = [each["element"] for each in elements if worst and each["worst_state"] == worst]
    where = ", ".join(name.replace("_", " ") for name in at_worst if name != "unknown")
    reasons = {
        plural(count, "defect") if count else "no defect found": True,
        f"the worst in CS{worst}{f' ({where})' * bool(where)}": worst,
        f"may be CS{possible}": possible > worst,
        plural(record["severe_count"], "severe crack"): record["severe_count"],
        f"{record['worsened_count']:,} grew or appeared": record["worsened_count"],
        f"{record['not_seen_count']:,} not seen again": record["not_seen_count"],
        f"{record['suspected_count']:,} suspected, to be checked": record["suspected_count"],
        f"{asset.traffic or 0:,.0f} vehicles a day": asset.traffic,
        f"a detour of {asset.detour_km or 0:g} km": asset.detour_km,
        "coverage unknown": coverage is None,
        f"only {coverage or 0:.0%} seen": coverage is not None and coverage < 0.9,
    }
    return round(score * _importance(asset, costs), 2), [
        text for text, holds in reasons.items() if holds
    ]
