"""Divides source photos between train, val and test."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from .labelled import SPLITS

SHARES = {"train": 0.7, "val": 0.15, "test": 0.15}


def divide(
    classes: Mapping[str, Counter[str]], given: Mapping[str, set[str]], seed: int
) -> dict[str, str]:
    """Choose each group's split, from its patches by class and any splits that its set gave it.

    A group that was given several goes to the latest, so that nothing tested on is trained on.
    Where a set has `train` but lacks another split, that is drawn from `train`.
    """
    chosen = {group: max(given[group], key=SPLITS.index) for group in classes if given.get(group)}
    lacking = [split for split in SPLITS[1:] if split not in chosen.values()]
    free = sorted(g for g in classes if g not in chosen or (lacking and chosen[g] == "train"))
    open_splits = ["train", *lacking]
    totals = sum((classes[group] for group in free), Counter[str]())
    photos = Counter(name for group in free for name in classes[group])
    np.random.default_rng(seed).shuffle(free)

    held = {split: Counter[str]() for split in open_splits}
    # The rarest classes go first, while there is still a choice of where to put them.
    for group in sorted(free, key=lambda group: min(photos[name] for name in classes[group])):
        name = min(sorted(classes[group]), key=lambda name: photos[name])
        fill = {s: held[s][name] / totals[name] / SHARES[s] for s in open_splits}
        chosen[group] = min(fill, key=lambda split: fill[split])
        held[chosen[group]] += classes[group]
    return chosen
