"""Tells a webhook of failures and of new severe defects. What it did not take is sent again."""

import html
import logging
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import httpx

from ...config.errors import SoffitError, TransientError
from ...config.settings import Settings
from ...config.text import first_lines, plural, printable
from ...infra.database import open_database
from ..store.alerts import EndedRun, SevereDefect, claim_news
from ..store.assessments import Unassessed, unassessed
from ..store.run_queries import Failure, failures
from ..store.runs import record_refusal
from .formatting import size
from .run_summary import failure_lines, unassessed_lines

_MAX_LISTED = 100
logging.getLogger("httpx").setLevel(logging.WARNING)  # It logs each address, and this is a secret.


def notify(settings: Settings, failure: Mapping[str, Any] | None) -> None:
    """Send the webhook whatever it has not been told.

    `failure` holds the fields of an `EndedRun`, which may have failed before it was recorded.
    """
    with ExitStack() as stack:
        try:
            engine = stack.enter_context(open_database(settings))
        except SoffitError as error:
            run = EndedRun(**failure) if failure else EndedRun(None, "", str(error))
            return _send(settings, [run], [], [], [])
        if failure:
            record_refusal(engine, failure["source"], failure["error"])
        connection = stack.enter_context(engine.begin())
        ended, severe = claim_news(connection)
        stopped = [run for run in ended if run.error]
        failed = failures(connection, [run.id for run in ended if run.id])
        assets = unassessed(connection) if ended else []
        if stopped or failed or severe or assets:
            _send(settings, stopped, failed, severe, assets)


def _send(
    settings: Settings,
    stopped: list[EndedRun],
    failed: list[Failure],
    severe: list[SevereDefect],
    assets: list[Unassessed],
) -> None:
    assert settings.webhook_url
    lines = ["Soffit", *(f"The run on {run.source} stopped: {run.error}" for run in stopped)]
    if failed:
        lines += [f"{plural(len(failed), 'file')} failed", *failure_lines(failed)]
    lines += unassessed_lines(assets)
    if severe:
        lines.append(plural(len(severe), "new severe defect"))
        listed = [f"{each.asset_id}: {each.class_}, {size(each)}" for each in severe]
        lines += first_lines(listed, "see the review queue")
    body = {
        # Chat services read <...> as a link, or as a call to the whole channel.
        "text": html.escape("\n".join(map(printable, lines)), quote=False),
        "stopped_runs": [vars(run) for run in stopped],
        "failure_count": len(failed),
        "failures": [{"uri": each.uri, "reason": each.reason} for each in failed[:_MAX_LISTED]],
        "unassessed_assets": [vars(each) for each in assets[:_MAX_LISTED]],
        "severe_defect_count": len(severe),
        "severe_defects": [
            {name.removesuffix("_"): value for name, value in vars(defect).items()}
            for defect in severe[:_MAX_LISTED]
        ],
    }
    try:
        answer = httpx.post(settings.webhook_url.get_secret_value(), json=body, timeout=15)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise TransientError(f"The webhook cannot be reached: {type(error).__name__}") from None
    if not answer.is_success:
        raise TransientError(f"The webhook answered {answer.status_code}")
