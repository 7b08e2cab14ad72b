"""Reads the profile and the cost table, and refuses a class that nothing finds."""

import difflib
from collections.abc import Iterable

from ...config.costs import load_costs
from ...config.errors import BadInputError
from ...config.grading import Profile, Rules, load_profile
from ...config.settings import Settings


def load_rules(settings: Settings) -> Rules:
    """Read and check the profile and the cost table that the settings name."""
    profile, costs = checked_profile(settings), load_costs(settings.costs)
    priced = (name for repair in costs.repairs for name in repair.classes)
    _check_classes(priced, f"The cost table {settings.costs}", settings)
    return Rules(profile, costs, settings)


def checked_profile(settings: Settings) -> Profile:
    """Read and check the profile that the settings name."""
    profile = load_profile(settings.profile)
    _check_classes(profile.classes, f"The profile {settings.profile}", settings)
    return profile


def _check_classes(names: Iterable[str], where: str, settings: Settings) -> None:
    """Refuse a name that is no standard class, and that none of this home's bundles finds."""
    if not (unknown := set(names) - (known := set(load_profile().classes))):
        return
    from ...models.bundles.registry import ModelRegistry

    registry = ModelRegistry(settings.home)
    for bundle in (registry.in_use(settings.bundle), *registry.bundles()):
        known.update(bundle.manifest.defect_classes)
    if name := min(unknown - known, default=None):
        near = difflib.get_close_matches(name.lower(), known, 1)
        advice = f"Did you mean '{near[0]}'?" if near else f"They are {', '.join(sorted(known))}"
        raise BadInputError(f"{where} names '{name}', which is not a defect class. {advice}")
