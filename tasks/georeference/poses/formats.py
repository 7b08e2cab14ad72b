"""The formats of pose files. To add one, write a module with a reader and list it in `READERS`."""

from collections.abc import Callable

from . import metashape, odm, opk_table, pix4d
from .types import PoseContent

# A reader takes a file's name, in lower case, and its text. It returns None for another format.
Reader = Callable[[str, str], PoseContent | None]
_PLAIN_TEXT = (".txt", ".csv")

READERS: dict[Reader, tuple[str, ...]] = {  # They are tried in this order.
    odm.read_json: (".json", ".geojson"),
    odm.read_coords: _PLAIN_TEXT,
    metashape.read_xml: (".xml",),
    pix4d.read_cameras: _PLAIN_TEXT,
    pix4d.read_offset: (".xyz",),
    opk_table.read_prj: (".prj",),
    opk_table.read_table: _PLAIN_TEXT,
}
EXTENSIONS = tuple(extension for each in READERS.values() for extension in each)


def read_pose_content(name: str, text: str) -> PoseContent | None:
    """Read a file with the first reader that knows it. An unlisted extension means plain text."""
    listed_as = name if name.endswith(EXTENSIONS) else _PLAIN_TEXT[0]
    results = (read(name, text) for read, ends in READERS.items() if listed_as.endswith(ends))
    return next(filter(None, results), None)
