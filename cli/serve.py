"""`soffit serve`."""

import socket
from argparse import Namespace
from contextlib import suppress

import uvicorn

from ..config.errors import BadInputError
from ..config.settings import Settings
from ..infra.database import open_database
from ..tasks.users import all_users
from ..web.access import needs_sign_in
from ..web.app import create_app
from .terminal import say, show_progress


def serve(_: Namespace, settings: Settings) -> int:
    with show_progress(), open_database(settings) as engine, engine.connect() as connection:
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
    host = f"[{settings.host}]" if family == socket.AF_INET6 else settings.host
    with listener, open_database(settings) as engine, suppress(KeyboardInterrupt):
        app = create_app(engine, settings)
        say(f"The map is at {settings.public_url or f'http://{host}:{listener.getsockname()[1]}'}")
        say("Stop it with Ctrl+C")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", server_header=False)).run(
            [listener]
        )
    return 0
