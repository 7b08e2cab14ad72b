"""Runs a bundle's network: ONNX Runtime on a CPU, torch on CUDA."""

import hashlib
import logging
import os
import tempfile
import warnings
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np

from ..config.errors import BadInputError
from .bundle import Bundle

log = logging.getLogger(__name__)
Key = TypeVar("Key")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def files_at_once() -> int:
    """Enough that one is always in the network while others are fetched, decoded or traced."""
    return min(2 + core_count() // 4, 8)


class Runtime(ABC):
    """Safe to share between threads."""

    def __init__(self, bundle: Bundle, name: str, batch: int, workers: int) -> None:
        self.bundle, self.name = bundle, name
        self._batch, self._workers = batch, workers
        self._pool = ThreadPoolExecutor(workers, "network")

    @abstractmethod
    def forward(self, windows: np.ndarray) -> list[np.ndarray]:
        """As `Network.forward`."""

    def map(
        self, windows: Iterable[tuple[Key, np.ndarray]]
    ) -> Iterator[tuple[Key, dict[str, np.ndarray]]]:
        """Each head's scores for windows of one size, in order, reading only a little ahead."""
        source = iter(windows)
        running: deque[tuple[list[Key], Future[list[np.ndarray]]]] = deque()
        while True:
            while len(running) < 2 * self._workers and (batch := list(islice(source, self._batch))):
                pixels = np.stack([window for _, window in batch])
                running.append(([key for key, _ in batch], self._pool.submit(self.forward, pixels)))
            if not running:
                return
            keys, future = running.popleft()
            for key, *maps in zip(keys, *future.result(), strict=True):
                yield key, dict(zip(self.bundle.manifest.heads, maps, strict=True))


class OnnxRuntime(Runtime):
    """One window per core at a time, which beats splitting a batch over the cores."""

    def __init__(self, bundle: Bundle, cache: Path) -> None:
        import onnxruntime

        super().__init__(bundle, "ONNX Runtime on the CPU", batch=1, workers=core_count())
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # It would keep a plan for every size of window.
        options.log_severity_level = 3
        model = export_onnx(bundle, cache)
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def forward(self, windows: np.ndarray) -> list[np.ndarray]:
        return [np.asarray(scores) for scores in self._session.run(None, {"windows": windows})]


class TorchRuntime(Runtime):
    def __init__(self, bundle: Bundle, device: str) -> None:
        import torch

        super().__init__(bundle, f"torch on {device}", batch=16, workers=1)
        self._device = torch.device(device)
        self._network = bundle.network().to(self._device)

    def forward(self, windows: np.ndarray) -> list[np.ndarray]:
        import torch

        with torch.inference_mode():
            maps = self._network(torch.from_numpy(windows).to(self._device))
        return [scores.cpu().numpy() for scores in maps]


def export_onnx(bundle: Bundle, cache: Path) -> Path:
    """The bundle as an ONNX file, made once, so that later starts on a CPU never import torch."""
    code = hashlib.sha256(Path(__file__).with_name("network.py").read_bytes()).hexdigest()[:8]
    path = cache / "onnx" / f"{bundle.id.rpartition('-')[2]}-{code}.onnx"
    if path.exists():
        return path
    log.info("Compiling the model for this machine (once)")
    import torch

    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        draft = Path(folder) / path.name
        torch.onnx.export(
            bundle.network(),
            (torch.zeros(1, 256, 256, 3, dtype=torch.uint8),),
            draft,
            input_names=["windows"],
            dynamic_axes={"windows": {0: "batch", 1: "height", 2: "width"}},
            dynamo=False,  # Tracing takes a second; the newer exporter takes many.
        )
        draft.replace(path)
    return path


def _has_cuda() -> bool:
    if os.name != "nt" and not any(Path("/dev", name).exists() for name in ("nvidiactl", "dxg")):
        return False  # Without a driver, spare the seconds that importing torch takes.
    import torch

    return torch.cuda.is_available()


def open_runtime(bundle: Bundle, device: str, cache: Path) -> Runtime:
    if device != "cpu" and _has_cuda():
        return TorchRuntime(bundle, "cuda")
    if device == "cuda":
        raise BadInputError("The device setting is 'cuda', but torch finds no CUDA device")
    return OnnxRuntime(bundle, cache)
