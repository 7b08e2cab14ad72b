"""Reads the published layers as GeoDataFrames, whole or a page at a time."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import geopandas
import pandas as pd
import pyarrow as pa
import sqlalchemy as sa
from pyarrow import csv

from ...config.errors import BadInputError
from ...config.progress import Progress
from ...schemas import bulk
from ...schemas.layers import LAYERS, PUBLISHED
from ...schemas.tables import assets, source_columns

_PAGE_BYTES = 2**22
_COLUMN_TYPES = sa.text(
    "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute "
    "WHERE attrelid = CAST(:view AS regclass) AND attnum > 0 ORDER BY attnum"
)
_ARROW_TYPES = {  # A column of any other type is read as text.
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "double precision": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp with time zone": pa.timestamp("us", "UTC"),
}
_NULLABLE_DTYPES = {
    pa.int32(): pd.Int32Dtype(),
    pa.int64(): pd.Int64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
    pa.date32(): pd.ArrowDtype(pa.date32()),
}


@dataclass(frozen=True)
class Layer:
    """A selection of a published layer's rows, not yet read."""

    name: str
    geometry_type: str
    schema: pa.Schema  # The last column is `geom`, as hexadecimal WKB.
    query: sa.Select[*tuple[Any, ...]]


def read_layer(
    connection: sa.Connection, name: str, asset_id: str | None = None
) -> geopandas.GeoDataFrame:
    """Return a published layer in EPSG:4326, or only one asset's rows of it."""
    with open_pages(connection, select_layer(connection, name, asset_id), Progress()) as pages:
        layer = cast(geopandas.GeoDataFrame, pd.concat(pages, ignore_index=True))
    layer.rename_geometry("geometry", inplace=True)
    return layer


def select_layer(
    connection: sa.Connection,
    name: str,
    asset_id: str | None = None,
    ids: Iterable[int] | None = None,
    with_source_columns: bool = False,
) -> Layer:
    """Select a layer's rows in the order of their ids, or for the worklist of their ranks.

    `with_source_columns` adds the inventories' own columns to the layer `assets`.
    """
    if name not in LAYERS:
        raise BadInputError(f"There is no layer '{name}': choose one of {', '.join(LAYERS)}")
    types = dict(connection.execute(_COLUMN_TYPES, {"view": f"{PUBLISHED}.{name}"}).all())
    view = sa.table(name, *map(sa.column, types), schema=PUBLISHED)
    geometry_type = types.pop("geom").removeprefix("geometry(").partition(",")[0]
    query = sa.select(*(view.c[column] for column in types))
    if with_source_columns and name == "assets":
        query = query.join_from(view, assets, assets.c.id == view.c.id)
        for free_name, source_name in _source_columns(connection, types).items():
            query = query.add_columns(assets.c.attributes[source_name].astext)
            types[free_name] = "text"
    if asset_id is not None:
        query = query.where(view.c.asset_id == asset_id)
    if ids is not None:
        query = query.where(view.c.id.in_(list(ids)))
    query = query.add_columns(sa.func.encode(sa.func.ST_AsBinary(view.c.geom), "hex"))
    query = query.order_by(view.c["rank" if name == "worklist" else "id"])
    fields = [(column, _ARROW_TYPES.get(kind, pa.string())) for column, kind in types.items()]
    return Layer(name, geometry_type, pa.schema([*fields, ("geom", pa.string())]), query)


def _source_columns(connection: sa.Connection, taken: Iterable[str]) -> dict[str, str]:
    """Map a free name to each inventory column. A GeoPackage's must differ in more than case."""
    taken, columns = {*taken, "fid", "geom", "wkt"}, {}
    for name in connection.scalars(sa.select(source_columns.c.name).order_by(source_columns.c.id)):
        choices = chain([name, f"source_{name}"], (f"source_{name}_{n}" for n in count(2)))
        free_name = next(choice for choice in choices if choice.casefold() not in taken)
        taken.add(free_name.casefold())
        columns[free_name] = name
    return columns


def count_rows(connection: sa.Connection, layer: Layer) -> int:
    """Count the selected rows."""
    query = layer.query.with_only_columns(sa.func.count(), maintain_column_froms=True)
    return connection.execute(query.order_by(None)).scalar_one()


@contextmanager
def open_pages(
    connection: sa.Connection, layer: Layer, progress: Progress, scratch: Path | None = None
) -> Iterator[Iterator[geopandas.GeoDataFrame]]:
    """Fetch the rows to a file in `scratch`, and give them as pages with the geometry in `geom`.

    `progress` advances by half a row when one is fetched, and by half when it has been used.
    """
    # COPY, because geopandas.read_postgis takes 3.5 times as long and guesses each page's types.
    compiled = layer.query.compile(connection, compile_kwargs={"render_postcompile": True})
    copy = f"COPY ({compiled}) TO STDOUT (FORMAT csv, ENCODING utf8)"
    cursor: Any = connection.connection.cursor()
    page_sizes, row_counts = [0], [0]

    def add_row(row: bytes) -> None:
        if page_sizes[-1] > _PAGE_BYTES:
            progress.advance(row_counts[-1] / 2)
            page_sizes.append(0)
            row_counts.append(0)
        page_sizes[-1] += spool.write(row)
        row_counts[-1] += 1

    def pages() -> Iterator[geopandas.GeoDataFrame]:
        for size, row_count in zip(page_sizes, row_counts, strict=True):
            yield _parse_page(spool.read(size), layer.schema)
            progress.advance(row_count / 2)

    with tempfile.TemporaryFile(dir=scratch, buffering=2**20) as spool:
        bulk.copy(connection, cursor.mogrify(copy, compiled.params), SimpleNamespace(write=add_row))
        progress.advance(row_counts[-1] / 2)
        spool.seek(0)
        yield pages()


def _parse_page(rows: bytes, schema: pa.Schema) -> geopandas.GeoDataFrame:
    table = schema.empty_table()
    if rows:
        table = csv.read_csv(
            pa.py_buffer(rows),
            csv.ReadOptions(use_threads=False, block_size=len(rows) + 1, column_names=schema.names),
            csv.ParseOptions(newlines_in_values=True),
            csv.ConvertOptions(
                column_types=schema,
                true_values=["t"],
                false_values=["f"],
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
    page = table.drop_columns("geom").to_pandas(types_mapper=_NULLABLE_DTYPES.get)
    # Python decodes hexadecimal many times faster than GEOS does.
    wkb = [text and bytes.fromhex(text) for text in table["geom"].to_pylist()]
    page["geom"] = geopandas.GeoSeries.from_wkb(wkb, crs=4326)
    return geopandas.GeoDataFrame(page, geometry="geom")
