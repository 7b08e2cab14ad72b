"""Opens the database that the settings name, migrated and ready."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import sqlalchemy as sa
from psycopg2.extensions import Float, register_adapter
from sqlalchemy import event
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from ..config.errors import BadInputError, TransientError, first_line
from ..config.settings import Settings
from ..schemas.migrate import migrate
from .postgres import EmbeddedPostgres

# Left alone, psycopg2 takes it for a float and writes "np.float64(1.0)".
register_adapter(np.float64, lambda number: Float(float(number)))

# Each side notices within a minute that the other's machine is gone, and the server at once that a
# client was killed in a long query. Left alone, a dead run's locks could stand for hours.
_CLIENT_WATCH = {"connect_timeout": "10", "keepalives_idle": "15", "keepalives_interval": "5"}
_SERVER_WATCH = """SELECT set_config(name, value, false) FROM pg_settings JOIN (VALUES
    ('tcp_keepalives_idle', '15'), ('tcp_keepalives_interval', '5'), ('tcp_keepalives_count', '6'),
    ('client_connection_check_interval', '1000')) AS wanted (name, value) USING (name)
    WHERE name LIKE 'tcp%' OR version() ILIKE '%linux%'"""


def database_url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        return sa.make_url(EmbeddedPostgres(settings).url())
    return parse_url(settings.database_url.get_secret_value(), "SOFFIT_DATABASE_URL")


def parse_url(text: str, name: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (ArgumentError, ValueError):
        url = None
    # An unescaped @ in the password would put the rest of it into the host, and so into errors.
    if url is None or not url.drivername.startswith("postgres") or "@" in (url.host or ""):
        raise BadInputError(
            f"{name} is not of the form postgresql://user:password@host/database "
            "(write an @ in the password as %40)"
        )
    return url.set(drivername="postgresql")


def new_engine(url: sa.URL) -> sa.Engine:
    url = url.set(drivername="postgresql+psycopg2")
    watch = {name: value for name, value in _CLIENT_WATCH.items() if name not in url.query}
    # Each file in work holds a connection, so the threads are what limits their number.
    engine = sa.create_engine(
        url, pool_pre_ping=True, hide_parameters=True, max_overflow=-1, connect_args=watch
    )
    event.listen(engine, "connect", _ask_to_be_watched)
    return engine


def _ask_to_be_watched(connection: Any, _: object) -> None:  # noqa: ANN401
    with connection, connection.cursor() as cursor:
        cursor.execute(_SERVER_WATCH)


def is_lost(error: BaseException) -> bool:
    """Whether it means that the database went away, or could not serve just then."""
    return isinstance(error, OperationalError) or (
        isinstance(error, DBAPIError) and error.connection_invalidated
    )


def printable_url(settings: Settings) -> str:
    if settings.database_url is None:
        return EmbeddedPostgres(settings).url()
    url = database_url(settings).difference_update_query(["password", "sslpassword"])
    return url.render_as_string(hide_password=True)


@contextmanager
def open_database(settings: Settings) -> Iterator[sa.Engine]:
    """An engine for the block. Losing the server, at any point, is a `TransientError`."""
    engine = new_engine(database_url(settings))
    if settings.database_url is None:
        EmbeddedPostgres(settings).start()
    try:
        with engine.connect() as connection:
            try:
                migrate(connection)
            except DBAPIError as error:
                raise BadInputError(
                    f"Cannot set up {printable_url(settings)}, which needs PostGIS and the right "
                    f"to create schemas: {first_line(error.orig or error)}"
                ) from error
        yield engine
    except DBAPIError as error:
        if not is_lost(error):
            raise
        cause = first_line(error.orig or error)
        message = f"Cannot use the database {printable_url(settings)}: {cause}"
        raise TransientError(message) from error
    finally:
        engine.dispose()
