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
    if count := sum(survey["suspected_count"] for survey in surveys):
        say(f"{plural(count, 'suspected delamination')} to be sounded, and in no quantity")
    if count := sum(survey["uncounted_count"] for survey in surveys):
        say(f"{plural(count, 'finding')} kept but not counted: see the findings layer for why")


def say_worklist(worklist: list[Record]) -> None:
    say()
    say("Worklist")
    table(
        ("#", "Asset", "Name", "State", "Coverage", "Defects", "Widest"),
        (
            (
                *(row["rank"], row["asset_id"], row["name"], _state(row), _coverage(row)),
                *(row["defect_count"], row["max_width_mm"] and f"{row['max_width_mm']:.1f} mm"),
            )
            for row in worklist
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
