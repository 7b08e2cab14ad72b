"""What the ledger and the records say, for the closing summary and `soffit status`."""

import sqlalchemy as sa

from ...schemas.locks import Lock
from ...schemas.tables import (
    assets,
    files,
    findings,
    images,
    observations,
    plans,
    runs,
    sightings,
    surveys,
)
from ...schemas.values import Outcome
from ..publish.formatting import Record
from .runs import KILLED


def records(connection: sa.Connection, query: sa.Executable) -> list[Record]:
    return [dict(row) for row in connection.execute(query).mappings()]


def _of_run(run: int | None) -> sa.ColumnElement[bool]:
    return sa.true() if run is None else files.c.run == run


def outcomes(connection: sa.Connection, run: int | None = None) -> dict[str, int]:
    query = (
        sa.select(files.c.outcome, sa.func.count()).where(_of_run(run)).group_by(files.c.outcome)
    )
    return dict.fromkeys(map(str, Outcome), 0) | dict(connection.execute(query).all())


def failures(connection: sa.Connection, run: int | None = None) -> list[Record]:
    query = sa.select(files.c.uri, files.c.reason, files.c.run.label("run_id"))
    query = query.where(files.c.outcome == Outcome.FAILED, _of_run(run))
    return records(connection, query.order_by(files.c.uri))


def unassigned(connection: sa.Connection, run: int | None = None) -> list[Record]:
    query = sa.select(files.c.uri, images.c.unassigned_because.label("reason")).join(images)
    query = query.where(images.c.unassigned_because.is_not(None), files.c.outcome == Outcome.DONE)
    return records(connection, query.where(_of_run(run)).order_by(files.c.uri))


def placing(connection: sa.Connection, run: int) -> tuple[dict[str, int], dict[str, int]]:
    """How many of the images that a run placed have each method, and each remark."""

    def tally(column: sa.Column[str]) -> dict[str, int]:
        query = sa.select(column, sa.func.count()).where(
            images.c.placed_in == run, column.is_not(None)
        )
        return dict(
            connection.execute(
                query.group_by(column).order_by(sa.func.count().desc(), column)
            ).all()
        )

    return tally(images.c.method), tally(images.c.remark)


def recent_runs(connection: sa.Connection, count: int = 10) -> list[Record]:
    found = records(
        connection,
        sa.select(*(c for c in runs.c if c.name != "reported"))
        .order_by(runs.c.id.desc())
        .limit(count),
    )
    held = sa.text(
        "SELECT count(*) FROM pg_locks JOIN pg_database d ON d.oid = database "
        "WHERE locktype = 'advisory' AND objid = :key AND granted AND datname = current_database()"
    )
    running = connection.scalar(held, {"key": int(Lock.RUN)})
    for record in found:
        if record["finished_at"] is None:
            record["counts"] = outcomes(connection, record["id"])
            if not running:
                record["error"] = KILLED
        record["state"] = (
            "failed" if record["error"] else "finished" if record["finished_at"] else "running"
        )
    return found


def surveys_of_run(connection: sa.Connection, run: int) -> list[Record]:
    """The condition records that a run's images are part of, with their defects by class."""
    touched = sa.select(sightings.c.survey).select_from(
        sightings.join(images).join(files, files.c.image == images.c.id)
    )
    touched = touched.where((files.c.run == run) | (images.c.placed_in == run))
    query = sa.select(surveys, assets.c.asset_id).join(assets).where(surveys.c.id.in_(touched))
    found = records(connection, query.order_by(assets.c.asset_id, surveys.c.date))
    by_id = {each["id"]: each | {"classes": {}, "unscaled_count": 0} for each in found}
    # A scale would give no state to a crack that has no width in pixels.
    unscaled = sa.func.count().filter(
        findings.c.gsd_mm.is_(None),
        findings.c.width_px.is_not(None),
        observations.c.state.is_(None),
    )
    classes = (
        sa.select(observations.c.survey, findings.c.defect_class, sa.func.count(), unscaled)
        .join(findings, findings.c.id == observations.c.best_finding)
        .where(observations.c.survey.in_(by_id), ~observations.c.suspected)
        .where(observations.c.review.is_distinct_from("rejected"))
        .group_by(observations.c.survey, findings.c.defect_class)
        .order_by(sa.func.count().desc(), findings.c.defect_class)
    )
    for survey, name, count, without_scale in connection.execute(classes):
        by_id[survey]["classes"][name] = count
        by_id[survey]["unscaled_count"] += without_scale * (name == "crack")
    return list(by_id.values())


def worklist(connection: sa.Connection) -> list[Record]:
    return records(connection, sa.text("SELECT * FROM soffit.worklist ORDER BY rank"))


def assessed_otherwise(connection: sa.Connection, label: str) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(plans.c.rules != label))))


def holds_more_than(connection: sa.Connection, asset_ids: list[str], folder: str) -> bool:
    """Whether there is any other asset, or any file from another place."""
    other_asset = sa.exists().where(assets.c.asset_id.not_in(asset_ids))
    other_file = sa.exists().where(~files.c.uri.startswith(folder, autoescape=True))
    return bool(connection.scalar(sa.select(other_asset | other_file)))
