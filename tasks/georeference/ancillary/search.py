"""Documents that lie just outside a source: above it, or in the project that it is a part of."""

import re
from collections.abc import Iterator

from ....infra.storage import Source
from ....schemas.values import SourceFile
from ...ingest.discovery import discover
from . import survey_toml as notes
from .catalog import folder_of
from .identify import may_be_ancillary

_PHOTO_FOLDER = re.compile(r"/(images?|imgs?|photos?|jpe?gs?)$", re.IGNORECASE)
_PROJECT_FOLDERS = (
    *("", "opensfm/", "odm_report/", "odm_dem/", "odm_texturing/", "odm_georeferencing/"),
    *("1_initial/params/", "2_densification/3d_mesh/", "3_dsm_ortho/1_dsm/"),
)


def ancillary_files_in(source: Source, start: str) -> Iterator[SourceFile]:
    return filter(may_be_ancillary, discover(source.list_siblings(start)))


def ancillary_files_near(source: Source) -> list[SourceFile]:
    folder = folder_of(source.uri) if source.is_file() else source.uri
    projects = [folder] if source.is_file() else []
    projects += [folder_of(folder)] if _PHOTO_FOLDER.search(folder) else []
    starts = [f"{project}/{name}" for project in projects for name in _PROJECT_FOLDERS]
    while (folder := folder_of(folder)) not in ("", "s3:/"):
        starts.append(f"{folder}/{notes.NAME}")
    return list({f.uri: f for start in starts for f in ancillary_files_in(source, start)}.values())
