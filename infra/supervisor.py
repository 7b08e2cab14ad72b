"""Keeps the scheduler, and the embedded database under it, running for as long as a server is."""

import logging
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import tzlocal

from ..config.errors import BadInputError, describe
from ..config.settings import Settings
from .postgres import EmbeddedPostgres

log = logging.getLogger(__name__)
_LOOK_S = 10


def time_zone(settings: Settings) -> str:
    return settings.timezone or tzlocal.get_localzone_name() or "UTC"


def when(settings: Settings) -> str:
    return f"'{settings.cron}', {time_zone(settings)}"


@contextmanager
def scheduler(settings: Settings) -> Iterator[str]:
    """The address of Prefect's server. It is started in the background."""
    with ExitStack() as stack:
        if settings.prefect_api_url:
            address, descriptors = settings.prefect_api_url, []
        else:
            listener = stack.enter_context(_listen(settings))
            address = f"http://127.0.0.1:{listener.getsockname()[1]}"
            descriptors = [listener.fileno()]
        stop = threading.Event()
        stack.callback(stop.set)
        threading.Thread(target=_watch, args=(settings, descriptors, stop), daemon=True).start()
        yield address


def _listen(settings: Settings) -> socket.socket:
    port = settings.prefect_port
    port = settings.port and settings.port % 65535 + 1 if port is None else port
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise BadInputError(
            f"Cannot listen on port {port} for Prefect: {error.strerror}. Set prefect_port"
        ) from error


def _watch(settings: Settings, descriptors: list[int], stop: threading.Event) -> None:
    while not stop.is_set():
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "soffit.flows.serve", *map(str, descriptors)],
            stdin=subprocess.PIPE,  # It ends when this closes, also after a kill.
            stdout=subprocess.DEVNULL,
            pass_fds=descriptors,
            env=os.environ | settings.as_variables(),
            start_new_session=True,
        ) as process:
            while not stop.wait(_LOOK_S):
                _revive_database(settings)
                if process.poll() is not None:
                    log.warning("Prefect's scheduler ended: starting it again")
                    break


def _revive_database(settings: Settings) -> None:
    """One that was told to stop stays stopped."""
    server = EmbeddedPostgres(settings)
    try:
        if settings.database_url is None and server.has_crashed():
            server.start()
    except Exception as error:  # noqa: BLE001 - The watch must go on.
        log.warning("%s", describe(error))
