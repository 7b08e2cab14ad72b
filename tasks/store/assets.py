"""Writes assets to the database, a page at a time."""

import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields

import numpy as np
import shapely
import sqlalchemy as sa

from ...schemas import bulk
from ...schemas.tables import assets as stored
from ...schemas.wkb import as_hex
from ..geometry.crs import buffer_m
from ..inventory.assets import Asset
from ..inventory.entries import BETWEEN_CELLS, packing_order

# How far a structure may extend from its point or line when the inventory gives no size.
_UNKNOWN_LENGTH_M, _UNKNOWN_WIDTH_M = 30.0, 20.0
_PAGE = 20_000
_FIELDS = tuple(each.name for each in fields(Asset) if each.name not in ("attributes", "geom"))
_COPIED = (*_FIELDS, "geom", "reach")

_COLUMNS = ", ".join((*_COPIED, "attributes", "in_inventory"))
_OLD = ", ".join(f"a.{name}" for name in _COLUMNS.split(", "))
_NEW = ", ".join(f"n.{name}" for name in _COPIED) + ", j.object, true"
# The offset has it built once, however often it is named.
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


def _reaches(assets: list[Asset], geoms: np.ndarray) -> np.ndarray:
    dimensions, reaches = shapely.get_dimensions(geoms), geoms.copy()
    lengths_m = np.array([asset.length_m or _UNKNOWN_LENGTH_M for asset in assets])
    half_widths_m = np.array([asset.width_m or _UNKNOWN_WIDTH_M for asset in assets]) / 2
    # A point is anywhere on the bridge, often at one end.
    margins_m = np.where(dimensions == 0, np.hypot(lengths_m, half_widths_m), half_widths_m)
    if (thin := (dimensions == 0) | (dimensions == 1)).any():
        reaches[thin] = buffer_m(geoms[thin], margins_m[thin])
    return reaches


def _as_array(attributes: str) -> str:
    escaped = attributes.replace("\\", "\\\\").replace('"', '\\"')
    return '{"' + escaped.replace(BETWEEN_CELLS, '","') + '"}'


def _as_csv(assets: list[Asset], ids: dict[str, int]) -> io.BytesIO:
    import pyarrow as pa
    from pyarrow import csv

    geoms = np.fromiter((asset.geom for asset in assets), object, len(assets))
    columns = {
        "id": [ids.get(asset.asset_id) for asset in assets],
        **{name: [getattr(asset, name) for asset in assets] for name in _FIELDS},
        "geom": as_hex(geoms, 4326),
        "reach": as_hex(_reaches(assets, geoms), 4326),
        "cells": [_as_array(asset.attributes) for asset in assets],
    }
    csv.write_csv(pa.table(columns), stream := io.BytesIO())
    stream.seek(0)
    return stream


def store_assets(
    connection: sa.Connection, assets: list[Asset], names: list[str]
) -> tuple[int, int]:
    """Returns how many it added and how many it changed. `names` are those of their attributes."""
    connection.exec_driver_sql(_PREFER_LZ4)
    connection.exec_driver_sql(
        f"CREATE TEMP TABLE incoming ON COMMIT DROP AS SELECT id, {', '.join(_COPIED)}, "
        "NULL::text[] AS cells FROM soffit_store.assets LIMIT 0;"
        "CREATE INDEX ON incoming (id) WHERE id IS NOT NULL"
    )
    ids = dict(connection.execute(sa.select(stored.c.asset_id, stored.c.id)).all())
    new = [asset for asset in assets if asset.asset_id not in ids]
    old = [asset for asset in assets if asset.asset_id in ids]
    old.sort(key=lambda asset: ids[asset.asset_id])
    updated = _write(connection, _UPDATE, old, ids, names)
    added = _write(connection, _ADD, new, ids, names)
    return added, updated


def _write(
    connection: sa.Connection,
    change: str,
    assets: list[Asset],
    ids: dict[str, int],
    names: list[str],
) -> int:
    """Returns how many assets it changed. Each page is prepared while the last is stored."""
    pages, count = [assets[start : start + _PAGE] for start in range(0, len(assets), _PAGE)], 0
    with ThreadPoolExecutor(1) as pool:
        prepared = [pool.submit(_as_csv, page, ids) for page in pages[:1]]
        for number, page in enumerate(pages, 1):
            stream = prepared[0].result()
            prepared = [pool.submit(_as_csv, each, ids) for each in pages[number : number + 1]]
            connection.exec_driver_sql("TRUNCATE incoming")
            bulk.copy(
                connection, "COPY incoming FROM STDIN (FORMAT csv, HEADER, ENCODING utf8)", stream
            )
            first, last = (ids.get(asset.asset_id) for asset in (page[0], page[-1]))
            values = {"names": packing_order(names), "first": first, "last": last}
            count += connection.exec_driver_sql(_MARKING_IMAGES.format(change), values).scalar_one()
    return count
