"""The context of files on this machine, for the commands that have no database."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ....config.errors import BadInputError
from ....infra.storage import Folder
from ....schemas.values import Outcome, SourceFile
from ...ingest.discovery import discover, stem_of
from ..poses.types import PoseFile
from .catalog import Catalog, folder_of
from .identify import AncillaryFile, identify, may_be_ancillary, read_content, unreadable
from .resolver import Named, Resolver
from .search import ancillary_files_in, ancillary_files_near


def local_file(path: Path) -> tuple[Folder, SourceFile]:
    """One file, with its sidecars."""
    if not (source := Folder(path)).path.is_file():
        raise BadInputError(f"There is no file {path}")
    return source, next(file for file in discover(source.entries()) if file.uri == source.uri)


@contextmanager
def local_resolver(
    sources: Sequence[Folder],
    listed: Sequence[SourceFile],
    poses: Path | None = None,
    surface: Path | None = None,
    height_m: float | None = None,
) -> Iterator[Resolver]:
    """The last three outrank what is found."""
    disk, namesakes = sources[0], defaultdict(list)
    for file in (file for file in listed if file.outcome == Outcome.PENDING):
        namesakes[stem_of(file.uri)].append(file.uri)
    named = [local_file(path) for path in (poses, surface) if path]
    # Files of one folder have the same surroundings, and a shell may hand over thousands.
    distinct = {folder_of(s.uri) if s.is_file() else f"{s.uri}/": s for s in sources}
    near = [file for source in distinct.values() for file in ancillary_files_near(source)]
    for folder in (folder_of(file.uri) for _, file in named):
        starts = (
            f"{folder}/",
            f"{folder_of(folder)}/cameras.json",
            f"{folder_of(folder)}/odm_georeferencing/",
        )
        near += [file for start in starts for file in ancillary_files_in(disk, start)]

    with tempfile.TemporaryDirectory(prefix="soffit-") as name:
        scratch, documents = Path(name), []
        for file in {
            file.uri: file for file in (*filter(may_be_ancillary, listed), *near)
        }.values():
            try:
                documents.append(identify(disk, file, scratch))
            except OSError as error:
                documents.append(unreadable(file, error))
        given = Named(poses and _poses(poses, scratch), surface and _surface(surface), height_m)
        yield Resolver(Catalog(disk, documents, scratch), lambda stem: namesakes[stem], given)


def _poses(path: Path, scratch: Path) -> AncillaryFile:
    source, file = local_file(path)
    try:
        if not isinstance(content := read_content(source, file, scratch), PoseFile):
            raise BadInputError("It holds no poses from OpenDroneMap, Metashape or Pix4D")
    except BadInputError as error:
        raise BadInputError(f"{path}: {error}") from error
    return AncillaryFile(file, "poses", names=tuple(content.shots))


def _surface(path: Path) -> AncillaryFile:
    kinds = {".tif": "dsm", ".tiff": "dsm", ".obj": "mesh", ".ply": "mesh"}
    if path.suffix.lower() not in kinds:
        raise BadInputError(f"{path} is not a GeoTIFF DSM, nor an OBJ or PLY mesh")
    return AncillaryFile(local_file(path)[1], kinds[path.suffix.lower()])
