"""Sorts a source's files into images, their sidecars, and the rest."""

import datetime
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path, PurePosixPath

from ..schemas.values import Outcome
from .sources import Entry, Source, sidecar_names

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff")


@dataclass(frozen=True)
class SourceFile:
    uri: str
    version: str
    modified_on: datetime.date
    outcome: Outcome  # Pending for an image.
    reason: str | None = None
    sidecars: tuple[str, ...] = ()


def _family(entry: Entry) -> tuple[str, str]:
    folder, _, name = entry.uri.rpartition("/")
    return folder, name.partition(".")[0]


def discover(entries: Iterable[Entry]) -> Iterator[SourceFile]:
    # In a sorted listing an image and its sidecars are neighbours, so little is ever in memory.
    for _, family in groupby(entries, _family):
        yield from _sort_family(list(family))


def _sort_family(family: list[Entry]) -> Iterator[SourceFile]:
    by_name = {entry.uri.lower(): entry for entry in family if not entry.problem}
    images = {e.uri for e in family if not e.problem and _skip_reason(e.uri) is None}
    sidecars = {
        uri: [by_name[name] for name in sorted(sidecar_names(uri)) if name in by_name]
        for uri in sorted(images)
    }
    owners = {sidecar.uri: uri for uri, beside in sidecars.items() for sidecar in beside}
    for entry in family:
        version = "+".join(part.version for part in (entry, *sidecars.get(entry.uri, [])))
        if entry.problem:
            outcome, reason = Outcome.FAILED, entry.problem
        elif entry.uri in images:
            outcome, reason = Outcome.PENDING, None
        elif entry.uri in owners:
            outcome, reason = (
                Outcome.SKIPPED,
                f"Georeferences {PurePosixPath(owners[entry.uri]).name}",
            )
            version += "+sidecar"  # So its reason changes if it came before its image.
        else:
            outcome, reason = Outcome.SKIPPED, _skip_reason(entry.uri)
        beside = tuple(sidecar.uri for sidecar in sidecars.get(entry.uri, []))
        yield SourceFile(entry.uri, version, entry.modified_on, outcome, reason, beside)


def _skip_reason(uri: str) -> str | None:
    name = PurePosixPath(uri).name
    if name.startswith("._"):
        return "A macOS resource file, not an image"
    return None if name.lower().endswith(IMAGE_SUFFIXES) else "Not a JPEG, PNG or TIFF image"


def stage(source: Source, file: SourceFile, folder: Path) -> Path:
    """Put an image and its sidecars, and nothing else, into an empty folder under plain names."""
    stem_length = file.uri.rindex(".")
    paths = [folder / f"image{uri[stem_length:].lower()}" for uri in (file.uri, *file.sidecars)]
    for uri, path in zip((file.uri, *file.sidecars), paths, strict=True):
        source.fetch(uri, path)
    return paths[0]
