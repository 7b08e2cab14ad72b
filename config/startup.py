"""Tuning for a process that is Soffit's own."""

import gc


def collect_seldom() -> None:
    """At Python's default, a third of the time of importing goes in looking for garbage."""
    gc.set_threshold(100_000, 5, 5)
