"""What this machine has to scan with."""

import os
from pathlib import Path

from .. import prepare_libraries


def core_count() -> int:
    """Return how many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def files_at_once(cores: int) -> int:
    """Return how many files keep the network busy while others are fetched, decoded or traced."""
    return min(cores + 1, 8)


def may_have_gpu(device: str) -> bool:
    """Tell whether the setting allows a GPU and there is a driver. Asking torch takes seconds."""
    driver = os.name == "nt" or any(Path("/dev", name).exists() for name in ("nvidiactl", "dxg"))
    return device != "cpu" and driver


def gpu_count(device: str) -> int:
    """Return how many CUDA devices the `device` setting leaves to scan with."""
    if not may_have_gpu(device):
        return 0
    prepare_libraries()
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0
