"""Trunk, heads, bundles, runtimes and training. Knows nothing of maps or databases."""

import os

from ..config.telemetry import disable_telemetry


def prepare_libraries() -> None:
    """Set the variables that torch, timm, OpenVINO and the Hugging Face hub read when imported."""
    disable_telemetry()
    # Torch's threads spin while they wait for each other. Beside any other work, the default of
    # 300,000 turns makes training tens of times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
