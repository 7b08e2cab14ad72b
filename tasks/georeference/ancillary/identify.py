"""Tells what a file beside the photos is, and reads it."""

import csv
import json
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from pyproj.exceptions import ProjError

from ....config.errors import BadInputError, describe, first_line
from ....infra.storage import Source
from ....schemas.values import SourceFile
from ...ingest.discovery import DSM_NAME, download
from ..poses import metashape, odm, opk_table, pix4d
from ..poses.types import Lenses, Origin, PoseFile
from . import survey_toml as notes
from .survey_toml import Notes

Content = Notes | PoseFile | Lenses | Origin
MAX_TEXT_BYTES, MAX_RECONSTRUCTION_BYTES, MAX_MESH_BYTES = 64 * 2**20, 2**30, 2**31
_TEXTS = (".json", ".geojson", ".xml", ".txt", ".csv", ".prj", ".xyz")
# Broken files with these names are failures. Any other may simply be something else.
_EXPECTED = re.compile(
    r"^(reconstruction.*\.json|shots\.geojson|survey\.toml)$|camera_parameters\.txt$"
)


@dataclass(frozen=True)
class AncillaryFile:
    file: SourceFile
    kind: str | None  # notes, poses, lenses, origin, dsm or mesh; None for any other file.
    about: str | None = None
    names: tuple[str, ...] = ()  # The stems of the photos whose poses it holds.
    problem: str | None = None

    @property
    def uri(self) -> str:
        return self.file.uri


def _name(file: SourceFile) -> str:
    return PurePosixPath(file.uri).name.casefold()


def _kind_by_name(file: SourceFile) -> str | None:
    name = _name(file)
    if name.endswith((".tif", ".tiff")) and DSM_NAME.search(name):
        return "dsm"
    return "mesh" if name.endswith((".obj", ".ply")) else "notes" if name == notes.NAME else None


def may_be_ancillary(file: SourceFile) -> bool:
    name = _name(file)
    if name.startswith("._") or file.version.endswith("+sidecar"):
        return False
    limit = MAX_RECONSTRUCTION_BYTES if name.startswith("reconstruction") else MAX_TEXT_BYTES
    is_text = name.endswith(_TEXTS) and (file.size <= limit or _EXPECTED.search(name))
    return bool(_kind_by_name(file) or is_text)


def identify(source: Source, file: SourceFile, scratch: Path) -> AncillaryFile:
    kind = _kind_by_name(file)
    if kind == "dsm":
        return AncillaryFile(file, kind, "An elevation model")
    if kind == "mesh":
        return AncillaryFile(file, kind, "A mesh")
    try:
        content = read_content(source, file, scratch)
    except BadInputError as error:
        return AncillaryFile(file, kind, problem=str(error))
    match content:
        case Notes():
            return AncillaryFile(file, "notes", "Notes on the survey")
        case PoseFile():
            about = (
                f"Poses of {sum(map(len, content.shots.values())):,} photos, from {content.maker}"
            )
            return AncillaryFile(file, "poses", about, tuple(content.shots))
        case Lenses():
            return AncillaryFile(file, "lenses", "A calibration, for poses in its folder")
        case Origin():
            return AncillaryFile(
                file, "origin", "A CRS or an offset, for poses or a mesh in its folder"
            )
    return AncillaryFile(file, None)


def unreadable(file: SourceFile, error: Exception) -> AncillaryFile:
    return AncillaryFile(file, _kind_by_name(file), problem=describe(error))


def read_content(source: Source, file: SourceFile, scratch: Path) -> Content | None:
    if file.size > MAX_RECONSTRUCTION_BYTES:
        raise BadInputError(f"It is past the limit of {MAX_RECONSTRUCTION_BYTES // 2**20:,} MB")
    name = _name(file)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        try:
            text = download(source, file, Path(folder)).read_text("utf-8-sig")
            parsed = _parsed(name, text)
        except (ValueError, ElementTree.ParseError, RecursionError) as error:
            if not _EXPECTED.search(name):
                return None
            cause = "It is not UTF-8 text" if isinstance(error, UnicodeError) else "It is damaged"
            raise BadInputError(f"{cause}: {first_line(error)}") from error
    try:
        return _interpreted(name, text, parsed)
    except (
        LookupError,
        TypeError,
        ValueError,
        ArithmeticError,
        StopIteration,
        ProjError,
        csv.Error,
    ) as error:
        raise BadInputError(
            f"It is cut short, or in a form that Soffit does not know: {error!r}"
        ) from error


def _parsed(name: str, text: str) -> object:
    if name.endswith("json"):
        return json.loads(text)
    return ElementTree.fromstring(text.lstrip()) if name.endswith(".xml") else None


def _interpreted(name: str, text: str, parsed: object) -> Content | None:
    if name == notes.NAME:
        return notes.read_notes(text)
    if isinstance(parsed, ElementTree.Element):
        return metashape.read_xml(parsed)
    if name.endswith("json"):
        return odm.read_json(parsed, name)
    if name.endswith(".xyz"):
        return pix4d.read_offset(text) if name.endswith("offset.xyz") else None
    if name.endswith(".prj"):
        try:
            return Origin(opk_table.read_crs(text))
        except BadInputError:
            return None
    return odm.read_coords(text) or pix4d.read_cameras(text) or opk_table.read_table(text)
