"""Tells a webhook of failures and of new severe defects. What it did not take is sent again."""

import html
import logging
from contextlib import ExitStack
from typing import Any

import httpx
import sqlalchemy as sa

from ...config.errors import SoffitError, TransientError
from ...config.settings import Settings
from ...config.text import first_lines, plural, printable
from ...infra.database import open_database
from ...schemas import bulk
from ...schemas.locks import Lock, hold
from ...schemas.tables import alerts, files, runs
from ...schemas.values import Outcome
from ..store.run_queries import records
from ..store.runs import record_refusal
from .formatting import Record, size
from .run_summary import failure_lines

_LISTED = 100
_SEVERE = sa.text(
    "SELECT id, asset_id, class, severity, condition_state, length_m, max_width_mm, area_m2, "
    "gsd_mm FROM soffit.defects d WHERE (severity = 'severe' OR condition_state >= 3) "
    "AND NOT suspected AND gone_date IS NULL "
    f"AND NOT EXISTS (SELECT FROM {alerts.fullname} WHERE defect = d.id) "
    "ORDER BY condition_state DESC NULLS LAST, max_width_mm DESC NULLS LAST, id"
)
logging.getLogger("httpx").setLevel(logging.WARNING)  # It logs each address, and this is a secret.


def notify(settings: Settings, failure: Record | None) -> None:
    """Whatever it has not been told. A `failure` may have come before its run was recorded."""
    with ExitStack() as stack:
        try:
            engine = stack.enter_context(open_database(settings))
        except SoffitError as error:
            _send(settings, [failure or {"id": None, "source": "", "error": str(error)}], [], [])
            return
        if failure:
            record_refusal(engine, failure["source"], failure["error"])
        connection = stack.enter_context(engine.begin())
        ended = runs.c.finished_at.is_not(None) | runs.c.error.is_not(None)
        untold = sa.select(*runs.c["id", "source", "error"]).where(ended, ~runs.c.reported)
        hold(connection, Lock.REPORT)
        new = records(connection, untold.order_by(runs.c.id))
        stopped, ids = [run for run in new if run["error"]], [run["id"] for run in new]
        failed = sa.select(files.c.uri, files.c.reason).where(files.c.run.in_(ids))
        failed = failed.filter_by(outcome=Outcome.FAILED).order_by(files.c.uri)
        failures, severe = records(connection, failed), records(connection, _SEVERE)
        if stopped or failures or severe:
            _send(settings, stopped, failures, severe)
        connection.execute(runs.update().where(runs.c.id.in_(ids)).values(reported=True))
        bulk.insert(connection, alerts, [{"defect": defect["id"]} for defect in severe])


def _send(
    settings: Settings, stopped: list[Record], failures: list[Record], severe: list[Record]
) -> None:
    assert settings.webhook_url
    lines = [f"The run on {run['source']} stopped: {run['error']}" for run in stopped]
    if failures:
        lines += [f"{plural(len(failures), 'file')} failed", *failure_lines(failures)]
    if severe:
        said = [f"{each['asset_id']}: {each['class']}, {size(each)}" for each in severe]
        lines += [
            plural(len(severe), "new severe defect"),
            *first_lines(said, "see the review queue"),
        ]
    body: dict[str, Any] = {
        # Chat services read <...> as a link, or as a call to the whole channel.
        "text": html.escape("\n".join(map(printable, ["Soffit", *lines])), quote=False),
        "stopped_runs": stopped,
        "failure_count": len(failures),
        "failures": failures[:_LISTED],
        "severe_defect_count": len(severe),
        "severe_defects": severe[:_LISTED],
    }
    try:
        answer = httpx.post(settings.webhook_url.get_secret_value(), json=body, timeout=15)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise TransientError(f"The webhook cannot be reached: {type(error).__name__}") from None
    if not answer.is_success:
        raise TransientError(f"The webhook answered {answer.status_code}")
