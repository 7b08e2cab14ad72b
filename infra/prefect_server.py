"""A private Prefect server that lives in this process for the length of one command."""

import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock

from ..config.errors import PassingFaultError
from ..config.privacy import keep_on_site
from ..config.settings import Settings
from .postgres import EmbeddedPostgres


@contextmanager
def prefect_api(settings: Settings) -> Iterator[None]:
    """Point Prefect at the server in the settings, or at one of our own. Enter before importing it.

    A thread starts seconds sooner than Prefect's own temporary server, which imports everything
    a second time, and it cannot be orphaned.
    """
    keep_on_site()
    home = settings.home / "prefect"
    settings.home.mkdir(parents=True, exist_ok=True)
    home.mkdir(mode=0o700, exist_ok=True)
    if (
        not settings.prefect_api_url
    ):  # Settings meant for other Prefect work must not redirect ours.
        for name in [name for name in os.environ if name.startswith("PREFECT_")]:
            del os.environ[name]
        keep_on_site()
    os.environ |= {
        "PREFECT_HOME": str(home),
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",  # The summary reports failures.
        "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
    }
    if settings.prefect_api_url:
        os.environ["PREFECT_API_URL"] = settings.prefect_api_url
        _check_outside_server()
        yield
        return

    with socket.create_server(("127.0.0.1", 0)) as listener:
        password = f"soffit:{secrets.token_hex(16)}"  # Other users can reach loopback too.
        os.environ |= {
            "PREFECT_API_URL": f"http://127.0.0.1:{listener.getsockname()[1]}/api",
            "PREFECT_API_AUTH_STRING": password,
            "PREFECT_SERVER_API_AUTH_STRING": password,
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
            "no_proxy": ",".join(["127.0.0.1", os.getenv("no_proxy", os.getenv("NO_PROXY", ""))]),
        }
        if settings.database_url is None:  # Beside an outside database it uses SQLite in the home.
            url = EmbeddedPostgres(settings).url("prefect").replace("://", "+asyncpg://")
            os.environ["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = url
        with _serve(listener, FileLock(home / "migrate.lock")):
            yield


def _check_outside_server() -> None:
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise PassingFaultError(f"The Prefect server at prefect_api_url is down: {error}")


@contextmanager
def _serve(listener: socket.socket, migrating: FileLock) -> Iterator[None]:
    import uvicorn
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.server.api.server import create_app

    config = uvicorn.Config(
        create_app(ephemeral=True), log_config=None, timeout_graceful_shutdown=2
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    with migrating:
        thread.start()
        while not server.started:
            if not thread.is_alive():
                raise PassingFaultError("The embedded Prefect server did not start")
            time.sleep(0.02)
    try:
        yield
    finally:
        APILogWorker.drain_all(timeout=10)
        EventsWorker.drain_all(timeout=10)
        server.should_exit = True
        thread.join(15)
