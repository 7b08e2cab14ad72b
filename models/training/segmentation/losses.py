"""Losses that use exactly as much as each label says."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...bundles.manifest import HeadSpec
from . import labels
from .labels import Example

# By mark: UNKNOWN, ABSENT, LIKELY_ABSENT, PRESENT, LIKELY_PRESENT, SOMEWHERE.
_TARGETS = torch.tensor([0.0, 0.0, 0.0, 1.0, 1.0, 0.0])
_WEIGHTS = torch.tensor(labels.WEIGHTS)


def head_loss(spec: HeadSpec, logits: Tensor, crops: list[Example]) -> Tensor:
    """Return one head's loss on a batch of crops, by the head's role."""
    by_role = {
        "defects": _defects,
        "presence": _presence,
        "elements": _surface,
        "materials": _surface,
        "severity": _severity,
    }
    return by_role[spec.role](spec, logits.contiguous(), crops)


def _cells(planes: list[np.ndarray], stride_px: int, device: torch.device) -> Tensor:
    """Return the label at the middle of each cell."""
    middle = slice(stride_px // 2, None, stride_px)
    return torch.from_numpy(np.stack([plane[middle, middle] for plane in planes])).long().to(device)


def _planes(spec: HeadSpec, crops: list[Example]) -> list[np.ndarray]:
    return [crop.marks[name] for crop in crops for name in spec.classes]


def marks_of(spec: HeadSpec, logits: Tensor, crops: list[Example]) -> Tensor:
    """Return the mark of each of a defect head's logits."""
    return _cells(_planes(spec, crops), spec.stride_px, logits.device).view(logits.shape)


def _dice(predicted: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Return the mean Dice loss, to which a class adds nothing unless the batch shows it."""
    found, truth, axes = predicted * weight, target * weight, (0, 2, 3)
    overlap = (2 * (found * target).sum(axes) + 1) / ((found + truth).sum(axes) + 1)
    return ((1 - overlap) * (truth.sum(axes) > 0)).mean()


def _defects(spec: HeadSpec, logits: Tensor, crops: list[Example]) -> Tensor:
    marks = marks_of(spec, logits, crops)
    target, weight = _TARGETS.to(logits.device)[marks], _WEIGHTS.to(logits.device)[marks]
    if spec.kind == "line":  # A line's place within so small a cell matters.
        present = torch.from_numpy(np.stack(_planes(spec, crops)) == labels.PRESENT)
        cover = functional.avg_pool2d(present.float().to(logits.device), spec.stride_px)
        target = (1.5 * cover.view(logits.shape)).clamp(max=1)

    # Where a defect is only known to be somewhere, the strongest cells there stand for it.
    for crop, index in (marks == labels.SOMEWHERE).flatten(2).any(2).nonzero().tolist():
        inside = marks[crop, index] == labels.SOMEWHERE
        cells = int(inside.sum())
        count = cells**0.5 * 1.2 if spec.classes[index] == "crack" else cells * 0.08
        scores = logits[crop, index].detach().masked_fill(~inside, -torch.inf).flatten()
        strongest = scores.topk(min(cells, max(1, int(count)))).indices
        target[crop, index].view(-1)[strongest] = 1.0
        weight[crop, index].view(-1)[strongest] = 1.0
        if spec.classes[index] == "crack":  # Most of a box around a line is sound.
            weight[crop, index][inside & (target[crop, index] == 0)] = 0.15

    errors = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    entropy = (errors * weight * (1 + target)).mean()
    # A few confident cells in a sound crop vanish in a mean, yet each is an invented defect.
    # Not so for lines that are only likely absent: weathered concrete is full of unlabelled cracks.
    sound = marks <= (labels.ABSENT if spec.kind == "line" else labels.LIKELY_ABSENT)
    worst = (errors * weight * sound).flatten(2).topk(24).values.mean()
    dice = _dice(logits.sigmoid(), target, weight)
    return (4 * entropy + dice + 0.15 * worst) * len(spec.classes) ** 0.35


def _surface(spec: HeadSpec, logits: Tensor, crops: list[Example]) -> Tensor:
    marks = _cells([crop.surface[spec.role] for crop in crops], spec.stride_px, logits.device)
    log_p = logits.log_softmax(1)
    named, unnamed = marks < labels.STRUCTURE, marks == labels.STRUCTURE
    exact = -log_p.gather(1, (marks * named)[:, None])[:, 0]
    vague = -log_p[:, 1:].logsumexp(1)
    if spec.role == "elements":  # Nothing in a close-up says which: the head should not either.
        vague = vague - 0.1 * log_p[:, 1:].mean(1)
    # Bearings are small and timber is rare: without this they would count for nothing.
    target = functional.one_hot(marks * named, len(spec.classes)).movedim(3, 1)
    dice = _dice(log_p.exp(), target, named[:, None])
    return (2.5 * exact * named + 0.5 * vague * unnamed).mean() + 0.4 * dice


def _presence(spec: HeadSpec, logits: Tensor, crops: list[Example]) -> Tensor:
    marks = _cells(_planes(spec, crops), 4, logits.device).flatten(1)
    shown = (marks >= labels.PRESENT).sum(1)
    sound = _WEIGHTS.to(logits.device)[marks].mean(1) * (shown == 0)
    sound = sound * ((marks == labels.UNKNOWN).float().mean(1) < 0.6)
    target = (shown >= 8).float()
    return 2 * functional.binary_cross_entropy_with_logits(logits.flatten(), target, target + sound)


def _severity(spec: HeadSpec, logits: Tensor, crops: list[Example]) -> Tensor:
    grades = torch.tensor([crop.severity for crop in crops], device=logits.device)
    loss = torch.nn.CrossEntropyLoss(ignore_index=labels.NO_SEVERITY, reduction="sum")
    return 1.5 * loss(logits.flatten(1), grades) / len(crops)
