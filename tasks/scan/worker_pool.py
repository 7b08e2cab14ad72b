"""The processes that decode and scan. Each loads the model once, and takes several files at a time.

When one dies or hangs, each file that it held is tried once more in a process of its own. So only
the file at fault fails.
"""

import os
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from ...config.errors import BadInputError, SoffitError
from ...config.settings import Settings
from ...infra.worker_process import CrashError, WorkerProcess
from ...models.bundles.bundle import Bundle
from ...models.inference.devices import core_count, files_at_once, gpu_count, may_have_gpu
from ...models.inference.runtime import Runtime, open_runtime
from .scan_file import ScanResult, scan_file

Model = tuple[Bundle, str, Path, int, bool]  # The arguments of `open_runtime`.
_CORES_EACH = 4  # About as many as one Python process can keep busy.
_LOAD_S = 900
_runtimes: list[Runtime] = []  # In a child.


class CannotScanError(SoffitError):
    """No file is at fault, and none can be scanned here."""


def _load(*model: *Model) -> str:
    _runtimes.append(runtime := open_runtime(*model))
    return runtime.name


def _scan(path: Path, name: str) -> ScanResult:
    return scan_file(_runtimes[0], path, name)


def _cores(settings: Settings) -> int:
    return settings.cores or core_count()


def _share_out(settings: Settings) -> tuple[int, int]:
    """Return how many processes there are, and how many cores each has."""
    cores = _cores(settings)
    count = 1 if may_have_gpu(settings.device) else -(-cores // _CORES_EACH)
    return count, -(-cores // count)


def slots(settings: Settings) -> int:
    """Return how many files to have in work at once."""
    count, cores = _share_out(settings)
    return count * files_at_once(cores)


def plan_workers(settings: Settings, count: int | None = None) -> list[tuple[dict[str, str], int]]:
    """Return the variables and threads of each Dask worker here. No two share a GPU."""
    found, named = gpu_count(settings.device), os.getenv("CUDA_VISIBLE_DEVICES")
    gpus = named.split(",")[:found] if named else list(map(str, range(found)))
    count = count or len(gpus) or 1
    if gpus and count > len(gpus):
        raise BadInputError(f"{count} Dask workers need a GPU each, and there are {len(gpus)}")
    cores = max(_cores(settings) // count, 1)
    own = settings.model_copy(update={"cores": cores})
    chosen = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus[:count]] or [{}] * count
    return [(own.as_variables() | each, slots(own)) for each in chosen]


class WorkerPool:
    """Starts scanning processes as files come, up to what the machine's cores can use."""

    def __init__(self, bundle: Bundle, settings: Settings) -> None:
        self._hang_s = settings.hang_s
        self._most, cores = _share_out(settings)
        # With others beside it, each may use more than its share: one mosaic may be all there is.
        threads = cores if self._most == 1 else min(2 * cores, _cores(settings))
        self._model: Model = (bundle, settings.device, settings.cache, threads, settings.exact)
        self._children: list[WorkerProcess] = []
        self._lock, self._one_suspect, self._closed = threading.Lock(), threading.Lock(), False
        self._name = ""

    def ready(self) -> str:
        """Load the model, so that a fault of it is raised now, and return the runtime's name."""
        self._least_busy(grow=False)
        return self._name

    def scan(self, path: Path, name: str, on_progress: Callable[[float], None]) -> ScanResult:
        """Scan a file. If its process dies or hangs, try it once more in one of its own."""

        def attempt(child: WorkerProcess) -> ScanResult:
            return child.call(_scan, path, name, hang_s=self._hang_s, on_progress=on_progress)

        shared = self._least_busy()
        try:
            return attempt(shared)
        except CrashError:
            with self._one_suspect, closing(self._start()) as alone:
                scanned = attempt(alone)
        shared.close()  # If it still lives, it is at fault, as after an error in CUDA.
        return scanned

    def close(self) -> None:
        """Kill every process."""
        self._closed = True
        for child in self._children:
            child.close()

    def _least_busy(self, grow: bool = True) -> WorkerProcess:
        with self._lock:
            self._children = [child for child in self._children if not child.ended]
            idle = any(not child.busy for child in self._children)
            if not self._children or (grow and not idle and len(self._children) < self._most):
                self._children.append(self._start())
            return min(self._children, key=lambda child: child.busy)

    def _start(self) -> WorkerProcess:
        if self._closed:
            raise CannotScanError("The run was stopped")
        child = WorkerProcess()
        try:
            self._name = child.call(_load, *self._model, hang_s=_LOAD_S)
        except (SoffitError, OSError) as error:
            child.close()
            raise CannotScanError(f"Cannot load the model {self._model[0].id}: {error}") from error
        return child
