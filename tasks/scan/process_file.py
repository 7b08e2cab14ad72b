"""Takes one file of the ledger from its source to stored findings, in one transaction."""

import errno
import hashlib
import logging
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import sqlalchemy as sa

from ...config.errors import BadInputError, TransientError, describe
from ...infra.database import is_lost
from ...infra.storage import RefusedError, Source
from ...schemas.locks import Lock, hold, holding
from ...schemas.values import Outcome, RunOptions, SourceFile
from ..ingest import ledger
from ..ingest.discovery import current_version, download
from ..raster.reader import NotImageryError
from ..store import images as store
from .findings import OnProgress
from .scan_file import ScanResult
from .worker_pool import CannotScanError

log = logging.getLogger(__name__)


class _ChangedError(Exception):
    """What was read may be a mix of two versions."""


@dataclass(frozen=True)
class FileProcessor:
    engine: sa.Engine
    source: Source
    scan: Callable[[Path, str, OnProgress], ScanResult]  # Of a staged file, and its own name.
    bundle: str
    options: RunOptions
    scratch: Path

    def take(self, file_id: int, on_progress: OnProgress = lambda _: None) -> bool:
        """Record the file's outcome, unless a passing fault is raised. False if it had one."""
        if (file := ledger.waiting_file(self.engine, file_id)) is None:
            return False
        try:
            with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
                self._take(file_id, file, download(self.source, file, Path(folder)), on_progress)
        except Exception as error:
            if is_lost(error) or isinstance(error, CannotScanError):
                raise
            self._record(file_id, file, error)
        return True

    def _take(self, file_id: int, file: SourceFile, path: Path, on_progress: OnProgress) -> None:
        sha256, options = _content_hash(path), self.options
        # A copy, or the same file in the hands of a dead run's worker, waits and finds it done.
        with self.engine.connect() as connection, holding(connection, Lock.CONTENT, sha256):
            with connection.begin():
                image = store.find_image(
                    connection, sha256, self.bundle if options.rescan else None
                )
            name = PurePosixPath(file.uri).name
            scanned = None if image else self.scan(path, name, on_progress)
            if current_version(self.source, file) != file.version:
                raise _ChangedError
            with connection.begin():
                hold(connection, Lock.ASSESS)
                if scanned:
                    stated = store.stated_before(
                        connection, file_id, scanned.metadata, options.stated
                    )
                    image = store.add_image(
                        connection, (sha256, self.bundle), file, stated, scanned
                    )
                assert image
                store.link_file(connection, file_id, image)
                if not scanned:
                    ledger.apply_overrides(connection, [image], options)

    def _record(self, file_id: int, file: SourceFile, error: Exception) -> None:
        def record(outcome: Outcome, reason: str, again: bool = False) -> None:
            ledger.record(self.engine, file_id, outcome, reason, again)

        version = current_version(self.source, file)
        if version is None:
            self.source.check()  # All of it may be gone, as when a share is unmounted.
            record(Outcome.SKIPPED, ledger.GONE, again=True)
        elif version != file.version or isinstance(error, _ChangedError):
            record(Outcome.PENDING, "It changed while it was read. The next run takes it")
        elif isinstance(error, NotImageryError):
            record(Outcome.SKIPPED, str(error))
        elif isinstance(error, BadInputError):
            record(Outcome.FAILED, str(error))
        elif isinstance(error, RefusedError):
            record(Outcome.FAILED, str(error), again=True)
        elif isinstance(error, OSError) and error.errno in (errno.EACCES, errno.ENOSPC):
            record(Outcome.FAILED, f"Cannot read it: {error.strerror}", again=True)
        elif isinstance(error, OSError):
            raise TransientError(f"Cannot read it: {error.strerror or error}") from error
        elif isinstance(error, TransientError):
            raise error
        else:
            log.debug("%s failed", file.uri, exc_info=error)
            ledger.record_crash(self.engine, file_id, describe(error))


def _content_hash(image: Path) -> str:
    """Of the image and then its sidecars: the same pixels somewhere else are another image."""
    digest = hashlib.sha256()
    for path in (image, *sorted(set(image.parent.iterdir()) - {image})):
        with path.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()
