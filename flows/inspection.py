"""The main job: from a source of imagery to condition records."""

import shutil
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import State
from prefect.futures import PrefectFuture
from prefect.runtime import flow_run
from prefect.task_runners import ThreadPoolTaskRunner
from prefect.utilities.annotations import quote
from sqlalchemy.exc import OperationalError

from ..config.errors import PassingFaultError, describe
from ..config.progress import FileProgress
from ..models.runtimes import files_at_once, open_runtime
from ..schemas.values import Outcome, Stated
from ..tasks import ledger
from ..tasks.discover import SourceFile, discover
from ..tasks.publish import publish
from ..tasks.situate import situate_images
from ..tasks.sources import Source, open_source
from ..tasks.take import Taker
from .site import current_site


@dataclass(frozen=True)
class RunResult:
    run: int
    listing: ledger.Listing
    created_assets: list[str]


def _is_passing(_task: object, _run: object, state: State[Any]) -> bool:
    return isinstance(state.data, PassingFaultError | OperationalError)


_STEP: dict[str, Any] = {
    "cache_policy": NO_CACHE,  # The ledger says what is done.
    "retries": 2,
    "retry_delay_seconds": [1, 4],
    "retry_condition_fn": _is_passing,
}


@task(name="discover", **_STEP)
def discover_files(source: Source, run: int, stated: Stated, update: bool) -> ledger.Listing:
    return ledger.enter(current_site.get().engine, run, discover(source.entries()), stated, update)


@task(name="scan", task_run_name="file {file_id}", **_STEP)
def take_file(
    take: Callable[[int, FileProgress], None], file_id: int, progress: FileProgress
) -> None:
    take(file_id, progress)


@task(name="place", **_STEP)
def place_files(source: Source, documents: Sequence[SourceFile], run: int) -> list[str]:
    site = current_site.get()
    return situate_images(site.engine, source, documents, run, _scratch(), site.progress)


@task(name="publish", **_STEP)
def publish_records() -> None:
    site = current_site.get()
    with site.engine.begin() as connection:
        publish(connection, site.rules, site.progress)


_RUNNER: Any = ThreadPoolTaskRunner(max_workers=files_at_once())


@flow(name="soffit-inspection", task_runner=_RUNNER, persist_result=False)
def inspect_source(
    source: str, stated: Stated, update: bool = False, rescan: bool = False
) -> RunResult:
    site = current_site.get()
    origin = open_source(source, site.settings)
    with ledger.run_record(site.engine, origin.uri, site.bundle.id, flow_run.get_id()) as run:
        shutil.rmtree(_scratch())  # What a killed run left.
        with site.engine.begin() as connection:
            named = [stated.asset_id] if stated.asset_id else []
            created = [each for each in named if ledger.add_asset(connection, each)]
        site.progress.stage("Listing files")
        if rescan:
            ledger.reopen(site.engine, origin.uri, site.bundle.id)
        listing = discover_files(origin, run, stated, update)
        if listing.pending:
            _take_pending(origin, run, listing.pending, stated, update, rescan)
        documents: Any = quote(listing.documents)  # Prefect need not walk through them.
        created += place_files(origin, documents, run)
        publish_records()
    return RunResult(run, listing, created)


def _scratch() -> Path:
    (folder := current_site.get().settings.home / "scratch").mkdir(mode=0o700, exist_ok=True)
    return folder


def _take_pending(
    source: Source, run: int, count: int, stated: Stated, update: bool, rescan: bool
) -> None:
    site = current_site.get()
    site.progress.stage("Loading the model")
    runtime = open_runtime(site.bundle, site.settings.device, site.settings.cache)
    taker = Taker(site.engine, source, runtime, stated, update, _scratch(), rescan)

    site.progress.stage(f"Scanning with {runtime.name}", count)
    running: deque[tuple[int, FileProgress, PrefectFuture[None]]] = deque()
    for file_id in ledger.pending(site.engine, run):
        if len(running) >= 4 * files_at_once():  # So that memory is flat in the number of files.
            _settle(*running.popleft())
        progress = FileProgress(site.progress)
        running.append((file_id, progress, take_file.submit(taker.take, file_id, progress)))
    while running:
        _settle(*running.popleft())


def _settle(file_id: int, progress: FileProgress, future: PrefectFuture[None]) -> None:
    """Only a lost database stops the run. Any other failure is the file's, until the next run."""
    try:
        future.result()
    except OperationalError:
        raise
    except Exception as error:  # noqa: BLE001
        get_run_logger().exception("File %d failed", file_id)
        ledger.record(
            current_site.get().engine, file_id, Outcome.FAILED, describe(error), again=True
        )
    progress.finish()
