"""Prefect's server: a team's own, that of `soffit serve`, or one for the length of a command."""

import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
from filelock import FileLock, Timeout

from ..config.errors import TransientError, first_line
from ..config.settings import Settings
from ..config.telemetry import disable_telemetry
from .postgres import EmbeddedPostgres
from .sockets import listen


def password_file(settings: Settings) -> Path:
    """Return the file of Prefect's password. Other users and web pages can reach loopback too."""
    settings.home.mkdir(parents=True, exist_ok=True)
    (folder := settings.home / "prefect").mkdir(mode=0o700, exist_ok=True)
    with FileLock(folder / "password.lock"):
        if not (path := folder / "password").exists():
            path.touch(0o600)
        if not path.read_text().strip():
            path.write_text(f"soffit:{secrets.token_hex(16)}\n")
    return path


@contextmanager
def prefect_api(settings: Settings, lasting: socket.socket | None = None) -> Iterator[None]:
    """Point Prefect at a server. Enter before importing it.

    With a `lasting` socket, ours has its UI and schedules, and other commands use it too. In a
    thread it starts seconds sooner than Prefect's own temporary one, and cannot be orphaned.
    """
    folder = (password := password_file(settings)).parent
    if not settings.prefect_api_url:  # Settings meant for other Prefect work must not redirect it.
        for name in [name for name in os.environ if name.startswith("PREFECT_")]:
            del os.environ[name]
    disable_telemetry()
    os.environ |= {
        "PREFECT_HOME": str(folder),
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",  # The summary reports failures.
        "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
    }
    with ExitStack() as stack:
        if settings.prefect_api_url:
            os.environ["PREFECT_API_URL"] = settings.prefect_api_url
            _check_outside_server()
        else:
            os.environ |= {
                "PREFECT_API_AUTH_STRING": password.read_text().strip(),
                "no_proxy": f"127.0.0.1,{os.getenv('no_proxy', os.getenv('NO_PROXY', ''))}",
            }
            if lasting:
                stack.enter_context(_serve(settings, lasting, folder, lasting=True))
                stack.enter_context(_announced(folder))
            elif url := _running_server(folder):
                os.environ["PREFECT_API_URL"] = url
            else:
                listener = stack.enter_context(listen("127.0.0.1", 0, "Prefect needs a free port"))
                stack.enter_context(_serve(settings, listener, folder, lasting=False))
        try:
            yield
        except httpx.HTTPError as error:
            raise TransientError(f"Prefect's server failed: {first_line(error)}") from None


@contextmanager
def _announced(folder: Path) -> Iterator[None]:
    (folder / "address").write_text(os.environ["PREFECT_API_URL"])
    with FileLock(folder / "up.lock"):  # It dies with the server, which a file would not.
        yield


def _running_server(folder: Path) -> str | None:
    try:
        with FileLock(folder / "look.lock"), FileLock(folder / "up.lock", blocking=False):
            return None
    except Timeout:
        return (folder / "address").read_text()


def _check_outside_server() -> None:
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise TransientError(
                f"The Prefect server at prefect_api_url is down: {first_line(error)}"
            )


@contextmanager
def _serve(
    settings: Settings, listener: socket.socket, folder: Path, lasting: bool
) -> Iterator[None]:
    os.environ |= {
        "PREFECT_API_URL": f"http://127.0.0.1:{listener.getsockname()[1]}/api",
        "PREFECT_SERVER_API_AUTH_STRING": os.environ["PREFECT_API_AUTH_STRING"],
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_UI_API_URL": "/api",  # So that it works through a tunnel.
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    }
    if settings.database_url is None:  # Beside an outside database it uses SQLite in the home.
        url = EmbeddedPostgres(settings).url("prefect").replace("://", "+asyncpg://")
        os.environ["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = url
    import uvicorn
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.server.api.server import create_app

    config = uvicorn.Config(
        create_app(ephemeral=not lasting), log_config=None, timeout_graceful_shutdown=2
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    with FileLock(folder / "migrate.lock"):
        thread.start()
        while not server.started:
            if not thread.is_alive():
                raise TransientError("The embedded Prefect server did not start")
            time.sleep(0.02)
    try:
        yield
    finally:
        APILogWorker.drain_all(timeout=10)
        EventsWorker.drain_all(timeout=10)
        server.should_exit = True
        thread.join(15)
