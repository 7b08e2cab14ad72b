"""The ledger's rows: every file ever listed, and what became of it."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from ...schemas import bulk
from ...schemas.tables import files, images
from ...schemas.values import Outcome, SourceFile

MAX_CRASHES = 3
GONE = "It left the source before it was read"


@dataclass(frozen=True)
class KnownFile:
    """What the ledger holds of a file. A version of None means that it is to be tried again."""

    uri: str
    version: str | None
    outcome: str
    crashes: int
    image: int | None


def in_source(source: str) -> sa.ColumnElement[bool]:
    """Select the files under a folder or prefix, or the one file that `source` names."""
    return (files.c.uri == source) | files.c.uri.startswith(f"{source}/", autoescape=True)


def known_files(connection: sa.Connection, uris: Iterable[str]) -> dict[str, KnownFile]:
    """Return the files that are in the ledger already, by URI."""
    query = bulk.select(KnownFile, files).where(bulk.among(files.c.uri, uris))
    return {each.uri: each for each in bulk.read(connection, KnownFile, query)}


def enter_files(connection: sa.Connection, run: int, stems: Mapping[SourceFile, str]) -> None:
    """Give files to a run. A file's count of crashes lasts until the file changes."""
    upsert = insert(files)
    listed = ("version", "modified_on", "outcome", "reason")
    changes = {name: upsert.excluded[name] for name in (*listed, "sidecars", "run")}
    crashes = sa.case((files.c.version == upsert.excluded.version, files.c.crashes), else_=0)
    upsert = upsert.on_conflict_do_update(
        index_elements=["uri"], set_={**changes, "crashes": crashes}
    )
    rows = [
        {name: getattr(file, name) for name in ("uri", *listed)}
        | {"stem": stem, "sidecars": list(file.sidecars), "run": run}
        for file, stem in stems.items()
    ]
    if rows:
        connection.execute(upsert, rows)


def reopen_for_bundle(engine: sa.Engine, source: str, bundle: str) -> None:
    """Make a source's files that another bundle scanned new again."""
    older = files.c.image.in_(sa.select(images.c.id).where(images.c.bundle != bundle))
    _update(engine, in_source(source) & older, version=None)


def reopen_failed(engine: sa.Engine, source: str) -> None:
    """Make a source's failed files new again."""
    _update(engine, in_source(source) & (files.c.outcome == Outcome.FAILED), version=None)


def close_gone(engine: sa.Engine, source: str, run: int) -> None:
    """Skip the files that an earlier run left pending, and that this run's listing lacks."""
    left = in_source(source) & (files.c.outcome == Outcome.PENDING) & (files.c.run != run)
    _update(engine, left, outcome=Outcome.SKIPPED, reason=GONE, version=None, run=run)


def pending_ids(engine: sa.Engine, run: int) -> Sequence[int]:
    """Return the ids of the files that a run has still to scan."""
    pending = sa.select(files.c.id).filter_by(run=run, outcome=Outcome.PENDING)
    with engine.connect() as connection:
        return array("i", connection.scalars(pending.order_by(files.c.id)))


def uris_of(engine: sa.Engine, ids: Sequence[int]) -> list[str]:
    """Return the URIs of files, in the order of their ids."""
    query = sa.select(files.c.uri).where(files.c.id.in_(ids)).order_by(files.c.id)
    with engine.connect() as connection:
        return list(connection.scalars(query))


def uris_with_stem(engine: sa.Engine, stem: str) -> list[str]:
    """Return the URIs of the scanned images that a pose file would know by one name."""
    query = sa.select(files.c.uri).filter_by(stem=stem, outcome=Outcome.DONE)
    with engine.connect() as connection:
        return list(connection.scalars(query))


def pending_file(engine: sa.Engine, file_id: int) -> SourceFile | None:
    """Return a file that is to be scanned, or None if it has its outcome already."""
    with engine.connect() as connection:
        query = sa.select(files).filter_by(id=file_id, outcome=Outcome.PENDING)
        if (row := connection.execute(query).first()) is None:
            return None
    return SourceFile(row.uri, row.version, row.modified_on, row.outcome, None, tuple(row.sidecars))


def record_outcome(
    engine: sa.Engine, file_id: int, outcome: Outcome, reason: str, again: bool = False
) -> None:
    """Record an outcome that stores no image. With `again`, the next run retries the file."""
    version = None if again else files.c.version
    _update(engine, _pending(file_id), outcome=outcome, reason=reason, crashes=0, version=version)


def record_crash(engine: sa.Engine, file_id: int, cause: str) -> None:
    """Record a crash. The machine may have been at fault, so a few more runs try the file."""
    crashes = files.c.crashes + 1
    then = sa.case(
        (crashes < MAX_CRASHES, "The next run tries again"),
        else_=f"Given up after {MAX_CRASHES} runs, until it changes or `soffit run --retry`",
    )
    reason = sa.func.concat(f"{cause}. ", then)
    _update(engine, _pending(file_id), outcome=Outcome.FAILED, reason=reason, crashes=crashes)


def _pending(file_id: int) -> sa.ColumnElement[bool]:
    return (files.c.id == file_id) & (files.c.outcome == Outcome.PENDING)


def _update(engine: sa.Engine, which: sa.ColumnElement[bool], **values: object) -> None:
    with engine.begin() as connection:
        connection.execute(files.update().where(which).values(values))


def link_file(connection: sa.Connection, file_id: int, image: int) -> None:
    """Record that a file holds `image`, in place of whatever it held before."""
    before = connection.scalar(sa.select(files.c.image).where(files.c.id == file_id))
    values = {"image": image, "outcome": Outcome.DUPLICATE, "crashes": 0}
    connection.execute(files.update().where(files.c.id == file_id).values(values))
    content = sa.select(images.c.sha256).filter_by(id=image).scalar_subquery()
    rescanned = sa.select(images.c.id).filter_by(id=before, sha256=content)
    # Its copies go with it, also those that have left the source, or both scans would count.
    connection.execute(files.update().where(files.c.image.in_(rescanned)).values(image=image))
    _name_original(connection, image)
    connection.execute(images.update().filter_by(id=image).values(successor=None))
    # An image lasts while any file holds it, and then until it is retired.
    if before is not None and before != image and not _name_original(connection, before):
        connection.execute(images.update().filter_by(id=before).values(successor=image))


def _name_original(connection: sa.Connection, image: int) -> bool:
    """Mark one of an image's files done and the rest duplicates. Return whether it has any.

    Of copies that came together, the first listed is the original, whichever was read first.
    """
    taken = files.c.outcome.in_([Outcome.DONE, Outcome.DUPLICATE])
    holders = sa.select(files).join(images).where(files.c.image == image)
    standing = images.c.placed_in.is_not(None) & (files.c.outcome == Outcome.DONE)
    first = connection.execute(holders.order_by(~taken, ~standing, files.c.id).limit(1)).first()
    if first is None:
        return False
    is_first = files.c.id == first.id
    connection.execute(
        files.update()
        .where(files.c.image == image, taken)
        .values(
            outcome=sa.case((is_first, Outcome.DONE.value), else_=Outcome.DUPLICATE.value),
            reason=sa.case((~is_first, f"The same as {first.uri}")),
        )
    )
    unplaced = images.update().filter_by(id=image, placed_in=None)
    connection.execute(unplaced.values(file_date=first.modified_on))
    return True
