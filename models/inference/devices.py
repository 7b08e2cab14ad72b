"""What this machine has to scan with."""

import os
from pathlib import Path


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def files_at_once(cores: int) -> int:
    """Enough that some are always in the network while others are fetched, decoded or traced."""
    return min(cores + 1, 8)


def may_have_gpu(device: str) -> bool:
    """Whether there is a driver. Asking torch takes seconds."""
    driver = os.name == "nt" or any(Path("/dev", name).exists() for name in ("nvidiactl", "dxg"))
    return device != "cpu" and driver


def gpu_count(device: str) -> int:
    if not may_have_gpu(device):
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0
