"""Picks the work that a budget pays for."""

from collections.abc import Iterable

from ..store.asset_queries import RankedPlan


def within_budget(worklist: Iterable[RankedPlan], budget: float) -> list[RankedPlan]:
    """Go down the ranks, and take each job that what is left of the budget pays for."""
    chosen = []
    for plan in worklist:
        if plan.cost and plan.cost <= budget:
            chosen.append(plan)
            budget -= plan.cost
    return chosen
