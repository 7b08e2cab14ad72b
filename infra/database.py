"""Opens the database that the settings name, migrated and ready."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import sqlalchemy as sa
from psycopg2.extensions import Float, register_adapter
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from ..config.errors import BadInputError, PassingFaultError, first_line
from ..config.settings import Settings
from ..schemas.migrate import migrate
from .postgres import EmbeddedPostgres

# Left alone, psycopg2 takes it for a float and writes "np.float64(1.0)".
register_adapter(np.float64, lambda number: Float(float(number)))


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
    if "connect_timeout" not in url.query:
        url = url.update_query_dict({"connect_timeout": "10"})
    url = url.set(drivername="postgresql+psycopg2")
    return sa.create_engine(url, pool_pre_ping=True, hide_parameters=True)


def printable_url(settings: Settings) -> str:
    if settings.database_url is None:
        return EmbeddedPostgres(settings).url()
    url = database_url(settings).difference_update_query(["password", "sslpassword"])
    return url.render_as_string(hide_password=True)


@contextmanager
def open_database(settings: Settings) -> Iterator[sa.Engine]:
    """An engine for the block. Losing the server, at any point, is a `PassingFaultError`."""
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
    except OperationalError as error:
        cause = first_line(error.orig or error)
        message = f"Cannot use the database {printable_url(settings)}: {cause}"
        raise PassingFaultError(message) from error
    finally:
        engine.dispose()
