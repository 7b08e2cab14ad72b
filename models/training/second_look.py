"""Fits the second look's head to mined proposals, calibrates it, and teaches it from reviews."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ...config.errors import BadInputError
from ...config.progress import Progress
from ..bundles.manifest import LookSpec, Manifest
from ..inference.second_look import LookHead, LookInputs, likeness, of_defect, terms
from ..inference.tiling import Box
from .checkpoint import keyed_file
from .segmentation.labels import NO_SEVERITY
from .trainer import Schedule, TrainingTask, fit

_SCHEDULE = Schedule(steps=700, learning_rate=0.002, check_steps=700)
_BATCH, _HIDDEN = 256, 192
_LEAST_EXAMPLES = 10  # Of real and of false proposals, for the look to judge a class at all.
_OTHER_CLASSES = 0.2  # The weight of what a place teaches of classes that were not proposed there.
# The log-odds that a review asks for, at least. Rejections go further than the threshold, since
# the next photo of the same thing is never quite the same.
_CONFIRMED, _REJECTED = 3.0, -6.0
_SLACK = 0.1  # How far reviews that contradict each other are averaged, and not obeyed.


@dataclass(frozen=True)
class Mined:
    """A place in a labelled picture: its features, and what the scan and the labels say of it."""

    features: np.ndarray
    evidence: LookInputs | None  # None where the scan proposed nothing.
    truth: dict[str, tuple[bool, float]]  # By class: whether it is there, and how sure that is.
    severity: int
    source: tuple[int, int] | None  # The indices of its set and its image.
    box: Box  # In that image.

    def proposes(self, name: str) -> bool:
        """Tell whether the scan proposed this class here."""
        return self.evidence is not None and self.evidence.defect_class == name


@dataclass(frozen=True)
class Review:
    """One view of what a reviewer confirmed or rejected."""

    features: np.ndarray
    evidence: LookInputs
    real: bool


def fit_look(
    manifest: Manifest, mined: Sequence[Mined], work: Path, progress: Progress
) -> tuple[LookHead, LookSpec]:
    """Return the head, with no calibration or materials yet, and the spec of what it can tell."""
    assert manifest.second_look
    spec = replace(
        manifest.second_look,
        classes=tuple(name for name in manifest.defect_classes if _is_enough(mined, name)),
        severities=manifest.role_classes("severity"),
    )
    if not spec.classes:
        raise BadInputError("The scan proposed too few real and false findings for a second look")
    features = of_defect(np.array([each.features for each in mined]))
    mean, spread = features.mean(0), features.std(0) + 1e-6
    inputs = torch.from_numpy((features - mean) / spread)
    sizes = [len(spec.classes), len(spec.severities)]
    torch.manual_seed(_SCHEDULE.seed)
    hidden, out = nn.Linear(len(mean), _HIDDEN), nn.Linear(_HIDDEN, sum(sizes))
    model = nn.Sequential(nn.Dropout(0.3), hidden, nn.ReLU(), nn.Dropout(0.3), out)
    truth = torch.tensor([[m.truth.get(name, (0, 0)) for name in spec.classes] for m in mined])
    own = torch.tensor([[m.proposes(name) for name in spec.classes] for m in mined])
    real, weights = truth[..., 0].float(), truth[..., 1] * torch.where(own, 1, _OTHER_CLASSES)
    grades = torch.tensor([m.severity if m.proposes("crack") else NO_SEVERITY for m in mined])

    def draw_rows(step: int) -> Tensor:
        rng = np.random.default_rng([_SCHEDULE.seed, step])
        return torch.from_numpy(rng.integers(len(mined), size=_BATCH))

    def losses(rows: Tensor) -> dict[str, Tensor]:
        classes, severities = model(inputs[rows]).split(sizes, 1)
        sums = {
            "classes": nn.BCEWithLogitsLoss(weights[rows], reduction="sum")(classes, real[rows])
        }
        if spec.severities:
            graded = nn.CrossEntropyLoss(ignore_index=NO_SEVERITY, reduction="sum")
            sums["severity"] = 0.3 * graded(severities, grades[rows])
        return {name: each / len(rows) for name, each in sums.items()}

    task = TrainingTask(model, draw_rows, losses, slow_batches=False)
    file = keyed_file(work, spec, _SCHEDULE, mean.tobytes())
    fit(task, _SCHEDULE, file, progress, "Training the second look")
    head = LookHead(
        mean,
        spread,
        hidden=hidden.weight.detach().numpy().T,
        hidden_bias=hidden.bias.detach().numpy(),
        out=out.weight.detach().numpy().T,
        out_bias=out.bias.detach().numpy(),
        calibration=np.tile([1.0, 0, 0, 0, 0], (len(spec.classes), 1)),  # The look alone.
        reviewed=np.empty((0, len(mean))),
        corrections=np.empty((0, len(spec.classes))),
        materials=np.empty((mined[0].features.shape[1] + 1, 0)),
    )
    return head, spec


def _is_enough(mined: Sequence[Mined], name: str) -> bool:
    real = [each.truth[name][0] for each in mined if each.proposes(name)]
    return min(sum(real), len(real) - sum(real)) >= _LEAST_EXAMPLES


def calibrated(head: LookHead, spec: LookSpec, val: Sequence[Mined]) -> LookHead:
    """Return the head with scores that match how often proposals in `val` are real.

    All areas share their slopes, since a rare class has too few examples for its own.
    """
    from sklearn.linear_model import LogisticRegression

    calibration = head.calibration.copy()
    for names in (["crack"], [name for name in spec.classes if name != "crack"]):
        indices = [spec.classes.index(name) for name in names if name in spec.classes]
        rows, real, weights = [], [], []
        for index in indices:
            for each in (each for each in val if each.proposes(spec.classes[index])):
                assert each.evidence
                look = head.logits(each.features[None])[0, index]
                rows.append([*terms(look, each.evidence)[:-1], *np.equal(indices, index)])
                real.append(each.truth[spec.classes[index]][0])
                weights.append(each.truth[spec.classes[index]][1])
        if len(set(real)) == 2:
            fitted = LogisticRegression(max_iter=1000).fit(rows, real, weights)
            slopes, constants = np.split(fitted.coef_[0], [calibration.shape[1] - 1])
            calibration[indices, :-1] = slopes
            calibration[indices, -1] = constants + fitted.intercept_
    return replace(head, calibration=calibration)


def with_reviews(head: LookHead, spec: LookSpec, reviews: Sequence[Review]) -> LookHead:
    """Return the head with these reviews in place of any that it had.

    A review moves the score of what looks like it, and of nothing else, so a few cannot undo what
    the head knows. This is kernel ridge regression on how far each score is from its verdict.
    """
    directions = head.direction(np.array([each.features for each in reviews]))
    plain = replace(head, reviewed=head.reviewed[:0], corrections=head.corrections[:0])
    corrections = np.zeros((len(reviews), len(spec.classes)))
    for index, name in enumerate(spec.classes):
        own = [n for n, each in enumerate(reviews) if each.evidence.defect_class == name]
        now = np.array(
            [plain.log_odds(reviews[n].features[None], index, reviews[n].evidence) for n in own]
        )
        real = [reviews[n].real for n in own]
        wanted = np.where(real, np.maximum(now, _CONFIRMED), np.minimum(now, _REJECTED))
        alike = likeness(directions[own], directions[own]) + _SLACK * np.eye(len(own))
        corrections[own, index] = np.linalg.solve(alike, wanted - now)
    return replace(head, reviewed=directions, corrections=corrections)
