"""Reads and writes many rows at once. One at a time, 50,000 findings would take a minute."""

import json
from collections import namedtuple
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import psycopg2
import shapely
import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from .wkb import Shape, as_hex

Row = Any  # One that was read: its columns are its attributes.
Rows = Sequence[Mapping[str, Any]]  # All with the same keys.
_PAGE = 5000


def read(connection: sa.Connection, query: sa.Select[*tuple[Any, ...]]) -> list[Row]:
    """As named tuples, whose fields are many times quicker to get at than a `Row`'s."""
    columns = list(query.selected_columns)
    is_shape = [isinstance(column.type, Shape) for column in columns]
    plain = (
        sa.func.ST_AsBinary(column, type_=sa.LargeBinary) if shape else column
        for column, shape in zip(columns, is_shape, strict=True)
    )
    fields = list(zip(*connection.execute(query.with_only_columns(*plain)), strict=True))
    values = (
        shapely.from_wkb(np.array(field, object)) if shape else field
        for field, shape in zip(fields, is_shape, strict=False)
    )
    row = namedtuple("Row", query.selected_columns.keys())
    return list(map(row._make, zip(*values, strict=True)))


def insert(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    _run(connection, table, rows, "INSERT INTO {table} ({names}) SELECT {new} FROM {source}")


def update(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    """Each row names its `id`."""
    statement = "UPDATE {table} t SET ({names}) = ROW({new}) FROM {source} WHERE t.id = n.id"
    _run(connection, table, rows, statement)


def new_ids(connection: sa.Connection, table: sa.Table, count: int) -> list[int]:
    next_id = sa.func.nextval(sa.func.pg_get_serial_sequence(table.fullname, "id"))
    query = sa.select(sa.func.array_agg(next_id)).select_from(sa.func.generate_series(1, count))
    return list(connection.scalar(query) or [])


def copy(connection: sa.Connection, statement: str | bytes, stream: object) -> None:
    """Runs a COPY. `stream` is read from, or is given one row at each `write`."""
    cursor: Any = connection.connection.cursor()
    try:
        cursor.copy_expert(statement, stream, 2**20)
    except psycopg2.Error as error:  # As SQLAlchemy would raise it, which is what callers catch.
        raise DBAPIError.instance(None, None, error, psycopg2.Error) from error


def _run(connection: sa.Connection, table: sa.Table, rows: Rows, template: str) -> None:
    if not rows:
        return
    names = list(rows[0])
    statement = template.format(
        table=table.fullname,
        names=", ".join(names),
        new=", ".join(f"n.{name}" for name in names),
        source=f"json_populate_recordset(NULL::{table.fullname}, %(rows)s) n",
    )
    for start in range(0, len(rows), _PAGE):
        page = rows[start : start + _PAGE]
        columns = [_as_json(table.c[name], [row[name] for row in page]) for name in names]
        records = [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]
        connection.exec_driver_sql(statement, {"rows": json.dumps(records)})


def _as_json(column: sa.Column[Any], values: list[Any]) -> list[Any]:
    if isinstance(column.type, Shape):
        return as_hex(np.array(values, object), max(column.type.srid, 0))
    if isinstance(column.type, sa.LargeBinary):
        return [None if value is None else f"\\x{value.hex()}" for value in values]
    if isinstance(column.type, sa.Date):
        return [value and value.isoformat() for value in values]
    return values
