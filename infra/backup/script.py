"""Turns a dump into SQL that fits the database at hand, which may differ from the one it left."""

import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import IO

import sqlalchemy as sa

from ..pg_tools import PgTools
from .gis import may

_PORTABLE = ("--no-owner", "--no-tablespaces", "--no-publications", "--no-subscriptions")
_SINCE_VERSION_17 = b"SET transaction_timeout = 0;\n"
_HEADER_BYTES = 4096
_POSTGIS_SCHEMA = "SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'postgis'"
_POSTGIS_NAMES = """
    SELECT quote_ident((pg_identify_object_as_address(classid, objid, 0)).object_names[2])
    FROM pg_depend WHERE deptype = 'e' AND classid = 'pg_proc'::regclass
        AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'postgis')"""


def postgis_schema(connection: sa.Connection) -> str:
    return connection.exec_driver_sql(_POSTGIS_SCHEMA).scalar_one()


def write_dump(
    connection: sa.Connection, clients: PgTools, dump: Path, was_in: str, script: IO[bytes]
) -> None:
    """`was_in` is the schema that held PostGIS when the dump was made."""
    wanted, adapt = _entries(connection, clients, dump), _moving_postgis(connection, was_in)
    for section in ("pre-data", "data", "post-data"):
        options = (*_PORTABLE, f"--use-list={wanted}", f"--section={section}", "--file=-")
        with clients.reading("pg_restore", *options, dump) as sql:
            start = sql.read(_HEADER_BYTES).replace(_SINCE_VERSION_17, b"", 1)
            script.write(start if section == "data" else adapt(start + sql.read()))
            shutil.copyfileobj(sql, script)


def _entries(connection: sa.Connection, clients: PgTools, dump: Path) -> Path:
    """A list of the dump's entries, without those that only an extension's owner may restore."""
    unwanted = [b" COMMENT - EXTENSION "]
    if not may(connection, "public.spatial_ref_sys", "INSERT"):
        unwanted.append(b" TABLE DATA public spatial_ref_sys ")
    with clients.reading("pg_restore", "--list", dump) as entries:
        kept = [entry for entry in entries if not any(each in entry for each in unwanted)]
    (path := dump.with_suffix(".list")).write_bytes(b"".join(kept))
    return path


def _moving_postgis(connection: sa.Connection, was_in: str) -> Callable[[bytes], bytes]:
    """A dump names PostGIS's types and functions by schema, and some hosts have their own for it.

    Each of those types has a function of its name.
    """
    names = "|".join(map(re.escape, set(connection.exec_driver_sql(_POSTGIS_NAMES).scalars())))
    pattern = re.compile(rf"(?<!\w){re.escape(was_in)}(?=\.(?:{names})(?!\w))".encode())
    is_in = postgis_schema(connection).encode()
    return lambda sql: pattern.sub(lambda _: is_in, sql)
