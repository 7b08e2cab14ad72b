"""Reads a table or a view in a PostgreSQL database."""

from typing import Any

import pandas as pd
import pyarrow as pa
import sqlalchemy as sa
from geopandas import GeoSeries
from sqlalchemy.exc import DBAPIError

from ....config.errors import BadInputError, first_line
from ....infra.database import new_engine, parse_url
from ..table import Hints, Table, check_rows, in_degrees, table_of_columns

_COLUMNS = sa.text(
    "SELECT attname, typname, relnamespace::regnamespace::text AS schema, relname "
    "FROM pg_attribute JOIN pg_type t ON t.oid = atttypid JOIN pg_class c ON c.oid = attrelid "
    "WHERE c.oid = coalesce(to_regclass(:name), to_regclass(quote_ident(:name))) "
    "AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
)
_CRS = sa.text("SELECT srtext FROM spatial_ref_sys WHERE srid = CAST(:srid AS numeric)")


def read_postgis(url: str, hints: Hints) -> Table:
    """Read the table that `hints.layer` names, with the shapes in its first geometry column."""
    if not hints.layer:
        raise BadInputError("Name the table with --layer, such as --layer public.bridges")
    engine = new_engine(parse_url(url, "The inventory's URL"))
    try:
        with engine.connect().execution_options(postgresql_readonly=True) as connection:
            return _read(connection, hints)
    except DBAPIError as error:
        raise BadInputError(first_line(error.orig or error)) from error
    finally:
        engine.dispose()


def _read(connection: sa.Connection, hints: Hints) -> Table:
    if not (columns := connection.execute(_COLUMNS, {"name": hints.layer}).all()):
        raise BadInputError(f"It has no table '{hints.layer}'")
    spatial = [each.attname for each in columns if each.typname in ("geometry", "geography")]
    names = [each.attname for each in columns if each.attname not in spatial]
    selected: list[Any] = [
        sa.cast(sa.column(name), sa.Text).label(f"c{n}") for n, name in enumerate(names)
    ]
    for name in spatial[:1]:
        shape = sa.func.ST_Force2D(sa.func.ST_CurveToLine(sa.func.geometry(sa.column(name))))
        selected += [
            sa.func.encode(sa.func.ST_AsBinary(shape), "hex").label("wkb"),
            sa.func.ST_SRID(shape).label("srid"),
        ]
    # The schema's name comes from PostgreSQL already quoted.
    table = sa.table(columns[0].relname, schema=sa.quoted_name(columns[0].schema, False))
    check_rows(connection.execute(sa.select(sa.func.count()).select_from(table)).scalar_one())
    rows = pd.read_sql(sa.select(*selected).select_from(table), connection)
    values = pa.Table.from_pandas(rows).columns[: len(names)]
    places = [f"row {number}" for number in range(1, len(rows) + 1)]
    if not spatial:
        return table_of_columns(names, values, places)

    # geopandas.read_postgis would give every row the first one's SRID.
    shapes = GeoSeries(index=rows.index, crs=4326)
    for srid, group in rows.groupby("srid"):
        if not (crs := hints.crs or connection.scalar(_CRS, {"srid": str(srid)})):
            raise BadInputError("Its geometries have no SRID: give --crs, such as --crs EPSG:32615")
        shapes[group.index] = in_degrees(GeoSeries.from_wkb(group["wkb"], on_invalid="fix"), crs)
    return table_of_columns(names, values, places, shapes)
