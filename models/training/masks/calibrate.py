"""Picks each class's threshold on the validation images."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....config.progress import Progress
from ...manifest import Manifest
from ...runtimes import Runtime
from ...scan import ArrayPixels, scan
from ..thresholds import pick_threshold
from . import labels
from .labels import Examples


def calibrate(runtime: Runtime, sets: Sequence[Examples], progress: Progress) -> Manifest:
    """The runtime's manifest, with the thresholds that best tell which images hold each class."""
    manifest = runtime.bundle.manifest
    outcomes: dict[str, list[tuple[float, bool, float]]] = defaultdict(list)
    progress.stage("Picking thresholds", sum(len(each.images) for each in sets))
    for example in (each.read(index) for each in sets for index in range(len(each.images))):
        for name, peak in _peaks(runtime, example.rgb).items():
            shown = bool((example.marks[name] >= labels.PRESENT).any())
            if shown or (example.marks[name] != labels.UNKNOWN).all():
                # A set that marks only its main defect may well show this one too.
                sure = np.take(labels.WEIGHTS, example.marks[name]).mean()
                outcomes[name].append((peak, shown, float(sure)))
        progress.advance(1)

    thresholds, scores = {}, {}
    for name, pairs in outcomes.items():
        peaks, shown, sure = np.array(pairs).T
        thresholds[name], precision, recall = pick_threshold(peaks, shown > 0, sure)
        scores |= {f"val/{name}/precision": precision, f"val/{name}/recall": recall}
    heads = {
        name: replace(
            head, thresholds={c: t for c, t in thresholds.items() if c in head.defect_classes}
        )
        for name, head in manifest.heads.items()
    }
    return replace(manifest, heads=heads, scores=scores)


def _peaks(runtime: Runtime, rgb: np.ndarray) -> dict[str, float]:
    peaks: dict[str, float] = defaultdict(float)
    for tile in scan(ArrayPixels(rgb), runtime):
        head = runtime.bundle.manifest.heads[tile.head]
        for name in head.defect_classes:
            index = head.classes.index(name)
            sureness = tile.sureness(index, *np.nonzero(tile.scores[index] >= head.outline))
            peaks[name] = max(peaks[name], float(sureness.max(initial=0)))
    return peaks
