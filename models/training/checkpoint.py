"""The state of a training run, in one safetensors file."""

import hashlib
import math
from collections import defaultdict
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from ...config.errors import BadInputError


def keyed_file(folder: Path, *inputs: object) -> Path:
    """Return a path named for its inputs, so that work done on other inputs is never reused."""
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]}.safetensors"


class Checkpoint:
    """The saved state of a model and its optimiser. Making one loads `file`, if it exists."""

    def __init__(self, file: Path, model: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        self._file, self._model, self._optimiser = file, model, optimiser
        self.step, self.best_step, self._best_loss = 0, 0, math.inf
        self._best: dict[str, Tensor] = {}  # Empty when the latest weights are the best.
        if file.exists():
            self._load()

    def _load(self) -> None:
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            for key, tensor in load_file(self._file).items():
                part, _, name = key.partition("/")
                parts[part][name] = tensor
        except SafetensorError as error:
            raise BadInputError(f"The checkpoint {self._file} is damaged: delete it") from error
        self._model.load_state_dict(parts.pop("model"))
        self._best = parts.pop("best", {})
        step, best_step, self._best_loss = parts.pop("run")["state"].tolist()
        self.step, self.best_step = int(step), int(best_step)
        moments = {int(index): values for index, values in parts.items()}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})

    def save(self, step: int, validation_loss: float | None) -> None:
        """Save the state after a step, with the weights that have the least loss so far."""
        self.step, weights = step, self._model.state_dict()
        if validation_loss is None:
            self.best_step = step
        elif validation_loss < self._best_loss:
            self.best_step, self._best_loss = step, validation_loss
            self._best = {name: tensor.to("cpu", copy=True) for name, tensor in weights.items()}
        run = torch.tensor([step, self.best_step, self._best_loss], dtype=torch.float64)
        parts = {"model": weights, "best": self._best, "run": {"state": run}}
        parts |= self._optimiser.state_dict()["state"]
        flat = {
            f"{p}/{k}": t.contiguous() for p, tensors in parts.items() for k, t in tensors.items()
        }
        save_file(flat, self._file.with_suffix(".part"))
        self._file.with_suffix(".part").replace(self._file)

    def restore_best(self) -> None:
        """Give the model the weights that had the least validation loss."""
        if self._best:
            self._model.load_state_dict(self._best)
