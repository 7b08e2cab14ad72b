"""What each file that might be a pose file, a surface or notes turned out to be."""

from collections.abc import Iterable
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from ...schemas import bulk
from ...schemas.tables import documents, files, images
from ...schemas.values import Outcome


@dataclass(frozen=True)
class AncillaryRecord:
    """One version of an ancillary file. It is `applied` once images were checked against it."""

    uri: str
    version: str
    kind: str | None
    about: str | None
    names: list[str]
    problem: str | None
    applied: bool


def known_ancillary(engine: sa.Engine, uris: Iterable[str]) -> dict[str, AncillaryRecord]:
    """Return the ancillary files that were identified before, by URI."""
    query = bulk.select(AncillaryRecord, documents).where(bulk.among(documents.c.uri, uris))
    with engine.connect() as connection:
        return {each.uri: each for each in bulk.read(connection, AncillaryRecord, query)}


def save_ancillary(engine: sa.Engine, record: AncillaryRecord) -> None:
    """Store what an ancillary file is, in place of what its last version was."""
    row = vars(record)
    upsert = insert(documents).values(row).on_conflict_do_update(index_elements=["uri"], set_=row)
    with engine.begin() as connection:
        connection.execute(upsert)


def mark_applied(connection: sa.Connection, uris: Iterable[str]) -> None:
    """Record that the images have been checked against these ancillary files."""
    chosen = bulk.among(documents.c.uri, uris)
    connection.execute(documents.update().where(chosen).values(applied=True))


def count_uses(connection: sa.Connection) -> dict[str, int]:
    """Count the images that each ancillary file helped to place."""
    used = sa.select(sa.func.unnest(images.c.used).label("uri")).subquery()
    query = sa.select(used.c.uri, sa.func.count()).group_by(used.c.uri)
    return dict(connection.execute(query).all())


def record_problem(
    connection: sa.Connection, uri: str, problem: str, run: int, again: bool
) -> None:
    """Fail an ancillary file in this run, unless it failed so before and is not tried `again`."""
    change = _unscanned(uri).values(outcome=Outcome.FAILED, reason=problem, run=run)
    if again:
        connection.execute(change.values(version=None))
    else:
        connection.execute(change.where(files.c.reason.is_distinct_from(problem)))


def record_use(connection: sa.Connection, uri: str, reason: str, keep_failure: bool) -> None:
    """List an ancillary file as skipped, with what it was used for."""
    change = _unscanned(uri).values(outcome=Outcome.SKIPPED, reason=reason)
    connection.execute(change.filter_by(outcome=Outcome.SKIPPED) if keep_failure else change)


def _unscanned(uri: str) -> sa.Update:
    # A picture that only has a DSM's name was scanned as an image, and keeps that outcome.
    return files.update().where(files.c.uri == uri, files.c.image.is_(None))
