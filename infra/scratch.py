"""Room for the files in work. What a killed process left is removed by the next."""

import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout


@contextmanager
def scratch_folder(home: Path) -> Iterator[Path]:
    home.mkdir(parents=True, exist_ok=True)
    (root := home / "scratch").mkdir(mode=0o700, exist_ok=True)
    for left in root.glob("*.lock"):
        with suppress(Timeout), FileLock(left, blocking=False):
            _remove(left)
    with FileLock(lock := root / f"{uuid.uuid4().hex}.lock", thread_local=False):
        (folder := lock.with_suffix("")).mkdir()
        try:
            yield folder
        finally:
            _remove(lock)


def _remove(lock: Path) -> None:
    shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
    lock.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft, which takes the file's place only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".soffit-", dir=path.parent) as folder:
        yield (draft := Path(folder) / path.name)
        draft.replace(path)
