"""The ledger: what became of every file. It alone says what is done."""

from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import islice

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from ...schemas import bulk
from ...schemas.tables import assets, files, images
from ...schemas.values import Outcome, RunOptions, SourceFile
from ..georeference.ancillary.identify import may_be_ancillary
from .discovery import stem_of

MOST_CRASHES = 3
GONE = "It left the source before it was read"
_PAGE = 1000


@dataclass(frozen=True)
class Listing:
    pending: int = 0
    unchanged: int = 0
    failed_before: int = 0  # Of the unchanged.
    restated: int = 0  # Earlier images that took on this run's options,
    stated_otherwise: int = 0  # and those that kept their own.
    documents: tuple[SourceFile, ...] = ()  # All that may be poses, surfaces or notes, new or not.


def add_asset(connection: sa.Connection, asset_id: str) -> bool:
    """Whether the asset had to be created."""
    create = insert(assets).values(asset_id=asset_id).on_conflict_do_nothing()
    return connection.scalar(create.returning(assets.c.id)) is not None


def register_files(
    engine: sa.Engine, run: int, found: Iterable[SourceFile], options: RunOptions
) -> Listing:
    """Give this run the files that are new, changed or left over from an earlier one."""
    counts, source, documents = Counter[str](), iter(found), []
    upsert = insert(files)
    replaced = ("version", "sidecars", "modified_on", "outcome", "reason", "run")
    upsert = upsert.on_conflict_do_update(
        index_elements=["uri"],
        set_={c: upsert.excluded[c] for c in replaced}
        | {
            "crashes": sa.case(
                (files.c.version == upsert.excluded.version, files.c.crashes), else_=0
            )
        },
    )
    while page := list(islice(source, _PAGE)):
        with engine.begin() as connection:
            uris = sa.literal([file.uri for file in page], sa.ARRAY(sa.Text))
            listed = sa.select(*files.c["uri", "version", "outcome", "crashes", "image"])
            listed = listed.where(files.c.uri == sa.any_(uris))
            known = {row.uri: row for row in bulk.read(connection, listed)}
            same = {
                file.uri: row
                for file in page
                if (row := known.get(file.uri))
                and row.version == file.version
                and row.outcome != Outcome.PENDING
                and not 0 < row.crashes < MOST_CRASHES
            }
            if new := [file for file in page if file.uri not in same]:
                connection.execute(upsert, [_row(file, run) for file in new])
            taken = [row.image for row in known.values() if row.image]
            restated, kept = apply_overrides(connection, taken, options)
        counts["pending"] += sum(file.outcome == Outcome.PENDING for file in new)
        counts["unchanged"] += len(same)
        counts["failed_before"] += sum(row.outcome == Outcome.FAILED for row in same.values())
        counts["restated"] += restated
        counts["stated_otherwise"] += kept
        documents += filter(may_be_ancillary, page)
    return Listing(**counts, documents=tuple(documents))


def in_source(source: str) -> sa.ColumnElement[bool]:
    """The files under a folder or prefix, or the one file that `source` names."""
    return (files.c.uri == source) | files.c.uri.startswith(f"{source}/", autoescape=True)


def reopen(engine: sa.Engine, source: str, bundle: str) -> None:
    """Make the source's files that another bundle scanned new again."""
    older = files.c.image.in_(sa.select(images.c.id).where(images.c.bundle != bundle))
    with engine.begin() as connection:
        connection.execute(files.update().where(in_source(source), older).values(version=None))


def reopen_failed(engine: sa.Engine, source: str) -> None:
    failed = files.update().where(in_source(source), files.c.outcome == Outcome.FAILED)
    with engine.begin() as connection:
        connection.execute(failed.values(version=None))


def close_gone(engine: sa.Engine, source: str, run: int) -> None:
    """After a whole listing: what an earlier run left waiting, and is no longer there."""
    left = files.update().where(in_source(source), files.c.outcome == Outcome.PENDING)
    gone = {"outcome": Outcome.SKIPPED, "reason": GONE, "version": None, "run": run}
    with engine.begin() as connection:
        connection.execute(left.where(files.c.run != run).values(gone))


def _row(file: SourceFile, run: int) -> dict[str, object]:
    kept = {name: value for name, value in asdict(file).items() if name != "size"}
    return kept | {"stem": stem_of(file.uri), "sidecars": list(file.sidecars), "run": run}


def apply_overrides(
    connection: sa.Connection, ids: list[int], options: RunOptions
) -> tuple[int, int]:
    """Apply a run's options to images taken earlier. How many changed, and how many still differ.

    Unless `update`, only gaps are filled: a new visit often lands in the last one's folder.
    """
    stated, update = options.stated, options.update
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


def pending(engine: sa.Engine, run: int) -> Sequence[int]:
    """The ids of the files that this run has still to take."""
    waiting = sa.select(files.c.id).filter_by(run=run, outcome=Outcome.PENDING)
    with engine.connect() as connection:
        return array("i", connection.scalars(waiting.order_by(files.c.id)))


def waiting_file(engine: sa.Engine, file_id: int) -> SourceFile | None:
    """None if it has its outcome already."""
    with engine.connect() as connection:
        query = sa.select(files).filter_by(id=file_id, outcome=Outcome.PENDING)
        if (row := connection.execute(query).first()) is None:
            return None
    return SourceFile(row.uri, row.version, row.modified_on, row.outcome, None, tuple(row.sidecars))


def record(
    engine: sa.Engine, file_id: int, outcome: Outcome, reason: str, again: bool = False
) -> None:
    """An outcome that stores no image. With `again`, the next run tries even an unchanged file."""
    values = {"outcome": outcome, "reason": reason, "crashes": 0}
    _settle(engine, file_id, values | ({"version": None} if again else {}))


def record_crash(engine: sa.Engine, file_id: int, cause: str) -> None:
    """The machine may have been at fault, so a few more runs try it."""
    crashes = files.c.crashes + 1
    then = sa.case(
        (crashes < MOST_CRASHES, "The next run tries again"),
        else_=f"Given up after {MOST_CRASHES} runs, until it changes or `soffit run --retry`",
    )
    reason = sa.func.concat(f"{cause}. ", then)
    _settle(engine, file_id, {"outcome": Outcome.FAILED, "reason": reason, "crashes": crashes})


def _settle(engine: sa.Engine, file_id: int, values: Mapping[str, object]) -> None:
    with engine.begin() as connection:
        waiting = files.update().filter_by(id=file_id, outcome=Outcome.PENDING)
        connection.execute(waiting.values(**values))
