"""What the report says. The two formats only lay it out."""

import datetime

import sqlalchemy as sa

from ....config.errors import BadInputError
from ....config.settings import Settings
from ....config.text import plural
from ....schemas.styles import STATE_COLOURS
from ...store import queries
from ...store.queries import Record
from .. import formatting as w
from ..evidence.annotate import marked_crop
from .plan_view import plan_view

WORST = 8
_LIMITS = (
    "A model found these defects in photographs. It misses some and invents some: only those "
    "marked as confirmed were checked by a person.",
    "A photograph cannot show depth, section loss or hidden delamination, so each state is a lower "
    "bound. State 4 is an engineer's judgement, and is never given here.",
    "The health index is of the part that was seen. Unseen surface is not counted as good.",
    "Costs come from the cost table's rates. This report adds to a hands-on inspection, and does "
    "not replace one.",
)


def report_content(
    connection: sa.Connection, key: int, settings: Settings
) -> tuple[Record, dict[str, bytes]]:
    """Its text, and the JPEG pictures that it names."""
    asset = queries.asset(connection, key)
    if (plan := asset["plan"]) is None:
        raise BadInputError(
            f"'{asset['asset_id']}' has not been surveyed, so there is nothing to report"
        )
    worst = queries.defects_of(connection, key, 0, WORST, standing=True)
    pictures = {f"{d['id']}.jpg": marked_crop(connection, d["finding"], 700) for d in worst}
    if from_above := plan_view(connection, key, [each["id"] for each in worst], settings):
        pictures["map.jpg"] = from_above
    content = {
        "title": asset["name"] or asset["asset_id"],
        "subtitle": f"Asset {asset['asset_id']}, last surveyed {w.date(asset['surveys'][-1])}",
        "written": f"Written by Soffit on {datetime.date.today()}",
        "colour": STATE_COLOURS[w.colour_state(plan)],
        "figures": [
            ("Worst state", w.state(plan)),
            ("Health index", w.health(plan)),
            ("Coverage", w.percent(plan["coverage"])),
            ("Defects", w.number(plan["defect_count"])),
            ("Cost", w.cost(plan)),
        ],
        "summary": _summary(plan),
        "map": "map.jpg" if from_above else None,
        "tables": [_quantities(asset), _change(asset)],
        "defects": [_defect(number, each) for number, each in enumerate(worst, 1)],
        "notes": [
            ("Coverage", _coverage(asset)),
            ("Method", _method(connection, asset)),
            ("Limits", _LIMITS),
        ],
    }
    return content, pictures


def _summary(plan: Record) -> list[str]:
    lines = [f"{plan['reason']}.", f"Suggested work: {plan['work'] or plan['action']}."]
    if count := plan["suspected_count"]:
        lines.append(
            f"The states, quantities and repairs here leave out "
            f"{plural(count, 'suspected defect')}, which no reviewer has confirmed."
        )
    return lines


def _quantities(asset: Record) -> Record:
    amounts = ("total_quantity", "cs1", "cs2", "cs3", "unsettled", "unseen")
    return {
        "title": "Quantities by element",
        "head": ["Element", "Unit", "Total", "CS1", "CS2", "CS3", "Unsettled", "Unseen", "Index"],
        "rows": [
            [
                w.words(e["element"]),
                w.unit(e["unit"]),
                *(w.number(e[n], 1) for n in amounts),
                w.health(e),
            ]
            for e in asset["elements"]
        ],
    }


def _change(asset: Record) -> Record:
    counts = ("defect_count", "new_count", "grown_count", "gone_count", "not_seen_count")
    return {
        "title": "Change between surveys",
        "head": [
            "Survey",
            "State",
            "Index",
            "Coverage",
            "Defects",
            "New",
            "Grown",
            "Gone",
            "Not seen",
        ],
        "rows": [
            [
                w.date(s),
                w.state(s),
                w.health(s),
                w.percent(s["coverage"]),
                *(w.number(s[n]) for n in counts),
            ]
            for s in asset["surveys"]
        ],
    }


def _defect(number: int, defect: Record) -> Record:
    name = w.words(defect["defect_class"]) + (
        f", {defect['severity']}" if defect["severity"] else ""
    )
    element = w.words(defect["element"]) if defect["element"] else "Element unknown"
    lines = [f"{element}. {w.size(defect)}"]
    lines += [f"Typical width {w.width(defect)}"] * (defect["width_mm"] is not None)
    if defect["state"] is None and defect["unsettled_because"]:
        lines.append(defect["unsettled_because"])
    lines.append(
        f"{w.words(defect['change'])}; seen {defect['date']}; {defect['review'] or 'not reviewed'}"
    )
    return {
        "picture": f"{defect['id']}.jpg",
        "title": f"{number}. {name}: {w.state(defect)}",
        "lines": lines,
    }


def _coverage(asset: Record) -> list[str]:
    lines = [
        f"{w.words(e['element'])}: "
        + ("coverage is unknown." if e["coverage"] is None else f"{w.percent(e['coverage'])} seen")
        + (
            ""
            if e["coverage"] is None
            else f"{', by an estimate' * e['coverage_estimated']}; total from {e['total_basis']}."
        )
        for e in asset["elements"]
        if e["element"] != "unknown"
    ]
    if distance_m := asset["plan"]["fly_distance_m"]:
        lines.append(f"To settle the open grades, fly at {distance_m:g} m next time.")
    return lines or ["No element has a known total, so coverage is unknown."]


def _method(connection: sa.Connection, asset: Record) -> list[str]:
    last = asset["surveys"][-1]
    query = """SELECT string_agg(DISTINCT i.bundle, ', ') AS bundles, max(i.error_m) AS error_m
        FROM soffit_store.images i JOIN soffit_store.sightings s ON s.image = i.id
            WHERE s.survey = :k"""
    (used,) = queries.records(connection, query, k=last["id"])
    scale = f"at about {last['gsd_mm']:.1f} mm a pixel" if last["gsd_mm"] else "with no scale"
    placed = f"placed to within {used['error_m']:.0f} m" if used["error_m"] else "with no position"
    count = plural(last["image_count"], "image")
    return [
        f"The last survey has {count} {scale}, {placed}. Model: {used['bundles']}.",
        f"Widths are measured from the image. States follow the profile {last['profile']}.",
        "Each defect is shown as it was last seen, and counts once however many images show it.",
    ]
