"""`soffit status`."""

import json
from argparse import Namespace

from ..config.settings import Settings
from ..infra.database import open_database
from ..tasks import status as ledger
from ..tasks.wording import plural
from .terminal import counts, say, say_some, show_progress, table


def status(arguments: Namespace, settings: Settings) -> int:
    with show_progress(), open_database(settings) as engine, engine.connect() as connection:
        runs, outcomes = ledger.recent_runs(connection), ledger.outcomes(connection)
        failures, unassigned = ledger.failures(connection), ledger.unassigned(connection)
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
        say(f"All files: {counts(outcomes)}")
        say_failures(failures)
        say_unassigned(unassigned)
    return 0


def _row(run: ledger.Record) -> tuple[object, ...]:
    started = run["started_at"].astimezone().strftime("%Y-%m-%d %H:%M")
    state = f"failed: {run['error']}" if run["error"] else run["state"]
    return run["id"], started, state, counts(run["counts"]), run["source"]


def say_failures(failures: list[ledger.Record]) -> None:
    say_some(
        [f"failed: {each['uri']}: {each['reason']}" for each in failures], "`soffit status --json`"
    )


def say_placing(methods: dict[str, int], remarks: dict[str, int]) -> None:
    if methods:
        say(f"Images placed by: {counts(methods)}")
        lines = [f"{plural(count, 'image')}: {remark}" for remark, count in remarks.items()]
        say_some(lines, "see the remark column of the images layer")


def say_unassigned(unassigned: list[ledger.Record]) -> None:
    if unassigned:
        count = plural(len(unassigned), "image")
        say(f"{count} with no asset. Import an inventory, or: soffit assign ASSET PATH")
        say_some(
            [f"{each['uri']}: {each['reason']}" for each in unassigned], "`soffit status --json`"
        )
