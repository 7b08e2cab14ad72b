"""`soffit db url`, `soffit db gis` and `soffit db stop`."""

import secrets
from argparse import Namespace

from ..config.errors import BadInputError
from ..config.settings import Settings
from ..infra.database import open_database, printable_url
from ..infra.postgres import EmbeddedPostgres
from ..schemas.gis import reader_role
from .terminal import say, show_progress


def url(_: Namespace, settings: Settings) -> int:
    with show_progress(), open_database(settings):
        pass
    say(printable_url(settings))
    return 0


def stop(_: Namespace, settings: Settings) -> int:
    stopped = EmbeddedPostgres(settings).stop()
    say(f"{'Stopped the' if stopped else 'Not running: the'} embedded database in {settings.home}")
    return 0


def gis(arguments: Namespace, settings: Settings) -> int:
    with show_progress(), open_database(settings) as engine, engine.connect() as connection:
        role = reader_role(connection)
    if settings.database_url:
        raise BadInputError(f"This is for the embedded database. In yours, grant the role {role}")
    server, port = EmbeddedPostgres(settings), None if arguments.off else arguments.port
    if server.port != port:
        server.listen(port)
        say("Restarted the database. Start `soffit serve` again, if it is running.")
    password = secrets.token_urlsafe(18)
    with open_database(settings) as engine, engine.begin() as connection:
        login = "NOLOGIN" if arguments.off else f"LOGIN PASSWORD '{password}'"
        connection.exec_driver_sql(f"ALTER ROLE {role} {login}")
    if not arguments.off:
        say("In QGIS, add a PostgreSQL connection. The password is new, and is shown only now.")
        say(f"host=127.0.0.1 port={port} dbname=soffit user={role} password={password}")
    return 0
