"""The `soffit` console script. To run a command in another program, call `run_command`."""

import os
import sys
from collections.abc import Sequence

from ..config.startup import tune_process
from ..config.telemetry import disable_telemetry


def main(argv: Sequence[str] | None = None) -> int:
    """Tune this process, run one command, and return its exit status."""
    sys.stdout.reconfigure(errors="backslashreplace")  # pyright: ignore[reportAttributeAccessIssue]
    tune_process()
    disable_telemetry()
    from .commands import run_command

    exit_status = run_command(sys.argv[1:] if argv is None else argv)
    try:
        sys.stdout.flush()
    except BrokenPipeError:  # Discard the rest, or Python reports the same error as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return exit_status
