"""Trains and scores a grid of classifiers."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ...config.errors import BadInputError
from ...config.progress import Progress
from ..bundles.bundle import Bundle, save_bundle
from ..datasets.dataset import Dataset, Sample
from ..inference.devices import core_count
from ..inference.runtime import Runtime, open_runtime
from ..inference.tiling import plan_windows
from ..training.classifier import train_classifier
from ..training.recipe import Classifier
from .metrics import measure
from .scoring import Scorer

_PHOTO = (4000, 3000)


@dataclass(frozen=True)
class Result:
    """One row of the comparison. Accuracies are balanced."""

    bundle: str
    trunk: str
    head: str
    colour: str
    budget: str
    accuracy_at_home: float | None = None
    accuracy_elsewhere: float | None = None
    seconds_per_12_mp: float | None = None
    note: str | None = None


@dataclass(frozen=True)
class Comparison:
    """The datasets, the base bundle and the output folder that every cell of a grid shares."""

    home: Dataset
    split: str
    elsewhere: Sequence[Sample]
    base: Bundle
    out: Path
    device: str

    def run(
        self, recipe: Classifier, grid: Mapping[str, Sequence[Any]], progress: Progress
    ) -> Iterator[Result]:
        """Yield a result for each combination of the values in `grid`, which override `recipe`."""
        for number, values in enumerate(product(*grid.values()), 1):
            changes = dict(zip(grid, values, strict=True))
            cell = vars(recipe) | changes
            budget = "scratch" if cell["scratch"] else f"{cell['budget']:,}"
            trunk = cell["trunk"] or self.base.manifest.name
            result = Result(f"model-{number}", trunk, cell["head"], cell["colour"], budget)
            try:
                yield self._score(replace(recipe, **changes), result, progress)
            except (BadInputError, ValueError) as error:  # One such cell must not cost the rest.
                yield replace(result, bundle="-", note=str(error))

    def _score(self, recipe: Classifier, result: Result, progress: Progress) -> Result:
        work = self.out / "training"
        trained = train_classifier(recipe, self.home, self.base, result.bundle, work, progress)
        bundle = save_bundle(self.out / result.bundle, trained.network, trained.manifest)

        def accuracy(samples: Sequence[Sample]) -> float:
            scorer = Scorer(bundle, {sample.label for sample in samples})
            return round(measure(scorer.answer(samples, progress)).balanced_accuracy, 3)

        home = accuracy(self.home.split(self.split))
        elsewhere = accuracy(self.elsewhere) if self.elsewhere else None
        progress.stage("Timing")
        runtime = open_runtime(bundle, self.device, work)
        seconds = seconds_per_photo(runtime, self.home.split("train")[0])
        return replace(
            result, accuracy_at_home=home, accuracy_elsewhere=elsewhere, seconds_per_12_mp=seconds
        )


def seconds_per_photo(runtime: Runtime, texture: Sample) -> float:
    """Estimate the network's time on 12 MP at full resolution, from a few windows."""
    manifest, windows = runtime.bundle.manifest, plan_windows(*_PHOTO)
    box = windows[0].box
    height, width = (128, 256) if manifest.by_patch else (box.height, box.width)
    pixels = np.ascontiguousarray(np.tile(texture.read(), (4, 4, 1))[:height, :width])
    times = []
    while len(times) < 2 or (sum(times) < 2 and len(times) < 6):  # The first one warms up.
        start = time.perf_counter()
        list(runtime.map(enumerate([pixels] * core_count()), list(manifest.heads)))
        times.append(time.perf_counter() - start)
    share = core_count() * height * width / (len(windows) * box.height * box.width)
    return float(f"{min(times) / share:.2g}")
