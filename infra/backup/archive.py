"""The backup file: a zip of a manifest, a dump in pg_dump's custom format, and the bundles."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any
from zipfile import ZipFile

from pydantic import BaseModel

from ...config.errors import BadInputError, SoffitError
from ...schemas.migrate import HEAD

FORMAT = 1
DUMP = "database.dump"
BUNDLES = "bundles"
_MANIFEST = "soffit-backup.json"


class Manifest(BaseModel):
    """What a backup holds, and what restoring needs besides the dump."""

    format: int = FORMAT
    made_at: str
    revision: str  # Alembic's, of the tables.
    postgis_schema: str
    rows: dict[str, int]  # By table.
    styles: list[dict[str, Any]]  # Rows of QGIS's table, whose columns vary with its version.
    reader_rights: list[str]  # Such as `SELECT ON public.ours`.
    bundle_files: list[str]  # Relative to the bundles' folder.


def list_bundle_files(bundles: Path) -> list[str]:
    """List the files in the bundles' folder, except drafts, whose names start with a dot."""
    files = (path for entry in bundles.glob("[!.]*") for path in (entry, *entry.rglob("*")))
    return sorted(path.relative_to(bundles).as_posix() for path in files if path.is_file())


def write(path: Path, manifest: Manifest, dump: IO[bytes], bundles: Path) -> None:
    """Write a backup file that only its owner can read, and flush it to the disk."""
    path.touch(0o600)
    with path.open("wb") as stream:
        # The dump and the weights would not shrink, so members are only stored and checksummed.
        with ZipFile(stream, "w", strict_timestamps=False) as archive:
            archive.writestr(_MANIFEST, manifest.model_dump_json(indent=1))
            with archive.open(DUMP, "w", force_zip64=True) as member:
                shutil.copyfileobj(dump, member)
            for name in manifest.bundle_files:
                archive.write(bundles / name, f"{BUNDLES}/{name}")
        stream.flush()
        os.fsync(stream.fileno())  # A power cut must not leave an empty file in a good one's place.


@contextmanager
def _opened(path: Path) -> Iterator[ZipFile]:
    refusal = BadInputError(f"{path} is not a Soffit backup, or is damaged or cut short")
    if path.exists() and not path.is_file():
        raise refusal
    with path.open("rb") as stream:
        try:
            yield ZipFile(stream)
        except SoffitError:
            raise
        except Exception as error:  # Damage makes zipfile raise many kinds of error.
            raise refusal from error


def manifest_of(path: Path) -> Manifest:
    """Read a backup's manifest, and refuse one from a newer Soffit."""
    with _opened(path) as archive:
        fields = json.loads(archive.read(_MANIFEST))
        if fields["format"] > FORMAT or fields["revision"] > HEAD:
            raise BadInputError(f"A newer Soffit made {path}: upgrade Soffit")
        return Manifest.model_validate(fields)


def verify(path: Path) -> Manifest:
    """Check every member of a backup against its checksum, and return the manifest."""
    manifest = manifest_of(path)
    if any(".." in PurePosixPath(name).parts for name in manifest.bundle_files):
        raise BadInputError(f"{path} is not a Soffit backup: it names a file outside the home")
    with _opened(path) as archive:
        for name in _names(manifest):
            with archive.open(name) as member:
                while member.read(2**20):  # The checksum is compared at the end.
                    pass
    return manifest


def unpack(path: Path, manifest: Manifest, folder: Path) -> None:
    """Extract the dump and the bundles into a folder."""
    with ZipFile(path) as archive:
        archive.extractall(folder, _names(manifest))


def _names(manifest: Manifest) -> list[str]:
    return [DUMP, *(f"{BUNDLES}/{name}" for name in manifest.bundle_files)]
