"""Enters a source's files in the ledger, which alone says what is done."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import sqlalchemy as sa

from ...infra.storage import Source
from ...schemas.values import Outcome, RunOptions, SourceFile
from ..store import files
from ..store.images import apply_overrides
from .discovery import discover, stem_of

_PAGE = 1000


@dataclass(frozen=True)
class Listing:
    """How many files of each kind a source holds, and those that may help to place its images."""

    pending: int = 0
    unchanged: int = 0
    failed_before: int = 0  # Of the unchanged.
    overridden: int = 0  # Earlier images that took on this run's options,
    not_overridden: int = 0  # and those that kept their own.
    ancillary: tuple[SourceFile, ...] = ()  # All that may be poses, surfaces or notes, new or not.


def ingest_source(
    engine: sa.Engine,
    source: Source,
    run: int,
    bundle: str,
    options: RunOptions,
    may_be_ancillary: Callable[[SourceFile], bool],
) -> Listing:
    """List a source, and leave pending in the ledger the files that this run is to scan."""
    source.check()
    if options.rescan:
        files.reopen_for_bundle(engine, source.uri, bundle)
    if options.retry:
        files.reopen_failed(engine, source.uri)
    listing, ids = register_files(
        engine, run, discover(source.entries()), options, may_be_ancillary
    )
    files.close_gone(engine, source.uri, run, ids)
    return listing


def register_files(
    engine: sa.Engine,
    run: int,
    found: Iterable[SourceFile],
    options: RunOptions,
    may_be_ancillary: Callable[[SourceFile], bool],
) -> tuple[Listing, Sequence[int]]:
    """Give a run the files that are new, changed or left over. Return the known files' ids too."""
    counts, ids = Counter[str](), array("i")
    ancillary: list[SourceFile] = []
    remaining = iter(found)
    while page := list(islice(remaining, _PAGE)):
        with engine.begin() as connection:
            known = files.known_files(connection, (file.uri for file in page))
            new = {f: stem_of(f.uri) for f in page if not _is_settled(f, known.get(f.uri))}
            files.enter_files(connection, run, new)
            # A changed file may hold another picture now, which these options are meant for.
            images = [k.image for f in page if f not in new and (k := known[f.uri]).image]
            overridden, not_overridden = apply_overrides(connection, images, options)
        files.mark_gone(engine, [each.id for each in known.values() if each.gone], gone=False)
        ids.extend(each.id for each in known.values())
        unchanged = [known[file.uri] for file in page if file not in new]
        counts.update(
            pending=sum(file.outcome == Outcome.PENDING for file in new),
            unchanged=len(unchanged),
            failed_before=sum(each.outcome == Outcome.FAILED for each in unchanged),
            overridden=overridden,
            not_overridden=not_overridden,
        )
        ancillary += filter(may_be_ancillary, page)
    return Listing(**counts, ancillary=tuple(ancillary)), ids


def _is_settled(file: SourceFile, known: files.KnownFile | None) -> bool:
    """Tell whether a file has its outcome for this version, and is due no retry after a crash."""
    if known is None or known.version != file.version:
        return False
    return known.outcome != Outcome.PENDING and not 0 < known.crashes < files.MAX_CRASHES
