"""The main job: from a source of imagery to condition records."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import UUID

import httpx
from prefect import flow, get_client, task
from prefect.artifacts import create_markdown_artifact
from prefect.exceptions import PrefectException
from prefect.runtime import flow_run
from prefect.states import Crashed
from prefect.utilities.annotations import quote

from ..config.errors import describe
from ..config.text import printable
from ..infra.storage import Source, open_source
from ..infra.worker_process import run_in_subprocess
from ..schemas.values import RunOptions
from ..tasks.assess.stage import update_records
from ..tasks.georeference.stage import georeference_images
from ..tasks.ingest import ledger
from ..tasks.ingest.discovery import discover
from ..tasks.ingest.runs import KILLED, Run, recorded_run
from ..tasks.publish.run_summary import RunSummary
from .context import current_context
from .retries import with_retries


@task(name="discover")
def discover_files(source: Source, run: Run, options: RunOptions) -> Any:  # noqa: ANN401
    site = current_context()
    run.ensure_lock()
    source.check()
    if options.rescan:
        ledger.reopen(site.engine, source.uri, site.bundle.id)
    if options.retry:
        ledger.reopen_failed(site.engine, source.uri)
    listing = ledger.register_files(site.engine, run.id, discover(source.entries()), options)
    ledger.close_gone(site.engine, source.uri, run.id)
    return quote(listing)  # Prefect need not walk through it.


@task(name="place")
def place_files(source: Source, listing: ledger.Listing, run: Run) -> list[str]:
    site = current_context()
    run.ensure_lock()
    decode = partial(run_in_subprocess, site.settings.hang_s)
    return georeference_images(
        site.engine, source, listing.documents, run.id, site.scratch, site.progress, decode
    )


@task(name="publish")
def publish_records() -> None:
    site = current_context()
    with site.engine.begin() as connection:
        update_records(connection, site.rules, site.progress)


@flow(name="soffit-inspection", flow_run_name="{source}", persist_result=False)
def inspect_source(source: str, options: RunOptions) -> RunSummary:
    try:
        summary = _inspect(source, options)
    except Exception as error:
        _leave_artifact([f"The run on {source} stopped: {describe(error)}"])
        raise
    _leave_artifact(summary.lines(160))
    return summary


def _inspect(uri: str, options: RunOptions) -> RunSummary:
    site = current_context()
    source, flow_run_id = open_source(uri, site.settings), flow_run.get_id()
    with recorded_run(site.engine, source.uri, site.bundle.id, flow_run_id) as run:
        _mark_crashed(run.killed)
        with site.engine.begin() as connection:
            named = [options.stated.asset_id] if options.stated.asset_id else []
            created = [each for each in named if ledger.add_asset(connection, each)]
        site.progress.stage("Listing files")
        listing = with_retries(discover_files)(source, run, options).unwrap()
        if listing.pending:
            from .batching import Job, take_pending  # A night with nothing new never loads it.

            job = Job(run.id, flow_run_id, source.uri, site.bundle.id, options)
            take_pending(job, source, listing.pending, run.ensure_lock)
        unwalked: Any = quote(listing)
        created += with_retries(place_files)(source, unwalked, run)
        with_retries(publish_records)()
        with site.engine.connect() as connection:
            return RunSummary.of(connection, run.id, source.uri, listing, created)


def _leave_artifact(lines: Iterable[str]) -> None:
    # As a block of code, so that no name of a file or an asset is read as Markdown.
    text = "".join(f"    {printable(line)}\n" for line in lines)
    create_markdown_artifact(f"# Summary\n\n{text}", "soffit-summary", "What the run took")


def _mark_crashed(flow_run_ids: list[str]) -> None:
    """Or Prefect would show a killed run, and its night, as running for ever."""
    for each in map(UUID, flow_run_ids):
        # It may have been on another Prefect server.
        with get_client(sync_client=True) as client, suppress(PrefectException, httpx.HTTPError):
            while each:
                found = client.read_flow_run(each)
                if found.state and found.state.is_running():
                    client.set_flow_run_state(each, Crashed(message=KILLED), force=True)
                parent = found.parent_task_run_id
                each = parent and client.read_task_run(parent).flow_run_id
