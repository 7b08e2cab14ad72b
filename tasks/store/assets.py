"""Writes assets to the database, a page at a time."""

import io
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import shapely
import sqlalchemy as sa
from geopandas import GeoDataFrame

from ...schemas import bulk
from ...schemas.locks import Lock, hold
from ...schemas.tables import assets as stored
from ...schemas.tables import source_columns
from ...schemas.wkb import as_hex
from ..geometry.crs import buffer_m

pc: Any = pyarrow.compute  # A type checker cannot see the functions that it generates.

# How far a structure may extend from its point or line when the inventory gives no size.
_UNKNOWN_LENGTH_M, _UNKNOWN_WIDTH_M = 30.0, 20.0
_PAGE = 20_000
_FIELDS = (
    *("asset_id", "name", "state", "structure_number", "length_m", "width_m", "flag"),
    *("traffic", "detour_km", "material", "deck_material", "surface_material"),
)
_COPIED = (*_FIELDS, "geom", "reach")

_COLUMNS = ", ".join((*_COPIED, "attributes", "in_inventory"))
_OLD = ", ".join(f"a.{name}" for name in _COLUMNS.split(", "))
_NEW = ", ".join(f"n.{name}" for name in _COPIED) + ", j.object, true"
# The offset has the object built once, however often it is named.
_INCOMING = "incoming n, LATERAL (SELECT jsonb_object(%(names)s, n.cells) OFFSET 0) AS j(object)"
_ADD = f"INSERT INTO soffit_store.assets AS a ({_COLUMNS}) SELECT {_NEW} FROM {_INCOMING}"
# The range keeps each page from scanning all assets. Bytes compare much sooner than JSON does.
_UPDATE = f"""UPDATE soffit_store.assets a SET ({_COLUMNS}) = ({_NEW}) FROM {_INCOMING}
    WHERE a.id = n.id AND a.id BETWEEN %(first)s AND %(last)s
        AND NOT record_image_eq(ROW({_OLD}), ROW({_NEW}))"""
# Within the statement, the table still has each asset's earlier reach.
# IS TRUE makes the IN a look-up in a hash, where a join might scan the images for every asset.
_MARKING_IMAGES = """WITH changed AS ({} RETURNING a.id, a.asset_id, a.reach), marked AS (
    UPDATE soffit_store.images SET stale = true WHERE id IN (
        SELECT i.id FROM changed n, LATERAL (
            VALUES (n.reach), ((SELECT reach FROM soffit_store.assets WHERE id = n.id))
        ) AS either(reach) JOIN soffit_store.images i ON i.reach && either.reach
        UNION
        SELECT id FROM soffit_store.images WHERE method IS NOT NULL AND EXISTS (SELECT FROM changed)
            AND (coalesce(stated_asset_id, named_asset_id) IN (SELECT asset_id FROM changed))
            IS TRUE
    )
) SELECT count(*) FROM changed"""
# The attributes repeat their names, and lz4 packs them much sooner than the default.
_PREFER_LZ4 = """SELECT set_config(name, 'lz4', true) FROM pg_settings
    WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)"""


def store_assets(
    connection: sa.Connection, assets: GeoDataFrame, cells: pd.DataFrame
) -> tuple[int, int]:
    """Add or update assets, and return how many were added and how many changed.

    `cells` has the inventory's own text for each asset, under the same index. The images that a
    change may concern are marked stale.
    """
    hold(connection, Lock.ASSESS)
    known = set(connection.scalars(sa.select(source_columns.c.name)))
    if new_names := [{"name": name} for name in cells.columns if name not in known]:
        connection.execute(source_columns.insert(), new_names)
    connection.exec_driver_sql(_PREFER_LZ4)
    connection.exec_driver_sql(
        f"CREATE TEMP TABLE incoming ON COMMIT DROP AS SELECT id, {', '.join(_COPIED)}, "
        "NULL::text[] AS cells FROM soffit_store.assets LIMIT 0;"
        "CREATE INDEX ON incoming (id) WHERE id IS NOT NULL"
    )
    ids = dict(connection.execute(sa.select(stored.c.asset_id, stored.c.id)).all())
    rows = assets.assign(id=pd.array(list(map(ids.get, assets["asset_id"].tolist())), "Int32"))
    # In the order of a jsonb's keys, which spares PostgreSQL sorting them for every asset.
    cells = cells.loc[:, sorted(cells.columns, key=lambda name: (len(name.encode()), name))]
    updated = _write(connection, _UPDATE, rows.dropna(subset="id").sort_values("id"), cells)
    added = _write(connection, _ADD, rows.loc[rows["id"].isna()], cells)
    return added, updated


def _write(connection: sa.Connection, change: str, rows: pd.DataFrame, cells: pd.DataFrame) -> int:
    """Run a change on pages of assets, each prepared while the last is stored, and count them."""
    pages, count = [rows.iloc[start : start + _PAGE] for start in range(0, len(rows), _PAGE)], 0
    if not pages:
        return 0
    with ThreadPoolExecutor(1) as pool:
        prepared = pool.submit(_as_csv, pages[0], cells)
        for number, page in enumerate(pages, 1):
            stream = prepared.result()
            if number < len(pages):
                prepared = pool.submit(_as_csv, pages[number], cells)
            connection.exec_driver_sql("TRUNCATE incoming")
            bulk.copy(
                connection, "COPY incoming FROM STDIN (FORMAT csv, HEADER, ENCODING utf8)", stream
            )
            first, last = page["id"].iloc[[0, -1]].fillna(0).tolist()
            values = {"names": list(cells.columns), "first": first, "last": last}
            count += connection.exec_driver_sql(_MARKING_IMAGES.format(change), values).scalar_one()
    return count


def _as_csv(page: pd.DataFrame, cells: pd.DataFrame) -> io.BytesIO:
    columns = {name: pa.array(page[name]) for name in ("id", *_FIELDS)}
    columns["geom"] = as_hex(page["geom"].to_numpy(), 4326)
    columns["reach"] = as_hex(_reaches(page), 4326)
    columns["cells"] = _as_arrays(cells.loc[page.index])
    pyarrow.csv.write_csv(pa.table(columns), stream := io.BytesIO())
    stream.seek(0)
    return stream


def _reaches(assets: pd.DataFrame) -> np.ndarray:
    """Return each outline, or around a point or a line all the ground that the asset may cover."""
    reaches = assets["geom"].to_numpy(copy=True)
    dimensions = shapely.get_dimensions(reaches)
    lengths_m = assets["length_m"].fillna(_UNKNOWN_LENGTH_M).to_numpy()
    half_widths_m = assets["width_m"].fillna(_UNKNOWN_WIDTH_M).to_numpy() / 2
    # A point is anywhere on the bridge, often at one end.
    margins_m = np.where(dimensions == 0, np.hypot(lengths_m, half_widths_m), half_widths_m)
    if (thin := (dimensions == 0) | (dimensions == 1)).any():
        reaches[thin] = buffer_m(reaches[thin], margins_m[thin])
    return reaches


def _as_arrays(cells: pd.DataFrame) -> pa.Array:
    """Write each row of text as a PostgreSQL array."""
    columns = (pa.array(column).cast(pa.string()) for _, column in cells.items())
    rows = pc.binary_join_element_wise(*columns, "\0")  # No reader lets a NUL into a cell.
    for old, new in (("\\", "\\\\"), ('"', '\\"'), ("\0", '","')):
        rows = pc.replace_substring(rows, old, new)
    return pc.binary_join_element_wise('{"', rows, '"}', "")
