"""Picks the reader for an inventory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ....config.errors import BadInputError
from ..table import Hints, Table, check_size

_DELIMITED = (".csv", ".tsv", ".txt")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_LAYERS = (".gpkg", ".geojson", ".json", ".shp", ".zip")


def is_url(source: str | Path) -> bool:
    return "://" in str(source)


@contextmanager
def naming(source: str | Path) -> Iterator[None]:
    """Puts the source before any error. Never a URL, which may hold a password."""
    try:
        yield
    except BadInputError as error:
        name = "The inventory's database" if is_url(source) else source
        raise BadInputError(f"{name}: {error}") from error


def read_table(source: str | Path, hints: Hints) -> Table:
    """Each reader is imported when it is needed: some take half a second."""
    if is_url(source):
        from .postgis import read_postgis

        return read_postgis(str(source), hints)
    if not (path := Path(source).expanduser()).is_file():
        raise BadInputError("There is no such file")
    check_size(path)
    if path.suffix.lower() in _DELIMITED:
        from .csv import read_delimited

        return read_delimited(path, hints)
    if path.suffix.lower() in _WORKBOOKS:
        from .excel import read_workbook

        return read_workbook(path, hints)
    if path.suffix.lower() in _LAYERS:
        from .vector import read_layer

        return read_layer(path, hints)
    raise BadInputError(f"Save it as one of {', '.join(_DELIMITED + _WORKBOOKS + _LAYERS)}")
