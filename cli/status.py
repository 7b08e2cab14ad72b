"""`soffit status`."""

import json
from argparse import Namespace

from ..config.settings import Settings
from ..config.text import counts_text
from ..infra.database import open_database
from ..tasks.publish.run_summary import failure_lines, unassigned_lines
from ..tasks.store import run_queries
from .terminal import say, say_all, show_progress, table


def status(arguments: Namespace, settings: Settings) -> int:
    with show_progress(), open_database(settings) as engine, engine.connect() as connection:
        runs, outcomes = run_queries.recent_runs(connection), run_queries.outcomes(connection)
        failures, unassigned = run_queries.failures(connection), run_queries.unassigned(connection)
    if arguments.json:
        report = {
            "runs": runs,
            "outcomes": outcomes,
            "failures": failures,
            "unassigned": unassigned,
        }
        print(json.dumps(report, indent=2, default=lambda moment: moment.isoformat()))
    elif not runs:
        say("No runs yet. Try `soffit demo`, or `soffit run SOURCE`.")
    else:
        table(("Run", "Started", "State", "Files", "Source"), map(_row, runs))
        say()
        say(f"All files: {counts_text(outcomes)}")
        say_all(failure_lines(failures))
        say_all(unassigned_lines(unassigned))
    return 0


def _row(run: run_queries.Record) -> tuple[object, ...]:
    started = run["started_at"].astimezone().strftime("%Y-%m-%d %H:%M")
    state = f"failed: {run['error']}" if run["error"] else run["state"]
    return run["id"], started, state, counts_text(run["counts"]), run["source"]
