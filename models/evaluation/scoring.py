"""Runs a bundle's heads on the patches of a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...config.errors import BadInputError
from ...config.progress import Progress
from ..architectures.classification_heads import PatchHead
from ..architectures.network import best_device
from ..bundles.bundle import Bundle
from ..bundles.manifest import BACKGROUND, Manifest
from ..datasets.dataset import Sample
from ..inference.preprocessing import recolour
from ..inference.sliding_window import agreed
from ..training.batches import in_batches
from ..training.recipe import Classifier


@dataclass(frozen=True)
class Answers:
    """A bundle's scores and predicted class for each patch, beside its true class."""

    classes: tuple[str, ...]
    samples: list[Sample]
    scores: np.ndarray  # By sample and class.
    truth: np.ndarray  # Indices of classes.
    predicted: np.ndarray
    left_out: tuple[str, ...]  # Classes of the dataset that the heads do not know.

    @property
    def confidence(self) -> np.ndarray:
        """Return the score of each patch's predicted class."""
        return self.scores[np.arange(len(self.predicted)), self.predicted]


def _pick_heads(manifest: Manifest, labels: set[str], name: str | None) -> list[str]:
    if name and name not in manifest.heads:
        raise BadInputError(f"The bundle has no head '{name}', only {', '.join(manifest.heads)}")
    heads = {name: manifest.heads[name]} if name else manifest.heads
    shared = {n: labels & set(head.classes) - {BACKGROUND} for n, head in heads.items()}
    best = max(heads, key=lambda n: 0 if heads[n].role == "presence" else len(shared[n]))
    if not shared[best]:
        known = sorted({each for head in heads.values() for each in head.classes})
        raise BadInputError(
            f"The dataset's classes ({', '.join(sorted(labels))}) are not the bundle's "
            f"({', '.join(known)}): match them with `soffit dataset --rename`"
        )
    return [n for n, head in heads.items() if head.role == heads[best].role and shared[n]]


class Scorer:
    """Classifies patches with the named head, or with those that know the most of `labels`."""

    def __init__(self, bundle: Bundle, labels: set[str], head: str | None = None) -> None:
        self.manifest, self.heads = bundle.manifest, _pick_heads(bundle.manifest, labels, head)
        self._network = bundle.network().to(best_device()).requires_grad_(False)
        self._specs = [self.manifest.heads[name] for name in self.heads]
        self._finds_defects = self._specs[0].role in ("defects", "presence")
        # Masks may overlap, so a mask of a class that the dataset does not label is no error.
        names = [c for s in self._specs for c in s.classes if s.exclusive or c in labels]
        self.classes = tuple(dict.fromkeys([BACKGROUND, *names] if self._finds_defects else names))

    def answer(self, samples: Sequence[Sample], progress: Progress) -> Answers:
        """Classify those of the samples whose class the heads know."""
        known = [sample for sample in samples if sample.label in self.classes]
        progress.stage("Scoring", len(known))
        batches = []
        for windows in in_batches(known, Classifier(colour=self.manifest.colour)):
            batches.append(self._score(windows.to(best_device())))
            progress.advance(len(windows))
        scores, reported = np.concatenate(batches, axis=1)
        if self._finds_defects:  # As in a scan: a defect is reported from its threshold up.
            reported[:, 0] = 1e-6
            scores[:, 0] = np.where(scores[:, 0] > 0, scores[:, 0], 1 - scores[:, 1:].max(1))
        truth = np.array([self.classes.index(sample.label) for sample in known])
        left_out = tuple(sorted({sample.label for sample in samples} - set(self.classes)))
        return Answers(self.classes, known, scores, truth, reported.argmax(1), left_out)

    def _score(self, windows: Tensor) -> np.ndarray:
        """Return two planes by patch and class: the scores, and those that reach the threshold."""
        scores = np.zeros((2, len(windows), len(self.classes)), np.float32)
        present = self.manifest.role_classes("presence")
        presence = [name for name, spec in self.manifest.heads.items() if spec.role == "presence"]
        outputs = self._network(windows, dict.fromkeys([*self.heads, *presence[:1]]))
        for spec, maps in zip(self._specs, outputs, strict=False):
            whole = maps.mean((2, 3)) if spec.exclusive else maps.amax((2, 3))
            for name, score in zip(spec.classes, whole.T.cpu().numpy(), strict=True):
                if name in present and spec.heeds_presence:
                    around = outputs[-1][:, present.index(name)].flatten().cpu().numpy()
                    score = agreed(score, around).astype(np.float32)
                if name in self.classes:
                    passes = score >= (spec.threshold(name) if self._finds_defects else 0)
                    best = scores[..., self.classes.index(name)]
                    np.maximum(best, [score, score * passes], out=best)
        return scores

    def activation(self, sample: Sample, name: str) -> np.ndarray:
        """Map what speaks for a class, 0 to 1: a mask head's mask, or a patch head's Grad-CAM."""
        rgb = recolour(sample.read(), self.manifest.colour)
        windows = torch.from_numpy(np.stack([rgb])).to(best_device())
        head_name = next(h for h in self.heads if name in self.manifest.heads[h].classes)
        head = self._network.head(head_name)
        index = self.manifest.heads[head_name].classes.index(name)
        if not isinstance(head, PatchHead):
            return self._network(windows, [head_name])[0][0, index].cpu().numpy()
        maps = self._network.features(windows)[head.source].requires_grad_()
        logits = head.decide(head.summarise(maps)).flatten()
        (gradient,) = torch.autograd.grad(logits[index] - logits.mean(), maps)
        heat = (gradient.mean((2, 3), keepdim=True) * maps).sum(1)[0].detach().relu()
        return (heat / (heat.max() + 1e-9)).cpu().numpy()
