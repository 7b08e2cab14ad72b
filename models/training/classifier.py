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

from ...config.progress import Progress
from ..architectures.classification_heads import KnnHead, PatchHead
from ..architectures.network import Network, best_device
from ..bundles.bundle import Bundle
from ..bundles.manifest import Manifest
from ..datasets.dataset import Dataset, Sample
from .batches import in_batches, read_view
from .build_network import MAX_EXAMPLES, new_network, plan_classifier, unfreeze
from .checkpoint import keyed_file
from .recipe import Classifier
from .thresholds import pick_threshold
from .trainer import Schedule, TrainingTask, fit, reduced_precision

_MIN_EPOCH_STEPS = 20  # For a head alone: a small set still takes some hundreds of steps to learn.


@dataclass(frozen=True)
class Trained:
    """A trained classifier, ready to save as a bundle."""

    network: Network
    manifest: Manifest
    val_accuracy: float  # Balanced.


@dataclass(frozen=True)
class _Job:
    """One training run. Each of its two ways to train returns the logits of the `val` patches."""

    recipe: Classifier
    dataset: Dataset
    network: Network
    name: str  # Of the head.
    key: tuple[object, ...]  # All that the trunk's features depend on.
    work: Path
    progress: Progress

    def labels(self, split: str) -> Tensor:
        classes = self.network.specs[self.name].classes
        return torch.tensor([classes.index(sample.label) for sample in self.dataset.split(split)])

    def on_frozen_trunk(self) -> Tensor:
        head, count = cast(PatchHead, self.network.head(self.name)), self.recipe.view_count
        train, val = self.dataset.split("train"), self.dataset.split("val")
        self.progress.stage("Running the trunk", count * len(train) + len(val))
        val_features = self._features(head, val, 0)
        views = [self._features(head, train, view) for view in range(count)]

        def decide(features: Tensor) -> Tensor:
            return head.decide(features.to(best_device()).float()).flatten(1)

        def val_logits() -> Tensor:
            batches = (torch.tensor(val_features[n : n + 256]) for n in range(0, len(val), 256))
            return _logits(decide, batches)

        if isinstance(head, KnnHead):
            # It keeps the plain patches first, and as many augmented ones as there is room for.
            order = np.random.default_rng(self.recipe.seed).permutation(len(train))[:MAX_EXAMPLES]
            examples = torch.cat([torch.tensor(each[order]) for each in views])[:MAX_EXAMPLES]
            labels = self.labels("train")[order].repeat(count)[:MAX_EXAMPLES]
            one_hot = functional.one_hot(labels, len(self.network.specs[self.name].classes))
            head.classify.load_state_dict({"examples": examples.flatten(1), "labels": one_hot})
        else:
            self._fit(head, lambda index, draw: views[draw % count][index], decide, val_logits)
        return val_logits()

    @torch.no_grad()
    def _features(self, head: PatchHead, samples: Sequence[Sample], view: int) -> np.ndarray:
        """Return the pooled features of one view of each patch, mapped from a cache on disk."""
        augmented = (view, self.recipe.augment, self.recipe.seed) if view else 0
        pooling = type(head).summarise.__qualname__, type(head).pool.__qualname__
        file = keyed_file(self.work, self.key, samples[0], augmented, *pooling).with_suffix(".npy")
        if not file.exists():
            draft, cache, done = file.with_suffix(".part"), None, 0
            for windows in in_batches(samples, self.recipe, view):
                maps = self.network.features(windows.to(best_device()))[head.source]
                pooled = head.summarise(maps).clamp(-6e4, 6e4).cpu().numpy()  # Fits in float16.
                if cache is None:
                    shape = (len(samples), *pooled.shape[1:])
                    cache = np.lib.format.open_memmap(draft, "w+", np.float16, shape)
                cache[done : done + len(pooled)] = pooled
                done += len(pooled)
                self.progress.advance(len(pooled))
            draft.replace(file)
        return np.load(file, "r")

    def with_trunk(self) -> Tensor:
        recipe, network, train = self.recipe, self.network, self.dataset.split("train")
        network.to(memory_format=torch.channels_last)  # pyright: ignore[reportCallIssue]
        if not recipe.scratch:
            unfreeze(network.trunk, recipe.budget)

        def decide(windows: Tensor) -> Tensor:
            with reduced_precision(network, best_device()):
                (logits,) = network.logits(windows.to(best_device()), network.specs).values()
            return logits.float().flatten(1)

        def val_logits() -> Tensor:
            return _logits(decide, in_batches(self.dataset.split("val"), recipe))

        self._fit(network, lambda i, draw: read_view(train[i], recipe, draw, i), decide, val_logits)
        return val_logits()

    def _fit(
        self,
        model: nn.Module,
        read: Callable[[int, int], np.ndarray],
        decide: Callable[[Tensor], Tensor],
        val_logits: Callable[[], Tensor],
    ) -> None:
        recipe, labels, val_labels = self.recipe, self.labels("train"), self.labels("val")
        by_class = [np.flatnonzero(labels == each) for each in labels.unique()]
        weights = 1 / val_labels.bincount(minlength=len(by_class)).clamp(min=1)

        def make_batch(step: int) -> tuple[Tensor, Tensor]:
            """Draw each class equally often, however few its patches."""
            rng = np.random.default_rng([recipe.seed, step])
            classes = rng.integers(len(by_class), size=recipe.batch)
            chosen = [int(rng.choice(by_class[each])) for each in classes]
            inputs = [read(each, int(rng.integers(1, 2**31))) for each in chosen]
            return torch.from_numpy(np.stack(inputs)), labels[chosen]

        def losses(batch: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
            return {"loss": functional.cross_entropy(decide(batch[0]), batch[1].to(best_device()))}

        def val_loss() -> float:
            return functional.cross_entropy(val_logits(), val_labels, weights).item()

        epoch = max(math.ceil(len(labels) / recipe.batch), _MIN_EPOCH_STEPS if recipe.frozen else 1)
        fine_tuning = recipe.budget and not recipe.scratch
        rate = recipe.learning_rate or (1e-4 if fine_tuning else 1e-3)
        steps, frozen = recipe.epochs * epoch, [self.network.trunk] if fine_tuning else []
        schedule = Schedule(steps, rate, recipe.optimiser, epoch, recipe.patience, recipe.seed)
        task = TrainingTask(
            model, make_batch, losses, val_loss, frozen, slow_batches=not recipe.frozen
        )
        fit(task, schedule, keyed_file(self.work, self.key, recipe), self.progress)


@torch.no_grad()
def _logits(decide: Callable[[Tensor], Tensor], batches: Iterable[Tensor]) -> Tensor:
    return torch.cat([decide(batch).cpu() for batch in batches])


def train_classifier(
    recipe: Classifier, dataset: Dataset, base: Bundle, name: str, work: Path, progress: Progress
) -> Trained:
    """Train a head on the recipe's trunk, or else on `base`'s. `work` holds what a resume needs."""
    manifest, recipe = plan_classifier(recipe, dataset, base.manifest, name)
    torch.manual_seed(recipe.seed)
    network = new_network(manifest, recipe, base).to(best_device())
    key = (dataset.digest(), recipe.trunk or base.manifest.trunk_sha256, recipe.colour)
    job = _Job(recipe, dataset, network, name, key, work, progress)
    scores = (job.on_frozen_trunk() if recipe.frozen else job.with_trunk()).softmax(1).numpy()
    spec, truth = manifest.heads[name], job.labels("val").numpy()
    thresholds = {
        each: pick_threshold(scores[:, index], truth == index).score
        for index, each in enumerate(spec.classes)
        if recipe.thresholds and each in spec.defect_classes and (truth == index).any()
    }
    accuracy = float(np.mean([(scores[truth == c].argmax(1) == c).mean() for c in set(truth)]))
    trained = sum(each.numel() for each in network.trunk.parameters() if each.requires_grad)
    record = {
        "recipe": asdict(recipe),
        "dataset": str(dataset.folder.resolve()),
        "patches": dict(zip(spec.classes, job.labels("train").bincount().tolist(), strict=True)),
        "trained_trunk_parameters": trained,
    }
    network.specs = {name: replace(spec, thresholds=thresholds, training=record)}
    by_patch = recipe.colour == "enhanced" or not network.trunk.is_local()
    manifest = replace(manifest, heads=network.specs, by_patch=by_patch)
    return Trained(network.cpu(), manifest, accuracy)
