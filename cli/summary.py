"""The worklist, and where the results are."""

import shlex

from ..config.settings import Settings, load_settings
from ..infra.database import printable_url
from ..tasks.publish import formatting
from ..tasks.store.run_queries import Record
from .terminal import say, table


def say_worklist(worklist: list[Record]) -> None:
    say("Worklist")
    table(
        ("#", "Asset", "Name", "State", "Work", "Cost", "Why"),
        (
            (
                r["rank"],
                r["asset_id"],
                r["name"],
                formatting.state(r),
                formatting.work(r),
                formatting.cost(r),
                r["reason"],
            )
            for r in worklist
        ),
    )


def say_where(settings: Settings) -> None:
    elsewhere = settings.home != load_settings().home
    command = f"soffit --home {shlex.quote(str(settings.home))}" if elsewhere else "soffit"
    say()
    say(f"Results: schema 'soffit' in {printable_url(settings)}")
    say(f"To see them on a map: {command} serve")
    say(f"To open them in a GIS: {command} export defects defects.gpkg")
    if settings.database_url is None:
        say(f"The database runs until: {command} db stop")
