"""Reads an inventory file into rows of text and, where it has them, shapes."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyproj
import shapely
from pyproj.exceptions import ProjError
from shapely.geometry.base import BaseGeometry

from ...config.errors import BadInputError, first_line
from .columns import header_score, plain

_DELIMITED = (".csv", ".tsv", ".txt")
_SPATIAL = (".gpkg", ".geojson", ".json", ".shp")
_DELIMITERS = ",;\t|"
_ROWS_BEFORE_HEADER = 30


@dataclass(frozen=True)
class Row:
    place: str  # Where to find it in the file.
    cells: dict[str, str]
    shape: BaseGeometry | None = None  # In degrees.


@dataclass(frozen=True)
class Table:
    names: list[str]
    rows: Iterable[Row]


def read_table(path: Path, id_column: str | None) -> Table:
    if not path.is_file():
        raise BadInputError("There is no such file")
    if path.suffix.lower() in _DELIMITED:
        return _read_delimited(path, id_column)
    if path.suffix.lower() in _SPATIAL:
        return _read_spatial(path)
    raise BadInputError(f"Save it as one of {', '.join(_DELIMITED + _SPATIAL)}")


def _distinct(names: Sequence[str]) -> list[str]:
    named = [name.strip() or f"column {number}" for number, name in enumerate(names, 1)]
    return [f"{name} ({n + 1})" if name in named[:n] else name for n, name in enumerate(named)]


def _read_delimited(path: Path, id_column: str | None) -> Table:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadInputError("It is not UTF-8 text: save it as 'CSV UTF-8'") from error
    if "\0" in text or not text.strip():
        raise BadInputError("It holds no table: save it as 'CSV UTF-8'")
    csv.field_size_limit(2**30)  # An outline as WKT can be long.

    # The header is the row, under any delimiter, that names the most that we know.
    top = list(islice(io.StringIO(text), _ROWS_BEFORE_HEADER))
    _, line, _, delimiter, header = max(
        (header_score(cells, id_column), -line, len(cells), delimiter, cells)
        for delimiter in _DELIMITERS
        for line, cells in enumerate(next(csv.reader([each], delimiter=delimiter)) for each in top)
        if any(cells)
    )
    names, body = _distinct(header), io.StringIO(text)
    skipped = len(list(islice(body, 1 - line)))
    is_nbi = "structurenumber008" in map(plain, header)

    def rows() -> Iterator[Row]:
        lines = map(_requote_nbi, body) if is_nbi else body
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=False)
        for cells in reader:
            place = f"line {skipped + reader.line_num}"
            cells = [cell.strip() for cell in cells]
            if any(cells[len(names) :]):
                raise BadInputError(
                    f"{place} has {len(cells)} cells under {len(names)} headings: "
                    f"put quotes around any value that holds '{delimiter}'"
                )
            if any(cells) and cells != [name.strip() for name in header]:
                yield Row(place, dict(zip(names, cells + [""] * len(names), strict=False)))

    if text.count('"') % 2 and not is_nbi:
        _refuse_open_quote(text, delimiter)
    return Table(names, rows())


def _refuse_open_quote(text: str, delimiter: str) -> None:
    """A quote that never closes would swallow the rows after it."""
    reader, line = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True), 1
    try:
        for _ in reader:
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadInputError(f"line {line} opens a quote that it does not close") from error


def _requote_nbi(line: str) -> str:
    """The NBI puts single quotes around text, and does not escape those inside it."""
    return re.sub(r"(?<=,)'(.*?)'(?=,)", lambda text: '"' + text[1].replace('"', '""') + '"', line)


def _text(value: object) -> str:
    if isinstance(value, float):  # Also an integer column with gaps.
        return "" if np.isnan(value) else str(int(value)) if value.is_integer() else str(value)
    return "" if value is None else str(value).replace("\0", "").strip()


def _read_spatial(path: Path) -> Table:
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError
    from pyogrio.raw import read

    try:
        with warnings.catch_warnings(action="ignore"):
            layers = [name for name, kind in pyogrio.list_layers(path) if kind]
            if len(layers) != 1:
                raise BadInputError(
                    f"It has {len(layers)} map layers: save the assets as a file of one"
                )
            about, ids, shapes, columns = read(
                path, layers[0], force_2d=True, return_fids=True, datetime_as_string=True
            )
            id_name = pyogrio.read_info(path, layers[0])["fid_column"]
    except (DataLayerError, DataSourceError) as error:
        raise BadInputError(f"Cannot read it as {path.suffix}: {first_line(error)}") from error
    if about["crs"] is None:
        raise BadInputError("It has no CRS: save it with one (for a Shapefile, the .prj file)")
    try:
        transformer = pyproj.Transformer.from_crs(about["crs"], 4326, always_xy=True)
    except ProjError as error:
        raise BadInputError("Its CRS is not tied to the Earth: save it in one that is") from error
    geometries = shapely.from_wkb(shapes, on_invalid="fix")
    geometries = shapely.transform(
        geometries, lambda xy: np.column_stack(transformer.transform(xy[:, 0], xy[:, 1]))
    )
    names, columns = list(about["fields"]), [column.tolist() for column in columns]
    if {"id", "@id"} <= set(names) and columns[names.index("id")] == columns[names.index("@id")]:
        # GDAL makes a column of GeoJSON's feature ids, which OpenStreetMap's @id repeats.
        del columns[names.index("id")]
        names.remove("id")
    if id_name and id_name not in names:  # A GeoPackage's own key may be the owner's id.
        names, columns = [*names, id_name], [*columns, ids.tolist()]
    names = _distinct(names)
    rows = (
        Row(f"feature {number}", dict(zip(names, map(_text, values), strict=True)), shape)
        for number, (shape, *values) in enumerate(zip(geometries, *columns, strict=True), 1)
    )
    return Table(names, rows)
