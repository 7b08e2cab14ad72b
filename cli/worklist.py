"""`soffit worklist` and `soffit assess`."""

import logging
from argparse import Namespace

import sqlalchemy as sa

from ..config.grading import Rules
from ..config.settings import Settings
from ..config.text import plural
from ..infra.database import open_database
from ..tasks.assess.budget import within_budget
from ..tasks.store import run_queries
from .summary import say_worklist
from .terminal import say, show_progress

log = logging.getLogger(__name__)


def worklist(arguments: Namespace, settings: Settings) -> int:
    with show_progress(), open_database(settings) as engine, engine.connect() as connection:
        warn_of_other_rules(connection, settings)
        rows = run_queries.worklist(connection)
    if not rows:
        say("No asset has been surveyed yet. Try `soffit demo`, or `soffit run SOURCE`.")
    elif arguments.budget is None:
        say_worklist(rows)
    else:
        say_worklist(chosen := within_budget(rows, arguments.budget))
        spent, funded = sum(row["cost"] for row in chosen), {row["id"] for row in chosen}
        say()
        say(f"{plural(len(chosen), 'job')} for {spent:,.0f} of {arguments.budget:,.0f}")
        if left := [row for row in rows if row["cost"] != 0 and row["id"] not in funded]:
            say(f"{plural(len(left), 'job')} left out, the first at rank {left[0]['rank']}")
    return 0


def warn_of_other_rules(connection: sa.Connection, settings: Settings) -> None:
    if run_queries.assessed_otherwise(connection, Rules.of(settings).label):
        log.info(
            "These records follow another profile or cost table: `soffit assess` applies yours"
        )


def assess(_: Namespace, settings: Settings) -> int:
    from ..tasks.assess.stage import update_records

    rules = Rules.of(settings)
    with (
        show_progress() as progress,
        open_database(settings) as engine,
        engine.begin() as connection,
    ):
        count = update_records(connection, rules, progress)
    say(f"Assessed {plural(count, 'asset')} again. All follow {rules.label}")
    return 0
