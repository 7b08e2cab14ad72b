"""Picks each class's threshold on the validation images."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..manifest import Manifest
from ..runtimes import Runtime
from ..scan import ArrayPixels, scan
from . import labels
from .recipe import Recipe

# A survey holds far more sound surface than a labelled set does, so precision counts for more.
_BETA = 0.5
_CANDIDATES = np.arange(0.5, 0.996, 0.005)


def calibrate(runtime: Runtime, recipe: Recipe, data: Path) -> Manifest:
    """The runtime's manifest, with the thresholds that best tell which images hold each class."""
    manifest = runtime.bundle.manifest
    peaks: dict[tuple[str, bool], list[float]] = defaultdict(list)
    for folder, labelled in recipe.sets.items():
        for path in labels.list_images(data / folder, "val", labelled):
            example = labels.read_example(path, labelled, manifest)
            for name, peak in _peaks(runtime, example.rgb).items():
                shown = bool((example.marks[name] >= labels.PRESENT).any())
                if shown or (example.marks[name] != labels.UNKNOWN).all():
                    peaks[name, shown].append(peak)

    thresholds, scores = {}, {}
    for name in manifest.defect_classes:
        found, invented = (
            (np.array(peaks[name, shown])[:, None] >= _CANDIDATES).sum(0) for shown in (True, False)
        )
        precision = found / np.maximum(found + invented, 1)
        recall = found / max(len(peaks[name, True]), 1)
        best = np.argmax(precision * recall / np.maximum(_BETA**2 * precision + recall, 1e-9))
        thresholds[name] = round(float(_CANDIDATES[best]), 3)
        scores[f"val/{name}/precision"] = round(float(precision[best]), 3)
        scores[f"val/{name}/recall"] = round(float(recall[best]), 3)
    heads = {
        name: replace(head, thresholds={c: thresholds[c] for c in head.classes if c in thresholds})
        for name, head in manifest.heads.items()
    }
    return replace(manifest, heads=heads, scores=scores)


def _peaks(runtime: Runtime, rgb: np.ndarray) -> dict[str, float]:
    peaks: dict[str, float] = defaultdict(float)
    for tile in scan(ArrayPixels(rgb), runtime):
        head = runtime.bundle.manifest.heads[tile.head]
        if head.role == "defects":
            for name, scores in zip(head.classes, tile.scores, strict=True):
                peaks[name] = max(peaks[name], float(scores.max()))
    return peaks
