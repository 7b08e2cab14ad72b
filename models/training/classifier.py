"""Trains a head that classifies patches: on a frozen trunk, or with some or all of the trunk."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils import data

from ...config.progress import Progress
from ..architectures.classification_heads import KnnHead, PatchHead
from ..architectures.network import Network, best_device
from ..bundles.bundle import Bundle
from ..bundles.manifest import Manifest
from ..datasets.dataset import Dataset, Sample
from .build_network import MAX_EXAMPLES, design, new_network, unfreeze
from .checkpoint import keyed_file
from .features import in_batches, summaries, view
from .precision import reduced_precision
from .recipe import Classifier
from .thresholds import pick_threshold
from .trainer import Schedule, TrainingTask, fit

_MIN_EPOCH_STEPS = 20  # For a head alone: a small set still takes some hundreds of steps to learn.


@dataclass(frozen=True)
class Trained:
    network: Network
    manifest: Manifest
    val_accuracy: float  # Balanced.


class _Batches(data.Dataset[tuple[Tensor, Tensor]]):
    """Each class is drawn equally often, however few its patches."""

    def __init__(
        self, labels: Tensor, recipe: Classifier, read: Callable[[int, int], np.ndarray]
    ) -> None:
        self.labels, self.recipe, self.read = labels, recipe, read
        self.by_class = [np.flatnonzero(labels == each) for each in labels.unique()]

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        rng = np.random.default_rng([self.recipe.seed, index])
        classes = rng.integers(len(self.by_class), size=self.recipe.batch)
        chosen = [int(rng.choice(self.by_class[each])) for each in classes]
        inputs = [self.read(each, int(rng.integers(1, 2**31))) for each in chosen]
        return torch.from_numpy(np.stack(inputs)), self.labels[chosen]


class _Job:
    def __init__(
        self,
        recipe: Classifier,
        dataset: Dataset,
        base: Bundle,
        name: str,
        work: Path,
        progress: Progress,
    ) -> None:
        self.manifest, self.recipe = design(recipe, dataset, base.manifest, name)
        self.spec, self.work, self.progress = self.manifest.heads[name], work, progress
        self.train, self.val = dataset.split("train"), dataset.split("val")
        self.train_labels, self.val_labels = self._labels(self.train), self._labels(self.val)
        torch.manual_seed(recipe.seed)
        self.network = new_network(self.manifest, recipe, base).to(best_device())
        self.head = cast(PatchHead, self.network.head(name))
        self.inputs = (dataset.digest(), recipe.trunk or base.manifest.trunk_sha256, recipe.colour)

    def _labels(self, samples: Sequence[Sample]) -> Tensor:
        return torch.tensor([self.spec.classes.index(sample.label) for sample in samples])

    def on_frozen_trunk(self) -> Tensor:
        """Returns the logits of the validation patches."""
        recipe, count = self.recipe, self.recipe.views if self.recipe.augment else 1
        self.progress.stage("Running the trunk", count * len(self.train) + len(self.val))
        val = self._summaries(self.val, 0)
        views = [self._summaries(self.train, number) for number in range(count)]

        def decide(summary: Tensor) -> Tensor:
            return self.head.decide(summary.to(best_device()).float()).flatten(1)

        def val_batches() -> Iterable[Tensor]:
            return (torch.tensor(val[start : start + 256]) for start in range(0, len(val), 256))

        if isinstance(self.head, KnnHead):
            self._store_examples(views)
            return _logits(decide, val_batches())
        batches = _Batches(self.train_labels, recipe, lambda i, draw: views[draw % count][i])
        return self._fit(self.head, batches, decide, val_batches)

    def _summaries(self, samples: Sequence[Sample], number: int) -> np.ndarray:
        varied = number and (number, self.recipe.augment, self.recipe.seed)
        key = (self.inputs, samples[0], varied, type(self.head).summarise, type(self.head).pool)
        file = keyed_file(self.work, *(getattr(part, "__qualname__", part) for part in key))
        batches = in_batches(samples, self.recipe, number)
        return summaries(
            self.network, self.head, batches, len(samples), file.with_suffix(".npy"), self.progress
        )

    def _store_examples(self, views: list[np.ndarray]) -> None:
        """The plain patches first, and as many of the varied ones as there is room for."""
        order = np.random.default_rng(self.recipe.seed).permutation(len(self.train))[:MAX_EXAMPLES]
        examples = torch.cat([torch.tensor(each[order]) for each in views])[:MAX_EXAMPLES]
        labels = self.train_labels[order].repeat(len(views))[:MAX_EXAMPLES]
        one_hot = functional.one_hot(labels, len(self.spec.classes))
        self.head.classify.load_state_dict({"examples": examples.flatten(1), "labels": one_hot})

    def with_trunk(self) -> Tensor:
        recipe, network = self.recipe, self.network
        network.to(memory_format=torch.channels_last)  # pyright: ignore[reportCallIssue]
        if not recipe.scratch:
            unfreeze(network.trunk, recipe.budget)

        def decide(windows: Tensor) -> Tensor:
            with reduced_precision(network, best_device()):
                (logits,) = network.logits(windows.to(best_device()), network.specs).values()
            return logits.float().flatten(1)

        batches = _Batches(
            self.train_labels, recipe, lambda i, draw: view(self.train[i], recipe, draw, i)
        )
        return self._fit(network, batches, decide, lambda: in_batches(self.val, recipe))

    def _fit(
        self,
        model: nn.Module,
        batches: _Batches,
        decide: Callable[[Tensor], Tensor],
        val_batches: Callable[[], Iterable[Tensor]],
    ) -> Tensor:
        recipe = self.recipe
        weights = 1 / self.val_labels.bincount(minlength=len(self.spec.classes)).clamp(min=1)

        def losses(batch: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
            return {"loss": functional.cross_entropy(decide(batch[0]), batch[1].to(best_device()))}

        def validation_loss() -> float:
            return functional.cross_entropy(
                _logits(decide, val_batches()), self.val_labels, weights
            ).item()

        epoch = max(math.ceil(len(self.train) / recipe.batch), _MIN_EPOCH_STEPS * recipe.frozen)
        fine_tuning = recipe.budget and not recipe.scratch
        rate = recipe.learning_rate or (1e-4 if fine_tuning else 1e-3)
        plan = Schedule(
            recipe.epochs * epoch, rate, recipe.optimiser, epoch, recipe.patience, recipe.seed
        )
        statistics = [self.network.trunk] if fine_tuning else []
        lesson = TrainingTask(
            model, batches, losses, validation_loss, statistics, slow_batches=not recipe.frozen
        )
        fit(lesson, plan, keyed_file(self.work, self.inputs, recipe), self.progress)
        return _logits(decide, val_batches())


@torch.no_grad()
def _logits(decide: Callable[[Tensor], Tensor], batches: Iterable[Tensor]) -> Tensor:
    return torch.cat([decide(batch).cpu() for batch in batches])


def train_classifier(
    recipe: Classifier, dataset: Dataset, base: Bundle, name: str, work: Path, progress: Progress
) -> Trained:
    """`base` lends its trunk unless the recipe names one. Checkpoints and features go to `work`."""
    job = _Job(recipe, dataset, base, name, work, progress)
    scores = (job.on_frozen_trunk() if recipe.frozen else job.with_trunk()).softmax(1).numpy()
    spec, truth = job.spec, job.val_labels.numpy()
    thresholds = {
        each: pick_threshold(scores[:, index], truth == index)[0]
        for index, each in enumerate(spec.classes)
        if recipe.thresholds and each in spec.defect_classes and (truth == index).any()
    }
    accuracy = float(np.mean([(scores[truth == c].argmax(1) == c).mean() for c in set(truth)]))
    record = {
        "recipe": asdict(job.recipe),
        "dataset": str(dataset.folder.resolve()),
        "patches": dict(zip(spec.classes, job.train_labels.bincount().tolist(), strict=True)),
        "trained_trunk_parameters": sum(
            p.numel() for p in job.network.trunk.parameters() if p.requires_grad
        ),
    }
    spec = replace(spec, thresholds=thresholds, training=record)
    by_patch = recipe.colour == "enhanced" or not job.network.trunk.is_local()
    manifest = replace(job.manifest, heads={name: spec}, by_patch=by_patch)
    job.network.specs = manifest.heads
    return Trained(job.network.cpu(), manifest, accuracy)
