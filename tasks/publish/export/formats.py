"""The file formats. Each imports its library when it is needed."""

import json
import re
import shutil
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from ....config.errors import BadInputError, first_line
from . import text

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Layer:
    name: str
    schema: pa.Schema  # The geometry is last, as the text that the format asked for.
    geometry_type: str
    count: int
    batches: Iterator[pa.RecordBatch]

    @property
    def names(self) -> list[str]:
        """Without the geometry."""
        return self.schema.names[:-1]


@dataclass(frozen=True)
class Format:
    write: Callable[[Layer, Path, Path], None]  # To a draft of the second path.
    geometry: str  # SQL that gives it as text.
    max_rows: int | None = None


def _csv_cell(value: object) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    cell = str(value)
    if cell.startswith(_FORMULA_STARTS) and not re.fullmatch(r"[-+]\d+([.,]\d+)?", cell):
        cell = f"'{cell}"
    return '"' + cell.replace('"', '""') + '"' if re.search(r'[,"\r\n]', cell) else cell


def _csv(layer: Layer, draft: Path, _: Path) -> None:
    with draft.open("wb") as stream:
        stream.write(",".join(map(_csv_cell, [*layer.names, "WKT"])).encode() + b"\r\n")
        for batch in layer.batches:
            parts = [part for column in batch for part in (",", _spelled(column, _csv_cell))]
            stream.write(text.lines(*parts[1:], "\r\n", null=""))


def _spelled(column: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    return text.numbers(column) if text.is_number(column) else text.each(column, spell)


def _geojson(layer: Layer, draft: Path, _: Path) -> None:
    """GDAL would take four times as long."""
    as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode
    with draft.open("wb") as stream:
        start = f'{{"type":"FeatureCollection","name":{as_json(layer.name)},"features":['
        stream.write(start.encode())
        for number, batch in enumerate(layer.batches):
            *columns, shapes = batch.columns
            parts = []
            for name, column in zip(layer.names, columns, strict=True):
                parts += [f"{',' if parts else ''}{as_json(name)}:", _spelled(column, as_json)]
            feature = (',\n{"type":"Feature","properties":{', *parts, '},"geometry":', shapes, "}")
            stream.write(text.lines(*feature, null="null")[0 if number else 1 :])
        stream.write(b"\n]}\n")


def _excel(layer: Layer, draft: Path, _: Path) -> None:
    from .workbook import write_workbook

    write_workbook(draft, layer.name, [*layer.names, "WKT"], layer.count, layer.batches)


def _with_wkb(layer: Layer) -> pa.RecordBatchReader:
    schema = layer.schema.set(len(layer.names), pa.field("geom", pa.binary()))

    def decoded(batch: pa.RecordBatch) -> pa.RecordBatch:
        shapes = [each and bytes.fromhex(each) for each in batch["geom"].to_pylist()]
        return pa.record_batch([*batch.columns[:-1], pa.array(shapes, pa.binary())], schema)

    return pa.RecordBatchReader.from_batches(schema, map(decoded, layer.batches))


def _geoparquet(layer: Layer, draft: Path, _: Path) -> None:
    from pyarrow.parquet import ParquetWriter

    # With no CRS named, it is longitude and latitude in WGS 84.
    columns = {"geom": {"encoding": "WKB", "geometry_types": [layer.geometry_type]}}
    about = json.dumps({"version": "1.0.0", "primary_column": "geom", "columns": columns})
    batches = _with_wkb(layer)
    with ParquetWriter(draft, batches.schema.with_metadata({"geo": about})) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _geopackage(layer: Layer, draft: Path, path: Path) -> None:
    from pyogrio.errors import DataLayerError, DataSourceError
    from pyogrio.raw import write_arrow

    if path.exists():  # Its other layers stay.
        with path.open("rb") as stream:
            if stream.read(6) not in (b"", b"SQLite"):
                raise BadInputError(f"{path} is there already, and is not a GeoPackage")
        if path.with_name(f"{path.name}-wal").exists():
            raise BadInputError(f"{path} is open in another program: close it there first")
        shutil.copyfile(path, draft)
    shape: dict[str, Any] = {"geometry_name": "geom", "geometry_type": layer.geometry_type}
    try:
        with warnings.catch_warnings(action="ignore"):
            write_arrow(_with_wkb(layer), draft, layer.name, "GPKG", crs="EPSG:4326", **shape)
    except (DataLayerError, DataSourceError) as error:
        raise BadInputError(f"Cannot write {draft.name}: {first_line(error)}") from error


# The usual seven decimals are a centimetre, which is wider than a crack.
_WKB, _WKT = "encode(ST_AsBinary({}), 'hex')", "ST_AsText({}, 9)"
FORMATS = {
    ".gpkg": Format(_geopackage, _WKB),
    ".geojson": Format(_geojson, "ST_AsGeoJSON(ST_ForcePolygonCCW({}), 9)"),  # As RFC 7946 asks.
    ".parquet": Format(_geoparquet, _WKB),
    ".geoparquet": Format(_geoparquet, _WKB),
    ".csv": Format(_csv, _WKT),
    ".xlsx": Format(_excel, _WKT, max_rows=1_048_575),
}
