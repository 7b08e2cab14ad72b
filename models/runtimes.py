"""Runs a bundle's network: ONNX Runtime on a CPU, torch on CUDA."""

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np

from ..config.errors import BadInputError
from .bundle import Bundle
from .colour import recolour
from .compiled import export_onnx
from .machine import core_count, gpu_count
from .manifest import PATCH_PX, PATCH_STRIDE_PX

Key = TypeVar("Key")
Maps = dict[str, np.ndarray]  # Scores by head.


class Runtime(ABC):
    """Safe to share between threads."""

    def __init__(self, bundle: Bundle, name: str, batch: int, workers: int) -> None:
        self.bundle, self.name = bundle, name
        self._batch, self._workers = batch, workers
        self._pool = ThreadPoolExecutor(workers, "network")

    @abstractmethod
    def forward(self, windows: np.ndarray, heads: Sequence[str]) -> list[np.ndarray]:
        """As `Network.forward`."""

    def map(
        self, windows: Iterable[tuple[Key, np.ndarray]], heads: Sequence[str]
    ) -> Iterator[tuple[Key, Maps]]:
        """These heads' scores for windows of one size, in order, reading only a little ahead."""
        source = iter(windows)
        score = self._by_patch if self.bundle.manifest.by_patch else self._in_one_pass
        running: deque[tuple[list[Key], Future[list[np.ndarray]]]] = deque()
        while True:
            while len(running) < 2 * self._workers and (batch := list(islice(source, self._batch))):
                keys, pixels = [key for key, _ in batch], [window for _, window in batch]
                running.append((keys, self._pool.submit(score, pixels, heads)))
            if not running:
                return
            keys, future = running.popleft()
            for key, *maps in zip(keys, *future.result(), strict=True):
                yield key, dict(zip(heads, maps, strict=True))

    def warm_up(self) -> None:
        """Meet now any fault that is the model's or the machine's, and not a file's."""
        window = np.zeros((PATCH_STRIDE_PX, PATCH_STRIDE_PX, 3), np.uint8)
        list(self.map([(None, window)], sorted(self.bundle.manifest.heads)))

    def _in_one_pass(self, windows: Iterable[np.ndarray], heads: Sequence[str]) -> list[np.ndarray]:
        colour = self.bundle.manifest.colour
        return self.forward(np.stack([recolour(each, colour) for each in windows]), heads)

    def _by_patch(self, windows: Sequence[np.ndarray], heads: Sequence[str]) -> list[np.ndarray]:
        margin = (PATCH_PX - PATCH_STRIDE_PX) // 2
        rows = []
        for window in windows:
            padded = cv2.copyMakeBorder(window, margin, margin, margin, margin, cv2.BORDER_REFLECT)
            patches = np.lib.stride_tricks.sliding_window_view(padded, (PATCH_PX, PATCH_PX, 3))
            grid = patches[::PATCH_STRIDE_PX, ::PATCH_STRIDE_PX, 0]
            rows += [self._in_one_pass(map(np.ascontiguousarray, row), heads) for row in grid]
        stacked = (np.stack(scores)[..., 0, 0] for scores in zip(*rows, strict=True))
        return [
            np.moveaxis(each.reshape(len(windows), -1, *each.shape[1:]), 3, 1) for each in stacked
        ]


class OnnxRuntime(Runtime):
    """One window per core at a time, which beats splitting a batch over the cores."""

    def __init__(self, bundle: Bundle, cache: Path, cores: int | None = None) -> None:
        super().__init__(bundle, "ONNX Runtime on the CPU", batch=1, workers=cores or core_count())
        self._graphs = export_onnx(bundle, cache)
        self._sessions: dict[Path, Any] = {}
        self._lock = threading.Lock()

    def forward(self, windows: np.ndarray, heads: Sequence[str]) -> list[np.ndarray]:
        graph = next(path for names, path in self._graphs.items() if names.issuperset(heads))
        with self._lock:
            if graph not in self._sessions:
                self._sessions[graph] = self._open(graph)
        return self._sessions[graph].run([f"scores/{name}" for name in heads], {"windows": windows})

    @staticmethod
    def _open(graph: Path) -> object:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # It would keep a plan for every size of window.
        options.log_severity_level = 3
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class TorchRuntime(Runtime):
    def __init__(self, bundle: Bundle, device: str) -> None:
        import torch

        super().__init__(bundle, f"torch on {device}", batch=16, workers=1)
        self._device = torch.device(device)
        self._network = bundle.network().to(self._device)

    def forward(self, windows: np.ndarray, heads: Sequence[str]) -> list[np.ndarray]:
        import torch

        with torch.inference_mode():
            maps = self._network(torch.from_numpy(windows).to(self._device), heads)
        return [scores.cpu().numpy() for scores in maps]


def open_runtime(bundle: Bundle, device: str, cache: Path, cores: int | None = None) -> Runtime:
    if gpu_count(device):
        return TorchRuntime(bundle, "cuda")
    if device == "cuda":
        raise BadInputError("The device setting is 'cuda', but torch finds no CUDA device")
    return OnnxRuntime(bundle, cache, cores)
