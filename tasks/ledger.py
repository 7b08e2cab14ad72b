"""The ledger: which runs there were, and what became of every file. It alone says what is done."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import islice

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from ..config.errors import first_line
from ..schemas.locks import Lock
from ..schemas.tables import assets, files, images, runs
from ..schemas.values import Outcome, Stated
from .discover import SourceFile
from .documents.kinds import may_be_document
from .documents.shots import stem_of

log = logging.getLogger(__name__)
_PAGE = 1000


@dataclass(frozen=True)
class Listing:
    pending: int = 0
    unchanged: int = 0
    failed_before: int = 0  # Of the unchanged.
    restated: int = 0  # Earlier images that took on this run's options,
    stated_otherwise: int = 0  # and those that kept their own.
    documents: tuple[SourceFile, ...] = ()  # All that may be poses, surfaces or notes, new or not.


@contextmanager
def run_record(
    engine: sa.Engine, source: str, bundle: str, flow_run_id: str | None
) -> Iterator[int]:
    """Wait for any other run, then record this one and how it ends."""
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as guard:
        guard.detach()  # Closing it then ends its session, which frees the lock.
        if not guard.scalar(sa.select(sa.func.pg_try_advisory_lock(int(Lock.RUN)))):
            log.info("Waiting for another run to finish")
            guard.execute(sa.select(sa.func.pg_advisory_lock(int(Lock.RUN))))
        unfinished = runs.update().where(runs.c.finished_at.is_(None), runs.c.error.is_(None))
        guard.execute(unfinished.values(error="Killed before it finished"))
        start = runs.insert().values(source=source, bundle=bundle, flow_run_id=flow_run_id)
        run = guard.execute(start.returning(runs.c.id)).scalar_one()
        error = "Interrupted"
        try:
            yield run
            error = None
        except Exception as failure:
            error = first_line(failure)
            raise
        finally:
            with engine.begin() as connection:
                taken = sa.select(files.c.outcome, sa.func.count()).where(files.c.run == run)
                counts = dict(connection.execute(taken.group_by(files.c.outcome)).all())
                end = runs.update().values(finished_at=sa.func.now(), error=error, counts=counts)
                connection.execute(end.where(runs.c.id == run))


def add_asset(connection: sa.Connection, asset_id: str) -> bool:
    """Whether the asset had to be created."""
    create = insert(assets).values(asset_id=asset_id).on_conflict_do_nothing()
    return connection.scalar(create.returning(assets.c.id)) is not None


def enter(
    engine: sa.Engine, run: int, found: Iterable[SourceFile], stated: Stated, update: bool
) -> Listing:
    """Give this run the files that are new, changed or left over from an earlier one."""
    counts, source, documents = Counter[str](), iter(found), []
    upsert = insert(files)
    replaced = ("version", "sidecars", "modified_on", "outcome", "reason", "run")
    upsert = upsert.on_conflict_do_update(
        index_elements=["uri"], set_={c: upsert.excluded[c] for c in replaced}
    )
    while page := list(islice(source, _PAGE)):
        with engine.begin() as connection:
            listed = sa.select(files).where(files.c.uri.in_([file.uri for file in page]))
            known = {row.uri: row for row in connection.execute(listed)}
            same = {
                file.uri: row
                for file in page
                if (row := known.get(file.uri))
                and row.version == file.version
                and row.outcome != Outcome.PENDING
            }
            if new := [file for file in page if file.uri not in same]:
                connection.execute(upsert, [_row(file, run) for file in new])
            taken = [row.image for row in known.values() if row.image]
            restated, kept = restate(connection, taken, stated, update)
        counts["pending"] += sum(file.outcome == Outcome.PENDING for file in new)
        counts["unchanged"] += len(same)
        counts["failed_before"] += sum(row.outcome == Outcome.FAILED for row in same.values())
        counts["restated"] += restated
        counts["stated_otherwise"] += kept
        documents += filter(may_be_document, page)
    return Listing(**counts, documents=tuple(documents))


def in_source(source: str) -> sa.ColumnElement[bool]:
    """The files under a folder or prefix, or the one file that `source` names."""
    return (files.c.uri == source) | files.c.uri.startswith(f"{source}/", autoescape=True)


def reopen(engine: sa.Engine, source: str, bundle: str) -> None:
    """Make the source's files that another bundle scanned new again."""
    older = files.c.image.in_(sa.select(images.c.id).where(images.c.bundle != bundle))
    with engine.begin() as connection:
        connection.execute(files.update().where(in_source(source), older).values(version=None))


def _row(file: SourceFile, run: int) -> dict[str, object]:
    kept = {name: value for name, value in asdict(file).items() if name != "size"}
    return kept | {"stem": stem_of(file.uri), "sidecars": list(file.sidecars), "run": run}


def restate(
    connection: sa.Connection, ids: list[int], stated: Stated, update: bool
) -> tuple[int, int]:
    """Apply a run's options to images taken earlier. How many changed, and how many still differ.

    Unless `update`, only gaps are filled: a new visit often lands in the last one's folder.
    """
    if update:  # Also so that a pose file or a survey.toml that was removed stops counting.
        connection.execute(images.update().where(images.c.id.in_(ids)).values(placed=False))
    values = {
        f"stated_{name}": value for name, value in asdict(stated).items() if value is not None
    }
    if not values or not ids:
        return 0, 0
    unassigned = images.c.unassigned_because.is_not(None) & images.c.stated_asset_id.is_(None)
    unscaled = images.c.stated_gsd_mm.is_(None) & images.c.stated_distance_m.is_(None)
    unscaled &= images.c.gsd_mm.is_(None) | images.c.method.endswith("take_off_plane")
    gaps = {"stated_asset_id": unassigned, "stated_date": sa.false()}
    changed: set[int] = set()
    for name, value in values.items():
        gap = gaps.get(name, unscaled)
        change = images.update().where(images.c.id.in_(ids), images.c[name].is_distinct_from(value))
        # A stated GSD outranks a distance, so a new distance has to displace it.
        displaced = {"stated_gsd_mm": stated.gsd_mm} if name == "stated_distance_m" else {}
        change = change.where(sa.true() if update else gap).values({name: value, **displaced})
        changed.update(connection.scalars(change.values(placed=False).returning(images.c.id)))
    differs = sa.or_(*(images.c[name].is_distinct_from(value) for name, value in values.items()))
    kept = connection.execute(sa.select(sa.func.count()).where(images.c.id.in_(ids), differs))
    return len(changed), kept.scalar_one()


def pending(engine: sa.Engine, run: int) -> Iterator[int]:
    """The ids of the files that this run has still to take."""
    waiting = sa.select(files.c.id).where(files.c.run == run, files.c.outcome == Outcome.PENDING)
    after = 0
    while True:
        with engine.connect() as connection:
            query = waiting.where(files.c.id > after).order_by(files.c.id).limit(_PAGE)
            page = connection.scalars(query).all()
        if not page:
            return
        yield from page
        after = page[-1]


def source_file(engine: sa.Engine, file_id: int) -> SourceFile:
    with engine.connect() as connection:
        row = connection.execute(sa.select(files).where(files.c.id == file_id)).one()
    return SourceFile(row.uri, row.version, row.modified_on, row.outcome, None, tuple(row.sidecars))


def record(
    engine: sa.Engine, file_id: int, outcome: Outcome, reason: str, again: bool = False
) -> None:
    """An outcome that stores no image. With `again`, the next run tries even an unchanged file."""
    values = {"outcome": outcome, "reason": reason} | ({"version": None} if again else {})
    with engine.begin() as connection:
        connection.execute(files.update().where(files.c.id == file_id).values(values))
