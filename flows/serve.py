"""The process under `soffit serve` that holds Prefect's server and starts the nightly runs."""

import asyncio
import os
import signal
import socket
import sys
import threading

from ..config.errors import SoffitError
from ..config.settings import load_settings
from ..config.startup import tune_process
from ..infra.prefect_server import prefect_api


def _end_with_parent() -> None:
    sys.stdin.read()
    os.killpg(0, signal.SIGKILL)  # With any run that it started. The next takes over at once.


def main(descriptors: list[str]) -> None:
    """Serve Prefect on the inherited socket, if there is one, and run the nightly deployment."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    tune_process()
    settings = load_settings()
    listener = next((socket.socket(fileno=int(each)) for each in descriptors), None)
    with prefect_api(settings, listener):
        from prefect.runner import Runner

        from .nightly import deployment

        runner = Runner("soffit", query_seconds=5, limit=1, pause_on_shutdown=False)
        runner.add_deployment(deployment(settings))  # pyright: ignore[reportUnusedCoroutine]
        asyncio.run(runner.start())


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except SoffitError as error:
        sys.exit(f"soffit: {error}")
