"""`soffit serve`."""

import socket
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, suppress

import sqlalchemy as sa
import uvicorn

from ..config.errors import BadInputError
from ..config.settings import Settings
from ..config.text import plural
from ..infra.database import open_database
from ..infra.prefect_server import password_file
from ..infra.supervisor import scheduler, when
from ..web.accounts import all_users
from ..web.app import create_app
from ..web.auth import needs_sign_in
from .terminal import say, say_all, show_progress


def serve(arguments: Namespace, settings: Settings) -> int:
    with ExitStack() as stack:
        with show_progress():
            engine = stack.enter_context(open_database(settings))
        listener = stack.enter_context(_listen(engine, settings))
        stack.enter_context(suppress(KeyboardInterrupt))
        host = f"[{settings.host}]" if listener.family == socket.AF_INET6 else settings.host
        app = create_app(engine, settings)
        say(f"The map is at {settings.public_url or f'http://{host}:{listener.getsockname()[1]}'}")
        if not arguments.map_only:
            say_all(_about(settings, stack.enter_context(scheduler(settings))))
        say("Stop it with Ctrl+C")
        config = uvicorn.Config(app, log_level="warning", server_header=False)
        uvicorn.Server(config).run([listener])
    return 0


def _listen(engine: sa.Engine, settings: Settings) -> socket.socket:
    with engine.connect() as connection:
        if needs_sign_in(settings) and not all_users(connection):
            raise BadInputError(
                "Others could reach that address, so it needs sign-in: soffit users add NAME"
            )
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        place = f"{settings.host} port {settings.port}"
        raise BadInputError(f"Cannot listen on {place}: {error.strerror}. Try --port") from error
    # Accepted sockets inherit it. Without it, each small answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _about(settings: Settings, address: str) -> Iterator[str]:
    if settings.prefect_api_url:
        yield f"Runs are recorded in Prefect at {address}"
    else:
        yield f"Prefect is starting at {address}; its password is in {password_file(settings)}"
    if settings.sources:
        yield f"It takes {plural(len(settings.sources), 'source')} at {when(settings)}"
    else:
        yield "Nothing is scheduled: the setting 'sources' is empty"
