"""Opens the database that the settings name, migrated and ready."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from ..config.errors import BadInputError, PassingFaultError, first_line
from ..config.settings import Settings
from ..schemas.migrate import migrate
from .postgres import EmbeddedPostgres


def database_url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        return sa.make_url(EmbeddedPostgres(settings).url())
    try:
        url = sa.make_url(settings.database_url.get_secret_value())
    except (ArgumentError, ValueError):
        url = None
    # An unescaped @ in the password would put the rest of it into the host, and so into errors.
    if url is None or not url.drivername.startswith("postgres") or "@" in (url.host or ""):
        raise BadInputError(
            "SOFFIT_DATABASE_URL is not of the form postgresql://user:password@host/database "
            "(write an @ in the password as %40)"
        )
    return url.set(drivername="postgresql")


def printable_url(settings: Settings) -> str:
    if settings.database_url is None:
        return EmbeddedPostgres(settings).url()
    url = database_url(settings).difference_update_query(["password", "sslpassword"])
    return url.render_as_string(hide_password=True)


@contextmanager
def open_database(settings: Settings) -> Iterator[sa.Engine]:
    """An engine for the block. Losing the server, at any point, is a `PassingFaultError`."""
    url = database_url(settings).set(drivername="postgresql+psycopg2")
    if settings.database_url is None:
        EmbeddedPostgres(settings).start()
    if "connect_timeout" not in url.query:
        url = url.update_query_dict({"connect_timeout": "10"})
    engine = sa.create_engine(url, pool_pre_ping=True, hide_parameters=True)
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
