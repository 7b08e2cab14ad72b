"""Picks the work that a budget pays for."""

from collections.abc import Iterable

from ..store.run_queries import Record


def within_budget(worklist: Iterable[Record], budget: float) -> list[Record]:
    """Down the ranks, each job that what is left still pays for."""
    chosen = []
    for row in worklist:
        if row["cost"] and row["cost"] <= budget:
            chosen.append(row)
            budget -= row["cost"]
    return chosen
