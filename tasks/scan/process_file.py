"""Takes one file of the ledger from its source to stored findings, in one transaction."""

import errno
import hashlib
import logging
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

import sqlalchemy as sa

from ...config.errors import BadInputError, TransientError, describe
from ...infra.database import is_lost
from ...infra.storage import RefusedError, Source
from ...schemas.locks import Lock, hold, holding
from ...schemas.values import Outcome, Overrides, RunOptions, SourceFile
from ..ingest.discovery import current_version, download
from ..merge.sample_points import samples_of
from ..raster.reader import NotImageryError
from ..store import files, images
from ..store.findings import add_findings
from ..store.keypoints import add_keypoints
from .same_picture import is_same_picture
from .scan_file import ScanResult
from .worker_pool import CannotScanError

log = logging.getLogger(__name__)
OnProgress = Callable[[float], None]


class _ChangedError(Exception):
    """What was read may be a mix of two versions."""


@dataclass(frozen=True)
class FileProcessor:
    """Processes the pending files of one run."""

    engine: sa.Engine
    source: Source
    scan: Callable[[Path, str, OnProgress], ScanResult]  # Of a downloaded file, and its own name.
    bundle: str
    options: RunOptions
    scratch: Path

    def process(self, file_id: int, on_progress: OnProgress = lambda _: None) -> bool:
        """Scan a file and record its outcome, or raise a transient fault. False if it had one."""
        if (file := files.pending_file(self.engine, file_id)) is None:
            return False
        try:
            with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
                self._process(file_id, file, download(self.source, file, Path(folder)), on_progress)
        except Exception as error:
            if is_lost(error) or isinstance(error, CannotScanError):
                raise
            self._record_failure(file_id, file, error)
        return True

    def _process(self, file_id: int, file: SourceFile, path: Path, on_progress: OnProgress) -> None:
        sha256, bundle = _content_hash(path), self.bundle if self.options.rescan else None
        # A copy, or the same file in the hands of a dead run's worker, waits and finds it done.
        with self.engine.connect() as connection, holding(connection, Lock.CONTENT, sha256):
            with connection.begin():
                image = images.find_image(connection, sha256, bundle)
            scanned = None if image else self.scan(path, PurePosixPath(file.uri).name, on_progress)
            if current_version(self.source, file) != file.version:
                raise _ChangedError
            with connection.begin():
                hold(connection, Lock.ASSESS)
                if scanned:
                    overrides = self.options.overrides
                    image = save_scan(connection, sha256, self.bundle, file, overrides, scanned)
                assert image
                before = files.image_in(connection, file_id)
                same = before not in (None, image) and is_same_picture(
                    connection, before or 0, image
                )
                files.link_file(connection, file_id, image, same)
                if not scanned:
                    images.apply_overrides(connection, [image], self.options)

    def _record_failure(self, file_id: int, file: SourceFile, error: Exception) -> None:
        record = partial(files.record_outcome, self.engine, file_id)
        version = current_version(self.source, file)
        if version is None:
            self.source.check()  # All of it may be gone, as when a share is unmounted.
            record(Outcome.SKIPPED, files.GONE, again=True)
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
            files.record_crash(self.engine, file_id, describe(error))


def save_scan(
    connection: sa.Connection,
    sha256: str,
    bundle: str,
    file: SourceFile,
    overrides: Overrides,
    scanned: ScanResult,
) -> int | None:
    """Store an image with its findings, unless a copy got there first. Return the image's id."""
    image = images.ScannedImage(scanned.metadata, overrides, scanned.valid_px)
    key = images.add_image(connection, sha256, bundle, file.modified_on, image, scanned.preview)
    if key is None:
        return images.find_image(connection, sha256, bundle)
    add_findings(connection, key, scanned.found, map(samples_of, scanned.found), scanned.crops())
    if scanned.keypoints:
        add_keypoints(connection, key, scanned.keypoints)
    return key


def _content_hash(image: Path) -> str:
    """Hash an image and then its sidecars: the same pixels somewhere else are another image."""
    digest = hashlib.sha256()
    for path in (image, *sorted(set(image.parent.iterdir()) - {image})):
        with path.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()
