"""Turns a dump into SQL that fits the database at hand, which may differ from the one it left."""

import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import IO

import sqlalchemy as sa

from ..pg_tools import PgTools
from .gis import has_rights

_PORTABLE = ("--no-owner", "--no-tablespaces", "--no-publications", "--no-subscriptions")
_SINCE_VERSION_17 = b"SET transaction_timeout = 0;\n"
_HEADER_BYTES = 4096
_POSTGIS_SCHEMA = "SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'postgis'"
_POSTGIS_NAMES = """
    SELECT quote_ident((pg_identify_object_as_address(classid, objid, 0)).object_names[2])
    FROM pg_depend WHERE deptype = 'e' AND classid = 'pg_proc'::regclass
        AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'postgis')"""


def postgis_schema(connection: sa.Connection) -> str:
    """Return the name of the schema that holds PostGIS."""
    return connection.exec_driver_sql(_POSTGIS_SCHEMA).scalar_one()


def write_dump(
    connection: sa.Connection, clients: PgTools, dump: Path, old_schema: str, script: IO[bytes]
) -> None:
    """Write a dump to `script` as SQL. PostGIS was in `old_schema` when it was made."""
    wanted = _entries(connection, clients, dump)
    adapt = _postgis_renamer(connection, old_schema)
    for section in ("pre-data", "data", "post-data"):
        options = (*_PORTABLE, f"--use-list={wanted}", f"--section={section}", "--file=-")
        with clients.reading("pg_restore", *options, dump) as sql:
            start = sql.read(_HEADER_BYTES).replace(_SINCE_VERSION_17, b"", 1)
            script.write(start if section == "data" else adapt(start + sql.read()))
            shutil.copyfileobj(sql, script)


def _entries(connection: sa.Connection, clients: PgTools, dump: Path) -> Path:
    """Write a list of the dump's entries, except those only an extension's owner may restore."""
    unwanted = [b" COMMENT - EXTENSION "]
    if not has_rights(connection, "public.spatial_ref_sys", "INSERT"):
        unwanted.append(b" TABLE DATA public spatial_ref_sys ")
    with clients.reading("pg_restore", "--list", dump) as entries:
        kept = [entry for entry in entries if not any(each in entry for each in unwanted)]
    path = dump.with_suffix(".list")
    path.write_bytes(b"".join(kept))
    return path


def _postgis_renamer(connection: sa.Connection, old_schema: str) -> Callable[[bytes], bytes]:
    """Return a function that points SQL at this database's schema for PostGIS.

    Only functions' names are looked up, since each PostGIS type has a function of its name.
    """
    names = "|".join(map(re.escape, set(connection.exec_driver_sql(_POSTGIS_NAMES).scalars())))
    pattern = re.compile(rf"(?<!\w){re.escape(old_schema)}(?=\.(?:{names})(?!\w))".encode())
    new_schema = postgis_schema(connection).encode()
    return lambda sql: pattern.sub(lambda _: new_schema, sql)
