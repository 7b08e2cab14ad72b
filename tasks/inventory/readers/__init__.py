"""Picks the reader for an inventory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ....config.errors import BadInputError
from ..table import Hints, Table, check_size
from .csv import read_delimited
from .excel import read_workbook
from .postgis import read_postgis
from .vector import read_vector

_READERS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), read_delimited),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), read_workbook),
    **dict.fromkeys((".gpkg", ".geojson", ".json", ".shp", ".zip"), read_vector),
}


def _is_url(source: str | Path) -> bool:
    return "://" in str(source)


@contextmanager
def naming(source: str | Path) -> Iterator[None]:
    """Put the source's name before any error, but never a URL, which may hold a password."""
    try:
        yield
    except BadInputError as error:
        name = "The inventory's database" if _is_url(source) else source
        raise BadInputError(f"{name}: {error}") from error


def read_table(source: str | Path, hints: Hints) -> Table:
    """Read a file by its extension, or a table of the database at a URL."""
    if _is_url(source):
        return read_postgis(str(source), hints)
    if not (path := Path(source).expanduser()).is_file():
        raise BadInputError("There is no such file")
    check_size(path)
    if path.suffix.lower() not in _READERS:
        raise BadInputError(f"Save it as one of {', '.join(_READERS)}")
    return _READERS[path.suffix.lower()](path, hints)
