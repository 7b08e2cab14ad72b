"""Writes an asset's defects and records, so that each keeps its id."""

from collections.abc import Sequence

import sqlalchemy as sa

from ...config.costs import Costs
from ...schemas import bulk
from ...schemas.bulk import Row
from ...schemas.tables import defects, findings, observations
from ..assess.condition import Record
from ..assess.worklist import consequence, repair_of
from ..merge.change_detection import Defect, Observation
from ..merge.point_set import PointSet


def replace_rows(
    connection: sa.Connection, table: sa.Table, asset: int, rows: list[Record], key: tuple[str, ...]
) -> None:
    """Each row keeps the id of the one that had its key."""
    old = table.delete().where(table.c.asset == asset).returning(*table.c["id", *key])
    ids = {tuple(rest): first for first, *rest in connection.execute(old)}
    keys = [tuple(row[name] for name in key) for row in rows]
    fresh = [each for each in keys if each not in ids]
    ids |= zip(fresh, bulk.new_ids(connection, table, len(fresh)), strict=True)
    named = [row | {"id": ids[k], "asset": asset} for row, k in zip(rows, keys, strict=True)]
    bulk.insert(connection, table, named)


def write_defects(
    connection: sa.Connection,
    asset: Row,
    evidence: PointSet,
    tracked: Sequence[Defect],
    costs: Costs,
) -> None:
    def columns(seen: Observation) -> Record:
        names = ("state", "possible_state", "length_m", "area_m2", "quantity", "worsened", "review")
        return {
            name: getattr(seen, name)
            for name in (*names, "severity", "severity_basis", "suspected", "change", "change_note")
        } | {
            "survey": evidence.surveys[seen.survey].id,
            "best_finding": seen.best.id,
            "finding_count": len(seen.all_findings),
        }

    members = [
        [evidence.rows[n] for o in each.observations for n in o.all_findings] for each in tracked
    ]
    now, history, links = [], [], []
    for defect, rows, key in zip(tracked, members, _ids(connection, members), strict=True):
        repair, size = repair_of(defect.now, costs) if not defect.gone_date else (None, None)
        first_date = evidence.surveys[defect.observations[0].survey].date
        row = {"id": key, "first_date": first_date, "gone_date": defect.gone_date}
        row |= {"action": repair and repair.action, "cost": repair and size and size * repair.rate}
        row |= {"asset": asset.id, "consequence": consequence(defect.now, asset, costs)}
        now.append(row | columns(defect.now))
        for seen in defect.observations:
            first = min(evidence.rows[index].id for index in seen.all_findings)
            history.append({"id": first, "defect": key, **columns(seen)})
        links += [{"id": each.id, "defect": key} for each in rows if each.defect != key]
    bulk.insert(connection, defects, now)
    bulk.insert(connection, observations, history)
    bulk.update(connection, findings, links)


def _ids(connection: sa.Connection, members: Sequence[Sequence[Row]]) -> list[int]:
    """Two defects that turn out to be one keep the older id. One that splits keeps it once."""
    ids, taken = [], set()
    for rows in members:
        ids.append(min({row.defect for row in rows if row.defect} - taken, default=0))
        taken.add(ids[-1])
    fresh = iter(bulk.new_ids(connection, defects, ids.count(0)))
    return [each or next(fresh) for each in ids]
