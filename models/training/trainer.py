"""The one training loop: seeded, checkpointed, resumable, and able to stop early."""

import logging
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from ...config.errors import BadInputError
from ...config.progress import Progress
from .checkpoint import Checkpoint

log = logging.getLogger(__name__)
_WARM_UP_SHARE = 0.02


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float
    optimiser: Literal["adam", "sgd"] = "adam"
    check_steps: int = 200  # Between checkpoints, and between validations.
    patience: int = 0  # Checks with no gain before it stops; 0 goes to the end.
    seed: int = 1


@dataclass(frozen=True)
class TrainingTask:
    """What is to be learned. The model comes on its device, with what is frozen marked so."""

    model: nn.Module
    batches: Dataset[Any]  # By step number, so that a resumed run sees what an unbroken one would.
    losses: Callable[[Any], dict[str, Tensor]]
    validation_loss: Callable[[], float] | None = None
    frozen_statistics: Sequence[nn.Module] = ()  # Their normalisation layers stay as they are.
    rate_shares: Mapping[nn.Module, float] = field(default_factory=dict)  # Parts that learn slower.
    slow_batches: bool = True  # Worth making in other processes.


def _optimiser(
    plan: Schedule, lesson: TrainingTask, parameters: list[nn.Parameter]
) -> torch.optim.Optimizer:
    shares = {p: share for part, share in lesson.rate_shares.items() for p in part.parameters()}
    by_share = defaultdict(list)
    for each in parameters:
        by_share[shares.get(each, 1.0)].append(each)
    groups = [{"params": group, "share": share} for share, group in by_share.items()]
    if plan.optimiser == "sgd":
        return torch.optim.SGD(groups, momentum=0.9)
    return torch.optim.AdamW(groups, weight_decay=0.02, fused=True)


def _as_it_is(batch: object) -> object:
    return batch


@contextmanager
def _training_state() -> Iterator[None]:
    """Flush denormal numbers, which slow a CPU down, and put the process back as it was."""
    flushed_before = torch.tensor(1e-40).mul(1).item() == 0
    torch.ones(1 << 20).sum()  # Threads that start during training would keep flushing for ever.
    torch.set_flush_denormal(True)
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count())):
            yield
    finally:
        torch.set_flush_denormal(flushed_before)


@_training_state()
def fit(
    lesson: TrainingTask, plan: Schedule, file: Path, progress: Progress, name: str = "Training"
) -> int:
    """Go on from the checkpoint in `file`. Leaves the best weights, and returns their step."""
    parameters = [each for each in lesson.model.parameters() if each.requires_grad]
    optimiser = _optimiser(plan, lesson, parameters)
    state = Checkpoint(file, lesson.model, optimiser)
    if state.step:
        log.info("Going on from step %d of %d", state.step, plan.steps)

    def has_stalled() -> bool:
        return 0 < plan.patience * plan.check_steps <= state.step - state.best_step

    steps = range(state.step + 1, 1 if has_stalled() else plan.steps + 1)
    progress.stage(name, len(steps))
    workers = max(1, (os.cpu_count() or 1) // 2) if lesson.slow_batches else 0
    batches = DataLoader(lesson.batches, None, None, steps, None, workers, _as_it_is)
    history: dict[str, list[float]] = defaultdict(list)
    for step, batch in zip(steps, batches, strict=True):
        torch.manual_seed(plan.seed * 10**9 + step)
        lesson.model.train()
        for part in lesson.frozen_statistics:
            part.eval()
        share = (step - 0.5) / plan.steps
        rate = min(share / _WARM_UP_SHARE, (1 + math.cos(math.pi * share)) / 2)
        for group in optimiser.param_groups:
            group["lr"] = plan.learning_rate * group["share"] * rate
        losses = lesson.losses(batch)
        total = torch.stack(list(losses.values())).sum()
        if not total.isfinite():
            raise BadInputError(f"Training diverged at step {step}: lower the learning rate")
        optimiser.zero_grad()
        total.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 5.0, foreach=True)
        optimiser.step()
        progress.advance(1)
        for part, loss in losses.items():
            history[part].append(loss.item())
        if step % plan.check_steps == 0 or step == plan.steps:
            means = {part: sum(values) / len(values) for part, values in history.items()}
            if lesson.validation_loss:
                lesson.model.eval()
                means["validation"] = lesson.validation_loss()
            state.save(step, means.get("validation"))
            log.info("Step %d: %s", step, ", ".join(f"{k} {v:.3f}" for k, v in means.items()))
            history.clear()
            if has_stalled():
                break
    state.restore_best()
    lesson.model.eval()
    return state.best_step
