"""Groups reviewed photos into places, and holds some places out to test on."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ...models.datasets.reviews import REJECTED_PREFIX
from ..geometry.polygons import linked_groups

HELD_OUT = 1 / 3
_DRAWS = 200


def places_of(shown: Sequence[tuple[int, int | None]]) -> dict[int, str]:
    """Name each photo's place, from pairs of a photo and a defect in it.

    Photos that show one defect are of one place, so that no defect is both learned and tested.
    """
    photos = sorted({photo for photo, _ in shown})
    index, by_defect = {photo: n for n, photo in enumerate(photos)}, defaultdict(list)
    for photo, defect in shown:
        if defect is not None:
            by_defect[defect].append(index[photo])
    pairs = [(first, other) for first, *others in by_defect.values() for other in others]
    groups = linked_groups(len(photos), np.reshape(pairs, (-1, 2)).T)
    return {photos[n]: f"place-{photos[group[0]]}" for group in groups for n in group}


def hold_out(labels: Mapping[str, Counter[str]], seed: int) -> set[str]:
    """Choose about a third of the places for testing, given each one's outlines by class.

    Of many random draws it prefers one with confirmed and rejected outlines on both sides, then
    the smaller, and then the one that comes nearest to a third of each class.
    """
    places, names = sorted(labels), sorted({name for each in labels.values() for name in each})
    if len(places) < 2:
        return set()
    counts = np.array([[labels[place][name] for name in names] for place in places])
    rejected = np.array([name.startswith(REJECTED_PREFIX) for name in names])
    totals = counts.sum(axis=0)

    def cost(chosen: np.ndarray) -> tuple[int, int, float]:
        held = counts[chosen].sum(axis=0)
        sides = (side[kind] for side in (held, totals - held) for kind in (rejected, ~rejected))
        empty = sum(not side.any() for side in sides)
        return empty, len(chosen), float(np.abs(held - HELD_OUT * totals).sum())

    rng, count = np.random.default_rng(seed), max(round(HELD_OUT * len(places)), 1)
    sizes = [count] * _DRAWS
    if count + 1 < len(places):  # One more may be needed, where no place has both kinds.
        sizes += [count + 1] * _DRAWS
    draws = (rng.choice(len(places), size, replace=False) for size in sizes)
    return {places[n] for n in min(draws, key=cost)}
