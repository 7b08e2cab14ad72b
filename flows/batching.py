"""Takes a run's files in batches, on this machine's threads or on a Dask cluster."""

import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

from prefect import task
from prefect.futures import PrefectFuture
from prefect.task_runners import ThreadPoolTaskRunner
from sqlalchemy.exc import DBAPIError

from ..config.errors import BadInputError, SoffitError, TransientError, describe
from ..config.progress import FileProgress
from ..infra.database import is_lost
from ..infra.storage import Source, open_source
from ..models.bundles.registry import ModelRegistry
from ..schemas.values import Outcome, RunOptions
from ..tasks.ingest import ledger, runs
from ..tasks.scan.process_file import FileProcessor
from ..tasks.scan.worker_pool import WorkerPool, plan_workers, slots
from .context import current_context
from .retries import with_retries

_MOST_IN_A_BATCH = 8  # A task costs Prefect a part of what a photo does, and Dask more.
_LOOK_S = 10
_scanners: dict[str, WorkerPool] = {}  # By bundle. A Dask worker keeps its own from run to run.
_lock = threading.Lock()


@dataclass(frozen=True)
class Job:
    """All that a worker is told."""

    run: int
    flow_run_id: str | None
    source: str
    bundle: str
    options: RunOptions


@lru_cache(1)
def _taker(job: Job) -> FileProcessor:
    site = current_context()
    if not runs.is_known(site.engine, job.run, job.flow_run_id):
        raise BadInputError("A Dask worker has another database: give it this run's database_url")
    source, scan = open_source(job.source, site.settings), _scanners_for(job.bundle).scan
    return FileProcessor(site.engine, source, scan, job.bundle, job.options, site.scratch)


def _scanners_for(bundle: str) -> WorkerPool:
    site = current_context()
    if bundle not in _scanners:
        while _scanners:
            _scanners.popitem()[1].close()
        own = (
            site.bundle
            if site.bundle.id == bundle
            else ModelRegistry(site.settings.home).find(bundle)
        )
        _scanners[bundle] = WorkerPool(own, site.settings)
    return _scanners[bundle]


def _take_all(job: Job, ids: list[int]) -> None:
    with _lock:
        taker = _taker(job)
    fault = None
    for file_id in ids:
        try:
            if taker.take(file_id, progress := FileProgress(current_context().progress)):
                progress.finish()
        except TransientError as error:
            fault = error
            taker.source.check()  # If it is only this file, the others need not wait.
    if fault:
        raise fault


@task(name="queue")
def list_pending(run: int) -> Sequence[int]:
    return ledger.pending(current_context().engine, run)


@task(name="scan")
def take_files(job: Job, ids: list[int]) -> None:
    """A retry passes over the files that have their outcome."""
    _take_all(job, ids)  # Dask copies a task with all that it names, so it names only this.


@contextmanager
def _on_threads(job: Job, count: int) -> Iterator[tuple[Any, Callable[[], int]]]:
    """A task runner, and how many tasks it can run at once just now."""
    site = current_context()
    site.progress.stage("Loading the model")
    with ExitStack() as stack:
        stack.callback(_scanners.clear)
        runner = stack.enter_context(ThreadPoolTaskRunner(max_workers=slots(site.settings)))
        # They close first, so that no thread goes on with its batch.
        scanners = stack.enter_context(closing(_scanners_for(job.bundle)))
        site.progress.stage(f"Scanning with {scanners.ready()}", count)
        yield runner, lambda: slots(site.settings)


@contextmanager
def _on_dask(count: int) -> Iterator[tuple[Any, Callable[[], int]]]:
    from prefect_dask.task_runners import DaskTaskRunner

    from ..infra.dask_cluster import local_cluster, thread_count

    site = current_context()
    site.progress.stage("Reaching the Dask cluster")
    with ExitStack() as stack:
        if (where := site.settings.dask or "").isdigit():
            cluster = local_cluster(plan_workers(site.settings, int(where)), site.scratch)
            runner = DaskTaskRunner(cluster=stack.enter_context(cluster))
        else:
            runner = DaskTaskRunner(address=where)
        stack.enter_context(runner)
        thread_count(runner)
        site.progress.stage("Scanning on Dask", count)
        yield runner, lambda: thread_count(runner)


def take_pending(job: Job, source: Source, count: int, ensure_lock: Callable[[], None]) -> None:
    site = current_context()
    waiting = iter(with_retries(list_pending)(job.run))
    running: dict[PrefectFuture[None], list[int]] = {}
    ended, helped = queue.SimpleQueue[PrefectFuture[None]](), True
    with _on_dask(count) if site.settings.dask else _on_threads(job, count) as (runner, room):
        while True:
            # Only a few are ahead of the workers, so that memory is flat in the number of files.
            while len(running) < 2 * (at_once := room()):
                size = min(max(count // (4 * at_once), 1), _MOST_IN_A_BATCH)
                if not (ids := list(islice(waiting, size))):
                    break
                count -= len(ids)
                # Once waiting has not helped, a fault of every file is not waited out for each.
                step = with_retries(take_files, retries=None if helped else 0)
                future = runner.submit(step, {"job": job, "ids": ids})
                running[future] = ids
                future.add_done_callback(ended.put)
            if not running:
                return
            with suppress(queue.Empty):
                future = ended.get(timeout=_LOOK_S)
                helped = _settle(source, future, ids := running.pop(future))
                site.progress.advance(len(ids) if site.settings.dask else 0)
            with suppress(DBAPIError):  # The tasks wait for the database, and say if it stays down.
                ensure_lock()


def _settle(source: Source, future: PrefectFuture[None], ids: list[int]) -> bool:
    """Whether the batch went through. A service that stays down stops the run instead."""
    engine = current_context().engine
    try:
        future.result()
        return True
    except TransientError as error:
        source.check()
        for file_id in ids:
            ledger.record(engine, file_id, Outcome.FAILED, str(error), again=True)
    except SoffitError:
        raise
    except Exception as error:
        if not is_lost(error) and type(error).__name__ != "KilledWorker":
            raise TransientError(f"A worker failed: {describe(error)}") from error
        for file_id in ids:  # If the database can record this, the fault may be a file's.
            ledger.record_crash(engine, file_id, describe(error))
    return False
