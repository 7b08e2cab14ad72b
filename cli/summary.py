"""The closing summary's tables, and where the results are."""

import shlex

from ..config.settings import Settings, load_settings
from ..infra.database import printable_url
from ..tasks import wording
from ..tasks.status import Record
from ..tasks.wording import plural
from .terminal import counts, say, table


def say_surveys(surveys: list[Record]) -> None:
    if not surveys:
        return
    say()
    table(
        ("Asset", "Survey", "Images", "Coverage", "State", "Defects"),
        (
            (
                s["asset_id"],
                wording.date(s),
                s["image_count"],
                wording.percent(s["coverage"]),
                wording.state(s),
                counts(s["classes"]),
            )
            for s in surveys
        ),
    )
    if count := sum(survey["ungraded_count"] for survey in surveys):
        say(f"{plural(count, 'crack')} with no scale, so no state: give --gsd-mm or --distance-m")
    if distances := [survey["fly_distance_m"] for survey in surveys if survey["fly_distance_m"]]:
        say(f"The pixels leave some cracks' grades open: next time, fly at {min(distances):g} m")
    if count := sum(survey["suspected_count"] for survey in surveys):
        say(f"{plural(count, 'suspected defect')} to be sounded or checked, and in no quantity")
    if count := sum(survey["uncounted_count"] for survey in surveys):
        say(f"{plural(count, 'finding')} kept but not counted: see the findings layer for why")


def say_worklist(worklist: list[Record]) -> None:
    say("Worklist")
    table(
        ("#", "Asset", "Name", "State", "Work", "Cost", "Why"),
        (
            (
                r["rank"],
                r["asset_id"],
                r["name"],
                wording.state(r),
                wording.work(r),
                wording.cost(r),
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
