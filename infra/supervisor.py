"""Keeps the scheduler and the embedded database running for as long as `soffit serve` runs."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import tzlocal

from ..config.errors import describe
from ..config.settings import Settings
from .postgres import EmbeddedPostgres
from .sockets import listen

log = logging.getLogger(__name__)
_CHECK_INTERVAL_S = 10


def time_zone(settings: Settings) -> str:
    """Return the name of the schedule's time zone: the setting, or else this machine's."""
    return settings.timezone or tzlocal.get_localzone_name() or "UTC"


def describe_schedule(settings: Settings) -> str:
    """Describe the schedule as its cron expression and time zone."""
    return f"'{settings.cron}', {time_zone(settings)}"


@contextmanager
def scheduler(settings: Settings) -> Iterator[str]:
    """Run Prefect's scheduler in the background for the block, and yield its server's address."""
    with ExitStack() as stack:
        if settings.prefect_api_url:
            address, descriptors = settings.prefect_api_url, []
        else:
            listener = listen("127.0.0.1", _prefect_port(settings), "Set prefect_port")
            stack.enter_context(listener)
            address = f"http://127.0.0.1:{listener.getsockname()[1]}"
            descriptors = [listener.fileno()]
        stop = threading.Event()
        stack.callback(stop.set)
        threading.Thread(target=_watch, args=(settings, descriptors, stop), daemon=True).start()
        yield address


def _prefect_port(settings: Settings) -> int:
    """Return the setting, or else the port after the map's. Port 0 asks for any free one."""
    if settings.prefect_port is not None:
        return settings.prefect_port
    return settings.port % 65535 + 1 if settings.port else 0


def _watch(settings: Settings, descriptors: list[int], stop: threading.Event) -> None:
    while not stop.is_set():
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "soffit.flows.serve", *map(str, descriptors)],
            stdin=subprocess.PIPE,  # The child exits when this closes, even if we are killed.
            stdout=subprocess.DEVNULL,
            pass_fds=descriptors,
            env=os.environ | settings.as_variables(),
            start_new_session=True,
        ) as process:
            while not stop.wait(_CHECK_INTERVAL_S):
                _revive_database(settings)
                if process.poll() is not None:
                    log.warning("Prefect's scheduler ended: starting it again")
                    break


def _revive_database(settings: Settings) -> None:
    """Restart the embedded database if it crashed. One that was told to stop stays stopped."""
    server = EmbeddedPostgres(settings)
    try:
        if settings.database_url is None and server.has_crashed():
            server.start()
    except Exception as error:  # noqa: BLE001 - The watch must go on.
        log.warning("%s", describe(error))
