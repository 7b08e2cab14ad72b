"""The closing summary's tables, and where the results are."""

import shlex

from ..config.settings import Settings, load_settings
from ..infra.database import printable_url
from ..tasks.status import Record
from .terminal import counts, plural, say, table


def _state(record: Record) -> str:
    worst, possible = record["worst_state"], record["possible_state"]
    if worst is None:
        if record["defect_count"]:
            return "ungraded"
        aside = record["uncounted_count"] or record["suspected_count"]
        return "none counted" if aside else "none found"
    return f"CS{worst}" if possible == worst else f"CS{worst} to CS{possible}"


def _date(record: Record) -> str:
    return f"{record['date']}{' (assumed)' if record['date_assumed'] else ''}"


def _coverage(record: Record) -> str:
    return "unknown" if record["coverage"] is None else f"{record['coverage']:.0%}"


def say_surveys(surveys: list[Record]) -> None:
    if not surveys:
        return
    say()
    table(
        ("Asset", "Survey", "Images", "Coverage", "State", "Defects"),
        (
            (
                s["asset_id"],
                _date(s),
                s["image_count"],
                _coverage(s),
                _state(s),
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
        say(f"{plural(count, 'suspected delamination')} to be sounded, and in no quantity")
    if count := sum(survey["uncounted_count"] for survey in surveys):
        say(f"{plural(count, 'finding')} kept but not counted: see the findings layer for why")


def _work(row: Record) -> str:
    return row["action"] + (f", {row['quantity']:,.2f} {row['unit']}" if row["quantity"] else "")


def _cost(row: Record) -> str:
    return "unknown" if row["cost"] is None else f"{row['cost']:,.0f} {row['currency']}"


def say_worklist(worklist: list[Record]) -> None:
    say("Worklist")
    table(
        ("#", "Asset", "Name", "State", "Work", "Cost", "Why"),
        (
            (r["rank"], r["asset_id"], r["name"], _state(r), _work(r), _cost(r), r["reason"])
            for r in worklist
        ),
    )


def say_where(settings: Settings) -> None:
    elsewhere = settings.home != load_settings().home
    command = f"soffit --home {shlex.quote(str(settings.home))}" if elsewhere else "soffit"
    say()
    say(f"Results: schema 'soffit' in {printable_url(settings)}")
    say(f"To open them in a GIS: {command} export defects defects.gpkg")
    if settings.database_url is None:
        say(f"The database runs until: {command} db stop")
