"""Keeps what an earlier model said of an image that is scanned again."""

import sqlalchemy as sa

from ...schemas.layers import PUBLISHED
from ...schemas.tables import (
    earlier_condition,
    earlier_findings,
    files,
    findings,
    images,
    sightings,
)


def keep_history(connection: sa.Connection, old: int, new: int) -> None:
    """Before the image `old` gives way to `new`. A changed file has none: it is another picture."""
    before, after = (
        connection.execute(sa.select(*images.c["sha256", "bundle"]).filter_by(id=each)).one()
        for each in (old, new)
    )
    if before.sha256 != after.sha256:
        return
    uri = connection.scalar(sa.select(files.c.uri).filter_by(image=new).order_by(files.c.id))
    theirs = sa.select(findings.c.id).filter_by(image=old)
    _copy(connection, "findings", theirs, earlier_findings, bundle=before.bundle, uri=uri)

    surveys = sa.select(sightings.c.survey).filter_by(image=old)
    _copy(connection, "condition", surveys, earlier_condition, bundle=before.bundle)


def _copy(
    connection: sa.Connection, name: str, ids: sa.Select[int], to: sa.Table, **given: str | None
) -> None:
    names = [each for each in to.c.keys() if each not in ("id", "rescanned_at", *given)]  # noqa: SIM118
    layer = sa.table(name, *map(sa.column, ("id", *names)), schema=PUBLISHED)
    rows = sa.select(*layer.c[*names], *map(sa.literal, given.values())).where(layer.c.id.in_(ids))
    if to is earlier_condition:  # Once for all the survey's images, which go in one transaction.
        kept = sa.select(to.c.asset_id, to.c.date).where(to.c.rescanned_at == sa.func.now())
        rows = rows.where(sa.tuple_(layer.c.asset_id, layer.c.date).not_in(kept))
    connection.execute(to.insert().from_select([*names, *given], rows))
