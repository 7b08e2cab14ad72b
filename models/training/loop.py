"""The training loop: seeded, checkpointed and resumable."""

import logging
import math
import os
import time
from pathlib import Path

import torch
from torch.utils.data import DataLoader

from ..network import Network
from .crops import Crops
from .losses import head_loss
from .precision import reduced_precision
from .recipe import Recipe

log = logging.getLogger(__name__)
CHECKPOINT_STEPS = 200
_WARM_UP_SHARE = 0.02


def fit(recipe: Recipe, data: Path, checkpoint: Path) -> Network:
    """Train trunk and heads together, going on from `checkpoint` if it is there."""
    torch.manual_seed(recipe.fit.seed)
    torch.set_flush_denormal(True)  # Tiny gradients slow a CPU down.
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    crops = Crops(recipe, data)
    network = Network(recipe.manifest, recipe.fit.pretrained and not checkpoint.exists())
    network.to(device, memory_format=torch.channels_last)  # pyright: ignore[reportCallIssue]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02, fused=True)
    done = 0
    if checkpoint.exists():
        state = torch.load(checkpoint, device, weights_only=True)
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])
        done = state["step"]

    totals, started = dict.fromkeys(network.specs, 0.0), time.monotonic()
    steps = range(done + 1, recipe.fit.steps + 1)
    workers = max(1, (os.cpu_count() or 1) // 2)
    batches = DataLoader(crops, None, sampler=steps, num_workers=workers, collate_fn=list)
    for step, batch in zip(steps, batches, strict=True):
        progress = step / recipe.fit.steps
        rate = min(progress / _WARM_UP_SHARE, (1 + math.cos(math.pi * progress)) / 2)
        optimiser.param_groups[0]["lr"] = recipe.fit.learning_rate * rate
        windows = torch.stack([torch.from_numpy(crop.rgb) for crop in batch]).to(device)
        with reduced_precision(network, device):
            logits = network.logits(windows)
        losses = {n: head_loss(s, logits[n].float().contiguous(), batch) for n, s in network.specs.items()}
        optimiser.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0, foreach=True)
        optimiser.step()
        for name, loss in losses.items():
            totals[name] += loss.item() / CHECKPOINT_STEPS
        if step % CHECKPOINT_STEPS == 0:
            state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
            torch.save({**state, "step": step}, checkpoint.with_suffix(".part"))
            checkpoint.with_suffix(".part").replace(checkpoint)
            means = ", ".join(f"{name} {total:.3f}" for name, total in totals.items())
            log.info("step %d after %.0f s: %s", step, time.monotonic() - started, means)
            totals = dict.fromkeys(totals, 0.0)
    return network.cpu().eval()
