"""Puts a backup into a database that holds nothing of Soffit's yet: all of it, or none."""

import re
import tempfile
from importlib.resources import files
from pathlib import Path

import sqlalchemy as sa

from ... import schemas
from ...config.errors import BadInputError
from ...config.settings import Settings
from ...schemas.layers import PUBLISHED
from ...schemas.locks import Lock
from ...schemas.tables import STORE, metadata
from ..database import open_database, printable_url
from ..pg_tools import PgTools
from ..postgres import EmbeddedPostgres
from . import archive, gis
from .archive import Manifest
from .script import write_dump

_TABLES = ", ".join(metadata.tables)


def restore_backup(settings: Settings, path: Path, bundles: Path) -> Manifest:
    """Restore a backup's database in one transaction, and its bundles into `bundles`."""
    manifest = archive.verify(path)
    with open_database(settings) as engine:
        programs = EmbeddedPostgres(settings).install_clients()
        with (
            tempfile.TemporaryDirectory(prefix=".restore-", dir=settings.home) as scratch,
            # Outside a transaction, so that it holds no lock for the script to wait on.
            engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection,
        ):
            folder = Path(scratch)
            archive.unpack(path, manifest, folder)
            try:
                _load(connection, PgTools(programs, connection, folder), folder, manifest)
            except BadInputError as error:
                message = f"Nothing was restored into {printable_url(settings)}: {error}"
                raise BadInputError(message) from error
            _move_bundles(folder / archive.BUNDLES, bundles)
    with open_database(settings) as engine, engine.begin() as connection:  # This migrates it.
        connection.exec_driver_sql(f"ANALYZE {_TABLES}")
    return manifest


def _load(connection: sa.Connection, clients: PgTools, folder: Path, manifest: Manifest) -> None:
    ending = gis.styles_script(connection, manifest.styles)
    ending += gis.rights_script(connection, manifest.reader_rights)
    # Without this comment on the schema, opening the database renews the views and their grants.
    ending += f"COMMENT ON SCHEMA {PUBLISHED} IS NULL;".encode()
    with clients.transaction() as script:
        script.write(_drop_empty_tables_sql().encode())
        write_dump(connection, clients, folder / archive.DUMP, manifest.postgis_schema, script)
        script.write(ending)


def _drop_empty_tables_sql() -> str:
    """Return SQL that drops Soffit's tables, and fails if they have rows or other dependants."""
    holds_data = " OR ".join(f"EXISTS (SELECT FROM {table})" for table in metadata.tables)
    check = f"""DO $$ BEGIN IF {holds_data} THEN
        RAISE 'it already holds data. Restore into a new home, or an empty database';
    END IF; END $$"""
    views = re.findall(r"REPLACE VIEW (\S+)", (files(schemas) / "sql/views.sql").read_text("utf-8"))
    # The first check avoids locking a database that is in use. The second, under the lock, decides.
    return f"""{check};
        SELECT pg_advisory_xact_lock({int(Lock.MIGRATE)});
        LOCK {_TABLES};
        {check};
        DROP VIEW {", ".join(views)};
        DROP TABLE {_TABLES}, {STORE}.alembic_version;
        DROP SCHEMA {PUBLISHED}, {STORE};
    """


def _move_bundles(unpacked: Path, bundles: Path) -> None:
    """Move the bundles in. Each is named for its content, so one that exists already stays."""
    for entry in sorted(unpacked.glob("*"), key=Path.is_file):  # The file that chooses one is last.
        bundles.mkdir(exist_ok=True)
        if not (bundles / entry.name).is_dir():
            entry.replace(bundles / entry.name)
