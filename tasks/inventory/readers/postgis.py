"""A table or view in a PostgreSQL database."""

from typing import Any

import numpy as np
import shapely
import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from ....config.errors import BadInputError, first_line
from ....infra.database import new_engine, parse_url
from ..table import Cells, Hints, Row, Table, as_text, check_rows, in_degrees, indexed

_COLUMNS = sa.text(
    "SELECT attname, typname, relnamespace::regnamespace::text AS schema, relname "
    "FROM pg_attribute JOIN pg_type t ON t.oid = atttypid JOIN pg_class c ON c.oid = attrelid "
    "WHERE c.oid = coalesce(to_regclass(:name), to_regclass(quote_ident(:name))) "
    "AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
)


def read_postgis(url: str, hints: Hints) -> Table:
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
        selected += [sa.func.ST_AsBinary(shape), sa.func.ST_SRID(shape)]
    # The schema's name comes from PostgreSQL already quoted.
    table = sa.table(columns[0].relname, schema=sa.quoted_name(columns[0].schema, False))
    check_rows(connection.execute(sa.select(sa.func.count()).select_from(table)).scalar_one())
    records = connection.execute(sa.select(*selected).select_from(table)).all()

    shapes = np.full(len(records), None, object)
    for srid in {record[-1] for record in records if spatial} - {None}:
        crs = connection.scalar(
            sa.text("SELECT srtext FROM spatial_ref_sys WHERE srid = :s"), {"s": srid}
        )
        if not (crs := hints.crs or crs):
            raise BadInputError("Its geometries have no SRID: give --crs, such as --crs EPSG:32615")
        some = [index for index, record in enumerate(records) if record[-1] == srid]
        read = shapely.from_wkb([bytes(records[index][-2]) for index in some], on_invalid="fix")
        shapes[some] = in_degrees(read, crs)
    index = indexed(names)
    rows = (
        Row(f"row {number}", Cells(index, list(map(as_text, record[: len(names)]))), shape)
        for number, (record, shape) in enumerate(zip(records, shapes, strict=True), 1)
    )
    return Table(names, rows)
