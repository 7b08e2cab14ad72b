"""Element quantities as the NBI's element XML, which has no place for what was not seen."""

import math
import re
from pathlib import Path
from xml.etree import ElementTree

import sqlalchemy as sa

from ....infra.scratch import replacing
from ...store.elements import CurrentQuantity, current_quantities

_MIN_COVERAGE = 0.95
_ROUNDING_SLACK = 0.01  # In the element's unit. So little over a whole number is not rounded up.


def export_federal(connection: sa.Connection, path: Path) -> tuple[int, list[str]]:
    """Write the elements as XML, and return how many, and why each other one was left out."""
    root, left_out = ElementTree.Element("FHWAELEMENT"), []
    for row in current_quantities(connection):
        if why := _reason_to_leave_out(row):
            left_out.append(f"{row.asset_id} {row.element}: {why}")
            continue
        key = re.fullmatch(r"(\d\d)-(.+)", row.asset_id)
        state, number = key.groups() if key else ("", row.asset_id)
        fields = {"STATE": state, "STRUCNUM": number, "EN": row.number}
        record = ElementTree.SubElement(root, "FHWAED")
        for name, value in (fields | whole_numbers(row)).items():
            ElementTree.SubElement(record, name).text = re.sub(r"[\x00-\x1f]", " ", str(value))
    ElementTree.indent(root)
    with replacing(path) as draft:
        ElementTree.ElementTree(root).write(draft, "utf-8", xml_declaration=True)
    return len(root), left_out


def _reason_to_leave_out(row: CurrentQuantity) -> str | None:
    if row.number is None or not row.total_quantity:
        return "its number or its total is unknown"
    if row.coverage is None or row.coverage < _MIN_COVERAGE:
        return "its coverage is " + ("unknown" if row.coverage is None else f"{row.coverage:.0%}")
    if row.coverage_estimated and row.unit == "ft":
        return "its photos have no place, so they may show one stretch twice"
    if row.health_index is None:
        return "its surface is hidden or was imaged too coarsely, so no state is settled"
    if (row.settled_coverage or 0) < _MIN_COVERAGE:
        return f"only {row.settled_coverage or 0:.0%} was imaged finely enough to settle its state"
    return "some defects have no scale" if row.unmeasured_count else None


def whole_numbers(row: CurrentQuantity) -> dict[str, int]:
    """Round the quantities so that the four states sum to the total, keyed by their XML tags.

    What is unseen or unsettled goes to CS2, and an engineer's CS4 stays.
    """
    total = max(round(row.total_quantity or 0), 1)
    cs4 = min(round(row.cs4 or 0), total)
    cs3 = min(max(math.ceil(row.cs3 - _ROUNDING_SLACK) - cs4, 0), total - cs4)
    doubtful = math.ceil(row.cs2 + row.unsettled + row.unseen - _ROUNDING_SLACK)
    cs2 = min(doubtful, total - cs4 - cs3)
    return {"TOTALQTY": total, "CS1": total - cs2 - cs3 - cs4, "CS2": cs2, "CS3": cs3, "CS4": cs4}
