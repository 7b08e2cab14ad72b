"""Sets what training does not: each class's threshold, and the ranges for 8 bits."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.torch import save

from ....config.progress import Progress
from ...architectures.transformer import Transformer
from ...bundles.bundle import RANGES_FILE, Bundle
from ...bundles.manifest import PATCH_PX, LookSpec, Manifest
from ...inference.preprocessing import recolour
from ...inference.quantization import measure_ranges
from ...inference.runtime import Runtime
from ...inference.sliding_window import ArrayPixels, resize, scan
from ..thresholds import pick_threshold
from . import labels
from .crops import Crops
from .labels import Examples

_SAMPLE = 100


def calibrate(runtime: Runtime, sets: Sequence[Examples], progress: Progress) -> Manifest:
    """Return the manifest with the thresholds that best tell which images hold each class."""
    manifest = runtime.bundle.manifest
    outcomes: dict[str, list[tuple[float, bool, float]]] = defaultdict(list)
    progress.stage("Picking thresholds", sum(len(each.images) for each in sets))
    for example in (each.read(index) for each in sets for index in range(len(each.images))):
        for name, peak in _peaks(runtime, example.rgb).items():
            shown = bool((example.marks[name] >= labels.PRESENT).any())
            if shown or (example.marks[name] != labels.UNKNOWN).all():
                # A set that marks only its main defect may well show this one too.
                trust = np.take(labels.WEIGHTS, example.marks[name]).mean()
                outcomes[name].append((peak, shown, float(trust)))
        progress.advance(1)

    thresholds, scores = {}, {}
    for name, pairs in outcomes.items():
        peaks, shown, trust = np.array(pairs).T
        thresholds[name], precision, recall = pick_threshold(peaks, shown > 0, trust)
        scores |= {f"val/{name}/precision": precision, f"val/{name}/recall": recall}
    heads = {}
    for name, head in manifest.heads.items():
        own = {each: score for each, score in thresholds.items() if each in head.defect_classes}
        heads[name] = replace(head, thresholds=own)
    return replace(manifest, heads=heads, scores=scores)


def save_ranges(bundle: Bundle, sets: Sequence[Examples]) -> None:
    """Measure the trunk's ranges on an even sample of each set, and save them in its bundle."""
    side = PATCH_PX if bundle.manifest.by_patch else 256

    def squares() -> Iterator[np.ndarray]:
        for each in sets:
            for index in range(0, len(each.images), math.ceil(len(each.images) / _SAMPLE) or 1):
                corner = recolour(each.read(index).rgb, bundle.manifest.colour)[:side, :side]
                padded = np.pad(corner, ((0, side), (0, side), (0, 0)), "symmetric")
                yield padded[:side, :side].copy()

    network = bundle.network()
    ranges = measure_ranges(network.trunk, network.features, squares())
    (bundle.folder / RANGES_FILE).write_bytes(save(ranges))


def look_ranges(spec: LookSpec, sets: Sequence[Examples], cache: Path) -> bytes:
    """Measure the second look's ranges on training crops, and return them as their file."""
    crops = Crops(sets[0].manifest, sets, _SAMPLE, seed=0).batch(0)
    views = (resize(crop.rgb, spec.view_size) for crop in crops)
    transformer = Transformer(spec, cache)
    return save(measure_ranges(transformer.as_convolutions(), transformer, views))


def _peaks(runtime: Runtime, rgb: np.ndarray) -> dict[str, float]:
    peaks: dict[str, float] = defaultdict(float)
    for tile in scan(ArrayPixels(rgb), runtime):
        head = runtime.bundle.manifest.heads[tile.head]
        for name in head.defect_classes:
            index = head.classes.index(name)
            confidence = tile.sureness(index, *np.nonzero(tile.scores[index] >= head.outline))
            peaks[name] = max(peaks[name], float(confidence.max(initial=0)))
    return peaks
