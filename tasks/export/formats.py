"""The file formats. Each imports its library when it is needed."""

import csv
import json
import re
import shutil
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...config.errors import BadInputError, first_line

Pages = Iterator[Sequence[Sequence[Any]]]  # The geometry is last in each row.
_ARROW_TYPES = {
    "integer": "int32",
    "double precision": "double",
    "boolean": "bool",
    "date": "date32",
}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_SHEET_ROWS, _CELL_CHARACTERS = 1_048_575, 32_767


@dataclass(frozen=True)
class Layer:
    name: str
    types: dict[str, str]  # PostgreSQL's, by column.
    geometry_type: str
    count: int
    pages: Pages


def _as_text(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if not isinstance(value, str) or not value.startswith(_FORMULA_STARTS):
        return value
    return value if re.fullmatch(r"[-+]\d+([.,]\d+)?", value) else f"'{value}"


def _csv(layer: Layer, draft: Path, _: Path) -> None:
    with draft.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow([*map(_as_text, layer.types), "WKT"])
        for page in layer.pages:
            writer.writerows(map(_as_text, row) for row in page)


def _excel(layer: Layer, draft: Path, _: Path) -> None:
    import xlsxwriter

    if layer.count > _SHEET_ROWS:
        raise BadInputError(f"A sheet holds {_SHEET_ROWS:,} rows, not {layer.count:,}: use .gpkg")
    options = {"constant_memory": True, "tmpdir": str(draft.parent)}
    with xlsxwriter.Workbook(draft, options | {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet, bold = book.add_worksheet(layer.name), book.add_format({"bold": True})

        def write_text(sheet: Any, row: int, column: int, text: str, *style: object) -> int:  # noqa: ANN401
            text = text if len(text) <= _CELL_CHARACTERS else "(too long for a cell)"
            return sheet.write_string(row, column, text, *style)

        sheet.add_write_handler(str, write_text)  # Never a formula, a link or a number.
        for column, name in enumerate(layer.types):
            sheet.set_column(column, column, max(len(name) + 4, 12))
        sheet.write_row(0, 0, [*layer.types, "WKT"], bold)
        sheet.freeze_panes(1, 2)
        sheet.autofilter(0, 0, layer.count, len(layer.types))
        for number, row in enumerate((row for page in layer.pages for row in page), 1):
            sheet.write_row(number, 0, row)


def _batches(layer: Layer) -> Any:  # noqa: ANN401
    import pyarrow as pa

    columns = [(name, _ARROW_TYPES.get(kind, "string")) for name, kind in layer.types.items()]
    schema = pa.schema([(n, pa.type_for_alias(kind)) for n, kind in [*columns, ("geom", "binary")]])
    batches = (pa.record_batch(list(zip(*page, strict=True)), schema) for page in layer.pages)
    return pa.RecordBatchReader.from_batches(schema, batches)


def _geoparquet(layer: Layer, draft: Path, _: Path) -> None:
    from pyarrow.parquet import ParquetWriter

    # With no CRS named, it is longitude and latitude in WGS 84.
    columns = {"geom": {"encoding": "WKB", "geometry_types": [layer.geometry_type]}}
    about = json.dumps({"version": "1.0.0", "primary_column": "geom", "columns": columns})
    batches = _batches(layer)
    with ParquetWriter(draft, batches.schema.with_metadata({"geo": about})) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _by_gdal(layer: Layer, draft: Path, driver: str, **options: str) -> None:
    from pyogrio.errors import DataLayerError, DataSourceError
    from pyogrio.raw import write_arrow

    lost: list[Exception] = []

    def pages() -> Pages:  # GDAL would turn an error of the database into its own.
        try:
            yield from layer.pages
        except Exception as error:  # noqa: BLE001
            lost.append(error)

    batches = _batches(Layer(layer.name, layer.types, layer.geometry_type, layer.count, pages()))
    shape: dict[str, Any] = {"geometry_name": "geom", "geometry_type": layer.geometry_type}
    try:
        with warnings.catch_warnings(action="ignore"):
            write_arrow(
                batches, draft, layer.name, driver, crs="EPSG:4326", layer_options=options, **shape
            )
    except (DataLayerError, DataSourceError) as error:
        raise BadInputError(f"Cannot write {draft.name}: {first_line(error)}") from error
    if lost:
        raise lost[0]


def _geojson(layer: Layer, draft: Path, _: Path) -> None:
    # The usual seven decimals are a centimetre, which is wider than a crack.
    _by_gdal(layer, draft, "GeoJSON", RFC7946="YES", COORDINATE_PRECISION="9")


def _geopackage(layer: Layer, draft: Path, path: Path) -> None:
    if path.exists():  # Its other layers stay.
        with path.open("rb") as stream:
            if stream.read(6) not in (b"", b"SQLite"):
                raise BadInputError(f"{path} is there already, and is not a GeoPackage")
        if path.with_name(f"{path.name}-wal").exists():
            raise BadInputError(f"{path} is open in another program: close it there first")
        shutil.copyfile(path, draft)
    _by_gdal(layer, draft, "GPKG")


# With whether it wants geometries as text.
WRITERS: dict[str, tuple[Callable[[Layer, Path, Path], None], bool]] = {
    ".gpkg": (_geopackage, False),
    ".geojson": (_geojson, False),
    ".parquet": (_geoparquet, False),
    ".geoparquet": (_geoparquet, False),
    ".csv": (_csv, True),
    ".xlsx": (_excel, True),
}
