"""The ledger's rows: every file ever listed, and what became of it."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from ...schemas import bulk
from ...schemas.locks import Lock, hold
from ...schemas.tables import files, images
from ...schemas.values import Outcome, SourceFile

MAX_CRASHES = 3
GONE = "It left the source before it was read"
_OVERWRITTEN = "Another picture has taken its name"
_TAKEN = files.c.outcome.in_([Outcome.DONE, Outcome.DUPLICATE])
IS_THERE = _TAKEN & ~files.c.gone  # The source holds the bytes that were scanned.


@dataclass(frozen=True)
class KnownFile:
    """What the ledger holds of a file. A version of None means that it is to be tried again."""

    id: int
    uri: str
    gone: bool
    version: str | None
    outcome: str
    crashes: int
    image: int | None


def in_source(source: str) -> sa.ColumnElement[bool]:
    """Select the files under a folder or prefix, or the one file that `source` names."""
    return (files.c.uri == source) | files.c.uri.startswith(f"{source}/", autoescape=True)


def known_files(connection: sa.Connection, uris: Iterable[str]) -> dict[str, KnownFile]:
    """Return the files that are in the ledger already, by URI."""
    query = bulk.select(KnownFile, files).where(bulk.among(files.c.uri, uris), ~files.c.former)
    return {each.uri: each for each in bulk.read(connection, KnownFile, query)}


def enter_files(connection: sa.Connection, run: int, stems: Mapping[SourceFile, str]) -> None:
    """Give files to a run. A file's count of crashes lasts until the file changes."""
    upsert = insert(files)
    listed = ("version", "modified_on", "outcome", "reason")
    changes = {name: upsert.excluded[name] for name in (*listed, "sidecars", "run")}
    crashes = sa.case((files.c.version == upsert.excluded.version, files.c.crashes), else_=0)
    upsert = upsert.on_conflict_do_update(
        index_elements=["uri"], index_where=~files.c.former, set_={**changes, "crashes": crashes}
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


def close_gone(engine: sa.Engine, source: str, run: int, listed: Sequence[int]) -> None:
    """Mark as gone a source's files that are neither this run's nor among the ids `listed`."""
    left = in_source(source) & files.c.run.is_distinct_from(run)
    unread = left & (files.c.outcome == Outcome.PENDING)
    known = sa.select(sa.func.array_agg(files.c.id)).where(left, ~files.c.gone)
    with engine.connect() as connection:
        gone = np.setdiff1d(connection.scalar(known) or [], listed)
    mark_gone(engine, gone.tolist())
    _update(engine, unread, outcome=Outcome.SKIPPED, reason=GONE, version=None, run=run)


def mark_gone(engine: sa.Engine, ids: Sequence[int], gone: bool = True) -> None:
    """Record that files have left their source, or are back. A copy that is there takes over."""
    if not ids:
        return
    with engine.begin() as connection:
        hold(connection, Lock.ASSESS)
        connection.execute(files.update().where(bulk.among(files.c.id, ids)).values(gone=gone))
        held = sa.select(files.c.image).where(bulk.among(files.c.id, ids))
        copied = sa.select(files.c.image).where(files.c.image.in_(held)).group_by(files.c.image)
        for image in connection.scalars(copied.having(sa.func.count() > 1)).all():
            _name_original(connection, image)


def originals_outside(engine: sa.Engine, source: str, run: int) -> dict[int, str]:
    """Return the URIs, by id, of the files outside a source that a run's files duplicate."""
    copied = sa.select(files.c.image).filter_by(run=run, outcome=Outcome.DUPLICATE)
    query = sa.select(files.c.id, files.c.uri).where(files.c.image.in_(copied), IS_THERE)
    with engine.connect() as connection:
        return dict(connection.execute(query.where(~in_source(source))).all())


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
    query = sa.select(files.c.uri).filter_by(stem=stem, outcome=Outcome.DONE, gone=False)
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


def image_in(connection: sa.Connection, file_id: int) -> int | None:
    """Return the image that a file held when it was last scanned."""
    return connection.scalar(sa.select(files.c.image).filter_by(id=file_id))


def link_file(connection: sa.Connection, file_id: int, image: int, same_picture: bool) -> None:
    """Record that a file holds `image`, which succeeds its last only if it is the `same_picture`.

    Any other picture that the file held stays, under a former file of the same name.
    """
    file = connection.execute(sa.select(files).filter_by(id=file_id)).one()
    before = None if file.image == image else file.image
    values = {"image": image, "outcome": Outcome.DUPLICATE, "crashes": 0}
    connection.execute(files.update().filter_by(id=file_id).values(values))
    connection.execute(files.delete().filter_by(uri=file.uri, image=image, former=True))
    connection.execute(images.update().filter_by(id=image).values(successor=None))
    if before:
        its_files = files.c.image == before
        hashes = sa.select(sa.func.count(images.c.sha256.distinct()))
        rescanned = connection.scalar(hashes.where(images.c.id.in_([before, image]))) == 1
        has_copy = connection.scalar(sa.select(sa.exists().where(its_files, ~files.c.gone)))
        if rescanned or (same_picture and not has_copy):
            # Its copies go with it, also those that have left the source, or both would count.
            connection.execute(files.update().where(its_files).values(image=image))
            connection.execute(images.update().filter_by(id=before).values(successor=image))
        elif not has_copy:
            file_date = sa.select(images.c.file_date).filter_by(id=before).scalar_subquery()
            row = {"uri": file.uri, "stem": file.stem, "sidecars": [], "modified_on": file_date}
            row |= {"outcome": Outcome.DONE, "image": before, "gone": True, "former": True}
            connection.execute(files.insert().values(row))
        _name_original(connection, before)
    _name_original(connection, image)


def _name_original(connection: sa.Connection, image: int) -> None:
    """Mark one of an image's files done and the rest duplicates. One that is there comes first.

    Of copies that came together, the first listed is the original, whichever was read first.
    """
    holders = sa.select(files).join(images).where(files.c.image == image)
    standing = images.c.placed_in.is_not(None) & (files.c.outcome == Outcome.DONE)
    order = files.c.gone, ~_TAKEN, ~files.c.former, ~standing, files.c.id
    if (first := connection.execute(holders.order_by(*order).limit(1)).first()) is None:
        return
    is_first = files.c.id == first.id
    reason = sa.case(
        (is_first, _OVERWRITTEN if first.former else None),
        (files.c.gone, f"It moved to {first.uri}"),
        else_=f"The same as {first.uri}",
    )
    outcome = sa.case((is_first, Outcome.DONE.value), else_=Outcome.DUPLICATE.value)
    change = files.update().where(files.c.image == image, _TAKEN)
    connection.execute(change.values(outcome=outcome, reason=reason))
    unplaced = images.update().filter_by(id=image, placed_in=None)
    connection.execute(unplaced.values(file_date=first.modified_on))
