"""What the webhook has not yet been told."""

from dataclasses import dataclass

import sqlalchemy as sa

from ...schemas import bulk
from ...schemas.locks import Lock, hold
from ...schemas.tables import alerts, runs

_NEW_SEVERE = """SELECT id, asset_id, class, severity, condition_state, length_m, max_width_mm,
        area_m2, gsd_mm FROM soffit.defects d
    WHERE (severity = 'severe' OR condition_state >= 3) AND NOT suspected AND gone_date IS NULL
        AND NOT EXISTS (SELECT FROM soffit_store.alerts WHERE defect = d.id)
    ORDER BY condition_state DESC NULLS LAST, max_width_mm DESC NULLS LAST, id"""


@dataclass(frozen=True)
class EndedRun:
    """A run that has ended. It has no id if the database could not be reached."""

    id: int | None
    source: str
    error: str | None


@dataclass(frozen=True)
class SevereDefect:
    """A severe crack, or any defect in CS3, with its columns of the `defects` layer."""

    id: int
    asset_id: str
    class_: str
    severity: str | None
    condition_state: int | None
    length_m: float | None
    max_width_mm: float | None
    area_m2: float | None
    gsd_mm: float | None


def claim_news(connection: sa.Connection) -> tuple[list[EndedRun], list[SevereDefect]]:
    """Return the unreported runs and severe defects. They count as reported once this commits."""
    hold(connection, Lock.REPORT)
    has_ended = runs.c.finished_at.is_not(None) | runs.c.error.is_not(None)
    query = bulk.select(EndedRun, runs).where(has_ended, ~runs.c.reported)
    ended = bulk.read(connection, EndedRun, query.order_by(runs.c.id))
    claimed = runs.update().where(runs.c.id.in_([run.id for run in ended]))
    connection.execute(claimed.values(reported=True))
    severe = [SevereDefect(*row) for row in connection.execute(sa.text(_NEW_SEVERE))]
    bulk.insert(connection, alerts, [{"defect": defect.id} for defect in severe])
    return ended, severe
