"""Writes a published layer to a file, a page at a time, from one snapshot of the database."""

from itertools import chain
from pathlib import Path

import sqlalchemy as sa

from ....config.errors import BadInputError
from ....config.progress import Progress
from ....infra.scratch import replacing
from ....schemas.layers import PUBLISHED
from ....schemas.tables import assets, source_columns
from ...assess.budget import within_budget
from ...store import run_queries
from .formats import FORMATS, Layer
from .spool import schema_of, spooled


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise BadInputError(
            f"Cannot tell a format from '{path.name}': end it in {', '.join(FORMATS)}"
        )


def export(
    engine: sa.Engine, name: str, path: Path, progress: Progress, budget: float | None = None
) -> int:
    """Returns the number of rows."""
    check_destination(path)
    form, view = FORMATS[path.suffix.lower()], f"{PUBLISHED}.{name}"
    with engine.connect().execution_options(isolation_level="REPEATABLE READ") as connection:
        described = sa.text(
            "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute "
            "WHERE attrelid = CAST(:view AS regclass) AND attnum > 0 ORDER BY attnum"
        )
        types = dict(connection.execute(described, {"view": view}).all())
        geometry_type = types.pop("geom").removeprefix("geometry(").partition(",")[0]
        table = sa.table(name, *map(sa.column, [*types, "geom"]), schema=PUBLISHED)
        wanted = sa.true()
        if budget is not None:
            wanted = table.c.id.in_(
                r["id"] for r in within_budget(run_queries.worklist(connection), budget)
            )
        counting = sa.select(sa.func.count()).select_from(table).where(wanted)
        count = connection.execute(counting).scalar_one()
        if form.max_rows and count > form.max_rows:
            raise BadInputError(f"A sheet holds {form.max_rows:,} rows, not {count:,}: use .gpkg")

        extra = _source_columns(connection, types) if name == "assets" else {}
        cells = (assets.c.attributes[column].astext for column in extra.values())
        shape = sa.literal_column(form.geometry.format(f"{view}.geom"))
        columns = (_in_utc(table.c[n]) if "time" in types[n] else table.c[n] for n in types)
        query = sa.select(*columns, *cells, shape).select_from(table).where(wanted)
        query = query.join(assets, assets.c.id == table.c.id) if extra else query
        query = query.order_by(table.c["rank" if "rank" in types else "id"])
        progress.stage(f"Writing {name}", count)

        schema = schema_of(types | dict.fromkeys([*extra, "geom"], "text"))
        with (
            replacing(path) as draft,
            spooled(connection, query, schema, draft.with_suffix(".arrows"), progress) as batches,
        ):
            form.write(Layer(name, schema, geometry_type, count, batches), draft, path)
    return count


def _in_utc(moment: sa.ColumnElement[object]) -> sa.ColumnElement[str]:
    """As text, since a spreadsheet has no time zones."""
    return sa.func.to_char(sa.func.timezone("UTC", moment), 'YYYY-MM-DD"T"HH24:MI:SS"Z"')


def _source_columns(connection: sa.Connection, types: dict[str, str]) -> dict[str, str]:
    """The inventories' own columns. In a GeoPackage, names must differ in more than case."""
    taken, columns = {*types, "fid", "geom", "wkt"}, {}
    for name in connection.scalars(sa.select(source_columns.c.name).order_by(source_columns.c.id)):
        choices = chain([name, f"source_{name}"], (f"source_{name}_{n}" for n in range(2, 10_000)))
        free = next(each for each in choices if each.casefold() not in taken)
        taken.add(free.casefold())
        columns[free] = name
    return columns
