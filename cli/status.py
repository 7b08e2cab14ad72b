"""`soffit status`."""

import json

from ..config.text import counts_text, plural
from .options import AsJson
from .site import Site, transaction
from .terminal import say, say_all, table


def status(*, as_json: AsJson = False, site: Site) -> None:
    """Show runs, outcomes and failures."""
    from ..tasks.publish.run_summary import failure_lines, unassessed_lines, unassigned_lines
    from ..tasks.store import assessments, run_queries, withdrawals

    with transaction(site.settings()) as (connection, _):
        runs = run_queries.recent_runs(connection)
        outcomes = run_queries.outcomes(connection)
        failures = run_queries.failures(connection)
        unassigned = run_queries.unassigned(connection)
        unassessed = assessments.unassessed(connection)
        withdrawn = withdrawals.count_withdrawn(connection)
    if as_json:
        report = {
            "runs": [vars(run) | {"state": run.state} for run in runs],
            "outcomes": outcomes,
            "failures": [vars(each) for each in failures],
            "unassigned": [vars(each) for each in unassigned],
            "unassessed": [vars(each) for each in unassessed],
            "withdrawn": withdrawn,
        }
        print(json.dumps(report, indent=2, default=lambda moment: moment.isoformat()))
    elif not runs:
        say("No runs yet. Try `soffit demo`, or `soffit run SOURCE`.")
    else:
        rows = []
        for run in runs:
            started = run.started_at.astimezone().strftime("%Y-%m-%d %H:%M")
            state = f"failed: {run.error}" if run.error else run.state
            rows.append((run.id, started, state, counts_text(run.counts), run.source))
        table(("Run", "Started", "State", "Files", "Source"), rows)
        say()
        say(f"All files: {counts_text(outcomes)}")
        say_all(failure_lines(failures))
        say_all(unassigned_lines(unassigned))
        say_all(unassessed_lines(unassessed))
        if withdrawn:
            say(f"{plural(withdrawn, 'image')} withdrawn: see `soffit reinstate --help`")
