"""What to do about an asset, what it costs, and how urgent it is."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ...config.costs import Costs, Repair
from ...config.text import plural, unit_symbol
from ...config.thresholds.grading import GOOD_COVERAGE
from ...schemas.records import AssetRecord, Condition, ElementQuantities, Observation, Work
from ..inventory.materials import is_outside_concrete

# With no scale these share a state with stains, though they are lost concrete. The worst is last.
_LOST_CONCRETE = ("spalling", "exposed_rebar")


@dataclass
class _Job:
    """All of an asset's repairs with one action and unit."""

    size: float = 0
    price: float = 0
    worst_state: int = 0


def repair_of(defect: Observation, costs: Costs) -> tuple[Repair | None, float | None]:
    """Return a defect's repair, if one is due, and its quantity, if it was measured."""
    name = defect.best.defect_class
    counts = not defect.suspected and defect.review != "rejected"
    # The rates are for concrete, so not even a reviewer's state prices a pothole.
    priced = counts and not is_outside_concrete(name, defect.best.material)
    repair = costs.repair(name, defect.state) if priced else None
    sizes = {"m": defect.length_m, "m2": defect.area_m2, "each": 1}
    return repair, None if repair is None else sizes[repair.unit]


def plan_work(
    defects: Sequence[Observation], condition: Condition, costs: Costs
) -> tuple[Work, int]:
    """Return the work that an asset needs, and how many repairs have no size to price."""
    jobs: dict[tuple[str, str], _Job] = defaultdict(_Job)
    unpriced = 0
    for defect in defects:
        repair, size = repair_of(defect, costs)
        if repair:
            job = jobs[repair.action, repair.unit]
            job.size += size or 0
            job.price += (size or 0) * repair.rate
            job.worst_state = max(job.worst_state, defect.state or 0)
            unpriced += size is None
    if not jobs:
        return _work_without_repairs(defects, condition, costs), 0

    ranked = sorted(jobs, key=lambda key: (-jobs[key].worst_state, -jobs[key].price, key))
    listed = (
        f"{action}: {size:,.2f} {unit_symbol(unit)}"
        if (size := jobs[action, unit].size)
        else action
        for action, unit in ranked
    )
    cost = round(costs.mobilisation + sum(job.price for job in jobs.values()))
    work = Work(
        action=ranked[0][0],
        unit=ranked[0][1],
        quantity=jobs[ranked[0]].size or None,
        work="; ".join(listed),
        cost=cost if any(job.size for job in jobs.values()) else None,
        currency=costs.currency,
    )
    return work, unpriced


def _work_without_repairs(
    defects: Sequence[Observation], condition: Condition, costs: Costs
) -> Work:
    # What is in doubt is settled from the photos, at no cost.
    flagged = any(d.best.review_because and not (d.review or d.in_doubt) for d in defects)
    if flagged or (condition.possible_state or 1) > 1:
        action, cost = costs.inspection.action, costs.inspection.cost
    else:
        action, cost = "Review the photos" if condition.review_count else "Monitor", 0
    return Work(action=action, cost=cost, currency=costs.currency)


def priority(
    condition: Condition, elements: Sequence[ElementQuantities], asset: AssetRecord, costs: Costs
) -> float:
    """Return an asset's priority, by the formula in the cost table."""
    extent = sum(each.cs2 + 3 * each.cs3 for each in elements)
    score = _score(costs, condition.worst_state, condition.possible_state, extent)
    score += costs.priority.severe * bool(condition.severe_count)
    score += costs.priority.change * bool(condition.worsened_count)
    return round(score * _importance(asset, costs), 2)


def consequence(defect: Observation, asset: AssetRecord, costs: Costs) -> float:
    """Return how much hangs on whether a defect is real: the priority of an asset with only it."""
    weights, name = costs.priority, defect.best.defect_class
    possible_state = defect.possible_state or (2 if defect.suspected else None)
    score = _score(costs, defect.state, possible_state, defect.quantity or 0) + defect.best.score
    score += weights.severe * (defect.severity == "severe") + weights.change * defect.worsened
    if defect.state and defect.best.scale_error is None and name in _LOST_CONCRETE:
        # Ahead even of a stain that has grown. One point outweighs any model's score.
        score += weights.change + 1 + _LOST_CONCRETE.index(name)
    return round(score * _importance(asset, costs), 4)


def _score(costs: Costs, state: int | None, possible_state: int | None, extent: float) -> float:
    weights, points = costs.priority, (0, *costs.priority.state)
    sure, possible = points[state or 0], points[possible_state or 0]
    return sure + weights.doubt * max(possible - sure, 0) + weights.extent * math.log10(1 + extent)


def _importance(asset: AssetRecord, costs: Costs) -> float:
    traffic = costs.priority.traffic * math.log10(1 + (asset.traffic or 0) / 100)
    return 1 + traffic + costs.priority.detour * math.log10(1 + (asset.detour_km or 0))


def reason(
    condition: Condition,
    elements: Sequence[ElementQuantities],
    asset: AssetRecord,
    too_far_m: float | None,
    unpriced: int,
) -> str:
    """Say in one line why an asset ranks as it does, and what its record leaves out."""
    worst, possible = condition.worst_state or 0, condition.possible_state or 0
    count, coverage = condition.defect_count, condition.coverage
    at_worst = [each.element for each in elements if each.worst_state == worst]
    where = ", ".join(name.replace("_", " ") for name in at_worst if name != "unknown")
    clauses = {  # Each with whether it holds.
        plural(count, "defect") if count else "no defect found": True,
        f"the worst in CS{worst}" + (f" ({where})" if where else ""): worst,
        f"may be CS{possible}": possible > worst,
        plural(condition.severe_count, "severe crack"): condition.severe_count,
        f"{condition.worsened_count:,} grew or appeared": condition.worsened_count,
        f"{condition.not_seen_count:,} not seen again": condition.not_seen_count,
        f"{condition.suspected_count:,} suspected, to be checked": condition.suspected_count,
        f"{asset.traffic or 0:,.0f} vehicles a day": asset.traffic,
        f"a detour of {asset.detour_km or 0:g} km": asset.detour_km,
        "coverage unknown": coverage is None,
        f"only {coverage or 0:.0%} seen": coverage is not None and coverage < GOOD_COVERAGE,
        f"imaged too coarsely for fine cracks, so fly at {too_far_m or 0:g} m": too_far_m,
        f"the cost leaves out {plural(unpriced, 'repair')} of unknown size": unpriced,
    }
    line = "; ".join(clause for clause, holds in clauses.items() if holds)
    return line[0].upper() + line[1:]
