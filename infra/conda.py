"""Installs programs from conda-forge by a list of file names and hashes, with no solver."""

import asyncio
import logging
import os
import shutil
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..config.errors import TransientError, first_line

log = logging.getLogger(__name__)


def install(lock: Path, prefix: Path, cache: Path) -> None:
    """Make `prefix` hold just the packages in `lock`, whose lines are `sha256  subdir/file`."""
    # The programs have their own path built in, so a prefix that was moved is installed again.
    marker = prefix / "installed.txt"
    wanted = f"{prefix}\n{lock.read_text()}"
    if marker.exists() and marker.read_text() == wanted:
        return
    import rattler

    log.info("Installing %s from conda-forge into %s (once)", lock.stem, prefix)
    channel = rattler.Channel("conda-forge").base_url
    records = []
    for digest, path in map(str.split, lock.read_text().splitlines()):
        subdir, file_name = path.split("/")
        stem = file_name.removesuffix(".conda").removesuffix(".tar.bz2")
        name, version, build = stem.rsplit("-", 2)
        package = rattler.PackageRecord(
            name, version, rattler.BuildString(build), 0, subdir, sha256=bytes.fromhex(digest)
        )
        records.append(rattler.RepoDataRecord(package, file_name, channel + path, channel))
    shutil.rmtree(prefix, ignore_errors=True)
    umask = os.umask(0o022)  # Another user may have to run them.
    try:
        _run(rattler.install(records, prefix, cache / "conda", show_progress=False))
    except Exception as error:
        cause = first_line(error)
        raise TransientError(f"Cannot install {lock.stem} from conda-forge: {cause}") from error
    finally:
        os.umask(umask)
    marker.write_text(wanted)


def _run(job: Coroutine[object, object, None]) -> None:
    """Run a coroutine without touching the caller's event loop, such as a notebook's."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(job)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, job).result()
