"""Writes a published layer to a file, a page at a time, from one snapshot of the database."""

import csv
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import sqlalchemy as sa

from ..config.errors import BadInputError, first_line
from ..config.progress import Progress
from ..schemas.layers import PUBLISHED
from ..schemas.tables import assets, source_columns

_DRIVERS = {".csv": "CSV", ".gpkg": "GPKG"}
_DTYPES = {
    "integer": "int32",
    "double precision": "float64",
    "boolean": "bool",
    "date": "datetime64[D]",
}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_PAGE = 20_000
Pages = Iterator[Sequence[sa.Row[Any]]]


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in _DRIVERS:
        raise BadInputError(
            f"Cannot tell a format from '{path.name}': end it in {' or '.join(_DRIVERS)}"
        )


def export(engine: sa.Engine, layer: str, path: Path, progress: Progress) -> int:
    """Returns the number of rows. The file is replaced only once the new one is whole."""
    check_destination(path)
    driver, view = _DRIVERS[path.suffix.lower()], f"{PUBLISHED}.{layer}"
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        engine.connect().execution_options(isolation_level="REPEATABLE READ") as connection,
        tempfile.TemporaryDirectory(prefix=".soffit-", dir=path.parent) as folder,
    ):
        described = sa.text(
            "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute "
            "WHERE attrelid = CAST(:view AS regclass) AND attnum > 0 ORDER BY attnum"
        )
        types = dict(connection.execute(described, {"view": view}).all())
        geometry_type = types.pop("geom").removeprefix("geometry(").partition(",")[0]
        encode = sa.func.ST_AsText if driver == "CSV" else sa.func.ST_AsBinary
        table = sa.table(layer, *map(sa.column, types), schema=PUBLISHED)
        extra = _source_columns(connection, types) if layer == "assets" else {}
        cells = (assets.c.attributes[name].astext for name in extra.values())
        query = sa.select(table, *cells, encode(sa.literal_column(f"{view}.geom")))
        query = query.join(assets, assets.c.id == table.c.id) if extra else query
        query = query.order_by(table.c["rank" if "rank" in types else "id"])
        types |= dict.fromkeys(extra, "text")
        count = connection.execute(sa.select(sa.func.count()).select_from(table)).scalar_one()
        progress.stage(f"Writing {layer}", count)

        def pages() -> Pages:
            result = connection.execute(query, execution_options={"yield_per": _PAGE})
            for page in result.partitions() if count else [[]]:  # An empty layer still has columns.
                yield page
                progress.advance(len(page))

        draft = Path(folder) / path.name
        if driver == "CSV":
            _write_csv(draft, list(types), pages())
        else:
            if path.exists():  # Its other layers stay.
                _check_geopackage(path)
                shutil.copyfile(path, draft)
            _write_geopackage(draft, layer, types, geometry_type, pages())
        draft.replace(path)
    return count


def _source_columns(connection: sa.Connection, types: dict[str, str]) -> dict[str, str]:
    """The inventories' own columns. In a GeoPackage, names must differ in more than case."""
    taken, columns = {*types, "fid", "geom", "wkt"}, {}
    for name in connection.scalars(sa.select(source_columns.c.name).order_by(source_columns.c.id)):
        choices = chain([name, f"source_{name}"], (f"source_{name}_{n}" for n in range(2, 10_000)))
        free = next(each for each in choices if each.casefold() not in taken)
        taken.add(free.casefold())
        columns[free] = name
    return columns


def _check_geopackage(path: Path) -> None:
    with path.open("rb") as stream:
        if stream.read(6) not in (b"", b"SQLite"):
            raise BadInputError(f"{path} is there already, and is not a GeoPackage")
    if path.with_name(f"{path.name}-wal").exists():
        raise BadInputError(f"{path} is open in another program: close it there first")


def _as_text(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if not isinstance(value, str) or not value.startswith(_FORMULA_STARTS):
        return value
    return value if re.fullmatch(r"[-+]\d+([.,]\d+)?", value) else f"'{value}"


def _write_csv(path: Path, names: list[str], pages: Pages) -> None:
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow([*map(_as_text, names), "WKT"])
        for page in pages:
            writer.writerows(map(_as_text, row) for row in page)


def _write_geopackage(
    path: Path, layer: str, types: dict[str, str], geometry_type: str, pages: Pages
) -> None:
    from pyogrio.errors import DataLayerError, DataSourceError
    from pyogrio.raw import write

    for number, page in enumerate(pages):
        *columns, shapes = zip(*page, strict=True) if page else [()] * (len(types) + 1)
        arrays = []
        for values, kind in zip(columns, types.values(), strict=True):
            dtype = _DTYPES.get(kind, "object")
            arrays.append(np.array([v or 0 for v in values] if dtype == "int32" else values, dtype))
        try:
            with warnings.catch_warnings(action="ignore"):
                write(
                    str(path),
                    np.array([None if shape is None else bytes(shape) for shape in shapes], object),
                    arrays,
                    np.array(list(types)),
                    [np.array([value is None for value in values], bool) for values in columns],
                    layer=layer,
                    driver="GPKG",
                    geometry_type=geometry_type,
                    crs="EPSG:4326",
                    append=number > 0,
                )
        except (DataLayerError, DataSourceError) as error:
            raise BadInputError(f"Cannot write {path.name}: {first_line(error)}") from error
