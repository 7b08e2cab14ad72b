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
DUMP, BUNDLES = "database.dump", "bundles"
_MANIFEST = "soffit-backup.json"


class Manifest(BaseModel):
    format: int = FORMAT
    made_at: str
    revision: str  # Of the tables.
    postgis_schema: str
    rows: dict[str, int]  # By table.
    styles: list[dict[str, Any]]
    reader_rights: list[str]  # Such as `SELECT ON public.ours`.
    bundle_files: list[str]  # Within the shelf.


def shelved(shelf: Path) -> list[str]:
    """A name that starts with a dot is a draft."""
    files = (path for entry in shelf.glob("[!.]*") for path in (entry, *entry.rglob("*")))
    return sorted(path.relative_to(shelf).as_posix() for path in files if path.is_file())


def write(path: Path, manifest: Manifest, dump: IO[bytes], shelf: Path) -> None:
    path.touch(0o600)
    with path.open("wb") as stream:
        # The dump and the weights would not shrink, so members are only stored and checksummed.
        with ZipFile(stream, "w", strict_timestamps=False) as archive:
            archive.writestr(_MANIFEST, manifest.model_dump_json(indent=1))
            with archive.open(DUMP, "w", force_zip64=True) as member:
                shutil.copyfileobj(dump, member)
            for name in manifest.bundle_files:
                archive.write(shelf / name, f"{BUNDLES}/{name}")
        stream.flush()
        os.fsync(stream.fileno())  # Or a power cut could leave an empty file in a good one's place.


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
        except Exception as error:  # Damage makes zipfile raise a dozen kinds.
            raise refusal from error


def manifest_of(path: Path) -> Manifest:
    with _opened(path) as archive:
        fields = json.loads(archive.read(_MANIFEST))
        if fields["format"] > FORMAT or fields["revision"] > HEAD:
            raise BadInputError(f"A newer Soffit made {path}: upgrade Soffit")
        return Manifest.model_validate(fields)


def verified(path: Path) -> Manifest:
    """Reads the whole file."""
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
    with ZipFile(path) as archive:
        archive.extractall(folder, _names(manifest))


def _names(manifest: Manifest) -> list[str]:
    return [DUMP, *(f"{BUNDLES}/{name}" for name in manifest.bundle_files)]
