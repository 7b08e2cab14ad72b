"""Temporary folders, and files that are replaced whole or not at all."""

import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout


@contextmanager
def scratch_folder(home: Path) -> Iterator[Path]:
    """Yield a private temporary folder in the home, after removing those of dead processes."""
    home.mkdir(parents=True, exist_ok=True)
    root = home / "scratch"
    root.mkdir(mode=0o700, exist_ok=True)
    for stale in root.glob("*.lock"):
        with suppress(Timeout), FileLock(stale, blocking=False):
            _remove(stale)
    folder = root / uuid.uuid4().hex
    lock = folder.with_suffix(".lock")
    with FileLock(lock, thread_local=False):
        folder.mkdir()
        try:
            yield folder
        finally:
            _remove(lock)


def _remove(lock: Path) -> None:
    shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
    lock.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".soffit-", dir=path.parent) as folder:
        draft = Path(folder) / path.name
        yield draft
        draft.replace(path)
