"""Writes a backup from one snapshot of the database, so a run may be going."""

import datetime
from pathlib import Path

import sqlalchemy as sa

from ...config.errors import BadInputError
from ...config.settings import Settings
from ...schemas.layers import PUBLISHED
from ...schemas.migrate import HEAD
from ...schemas.tables import STORE, metadata
from ..database import open_database
from ..pg_tools import PgTools
from ..postgres import EmbeddedPostgres
from ..scratch import replacing
from . import archive, gis
from .archive import Manifest
from .script import postgis_schema

# An outside database is shared: the rest of it is for its owner to back up.
_ONLY_SOFFIT = (f"--schema={STORE}", f"--schema={PUBLISHED}")
_ALL_BUT_STYLES = tuple(f"--exclude-table={gis.STYLE_TABLE}{end}" for end in ("", "_id_seq"))


def save_backup(settings: Settings, path: Path, bundles: Path) -> Manifest:
    """Back up the database and the folder of bundles to one file."""
    earlier = _earlier_backup(path)
    outside = settings.database_url is not None
    with open_database(settings) as engine:
        programs = EmbeddedPostgres(settings).install_clients()
        with engine.connect().execution_options(isolation_level="REPEATABLE READ") as connection:
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            snapshot = connection.scalar(sa.select(sa.func.pg_export_snapshot()))
            manifest = _describe(connection, bundles, outside)
            # After a lost disk, a nightly backup of the new home must not replace the good one.
            if earlier and any(earlier.rows.values()) and not any(manifest.rows.values()):
                raise BadInputError(
                    f"The database is empty and the backup in {path} is not: give another name"
                )
            options = ("--format=custom", "--compress=zstd", "--encoding=UTF8", "--no-privileges")
            options += (f"--snapshot={snapshot}", *(_ONLY_SOFFIT if outside else _ALL_BUT_STYLES))
            try:
                with replacing(path.resolve()) as draft:
                    clients = PgTools(programs, connection, draft.parent)
                    with clients.reading("pg_dump", *clients.connecting, *options) as dump:
                        archive.write(draft, manifest, dump, bundles)
            except BadInputError as error:
                raise BadInputError(f"Cannot back up the database: {error}") from error
    return manifest


def _earlier_backup(path: Path) -> Manifest | None:
    try:
        return archive.manifest_of(path) if path.exists() else None
    except BadInputError as error:
        raise BadInputError(f"{error}. It stays as it is: give another name") from error


def _describe(connection: sa.Connection, bundles: Path, outside: bool) -> Manifest:
    count = sa.select(sa.func.count())
    return Manifest(
        made_at=f"{datetime.datetime.now(datetime.UTC):%Y-%m-%d %H:%M:%S} UTC",
        revision=HEAD,
        postgis_schema=postgis_schema(connection),
        rows={
            table.name: connection.execute(count.select_from(table)).scalar_one()
            for table in metadata.tables.values()
        },
        styles=gis.read_styles(connection, only_published=outside),
        reader_rights=[] if outside else gis.read_reader_rights(connection),
        bundle_files=archive.list_bundle_files(bundles),
    )
