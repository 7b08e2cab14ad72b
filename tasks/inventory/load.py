"""Loads an inventory. Assets are added or updated, never removed, so their history stays."""

import csv
import io
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import sqlalchemy as sa

from ...config.errors import BadInputError
from ...schemas.locks import Lock, hold
from ..ground import grown
from .assets import Asset, asset_from
from .columns import recognise
from .table import read_table

# How far a structure may extend from its point or line when the inventory gives no size.
_UNKNOWN_LENGTH_M, _UNKNOWN_WIDTH_M = 30.0, 20.0
_PAGE = 20_000
_FIELDS = ("asset_id", "name", "state", "structure_number", "length_m", "width_m", "flag")
_COLUMNS = (*_FIELDS, "attributes", "geom", "reach")


@dataclass(frozen=True)
class Inventory:
    assets: list[Asset]
    id_column: str
    without_id: list[str]  # The places of the rows that were left out.


@dataclass(frozen=True)
class Loaded:
    added: int
    updated: int
    unchanged: int


def read_inventory(path: Path, id_column: str | None = None) -> Inventory:
    try:
        table = read_table(path, id_column)
        columns = recognise(table.names, id_column)
        assets: dict[str, Asset] = {}
        without_id = []
        for row in table.rows:
            if (asset := asset_from(row, columns)) is None:
                without_id.append(row.place)
            elif (first := assets.setdefault(asset.asset_id, asset)) != asset:
                kept = first if first.geom or not asset.geom else asset
                assets[asset.asset_id] = replace(
                    kept, flag=f"Its id is repeated on {row.place}, which differs"
                )
        if not assets:
            raise BadInputError(f"No row has an id under '{columns.id}'")
    except BadInputError as error:
        raise BadInputError(f"{path}: {error}") from error
    return Inventory(list(assets.values()), columns.id, without_id)


def _margin_m(asset: Asset, dimension: int) -> float:
    half_width_m = (asset.width_m or _UNKNOWN_WIDTH_M) / 2
    # A point is anywhere on the bridge, often at one end.
    return (np.hypot(asset.length_m or _UNKNOWN_LENGTH_M, half_width_m), half_width_m)[dimension]


def _as_csv(assets: list[Asset]) -> io.StringIO:
    geoms = np.array([asset.geom for asset in assets], object)
    dimensions, reaches = shapely.get_dimensions(geoms), geoms.copy()
    thin = np.flatnonzero((dimensions == 0) | (dimensions == 1))
    if len(thin):
        reaches[thin] = grown(
            geoms[thin], np.array([_margin_m(assets[i], dimensions[i]) for i in thin])
        )
    shapes = (
        shapely.to_wkb(shapely.set_srid(g, 4326), include_srid=True) for g in (geoms, reaches)
    )
    stream = io.StringIO()
    csv.writer(stream).writerows(
        [
            *(getattr(asset, name) for name in _FIELDS),
            json.dumps(asset.attributes),
            geom and geom.hex(),
            reach and reach.hex(),
        ]
        for asset, geom, reach in zip(assets, *shapes, strict=True)
    )
    stream.seek(0)
    return stream


def load_inventory(connection: sa.Connection, inventory: Inventory) -> Loaded:
    """Images that a change may concern are marked stale, for `publish` to assign again."""
    hold(connection, Lock.ASSESS)
    run, columns = connection.exec_driver_sql, ", ".join(_COLUMNS)
    run(
        "CREATE TEMP TABLE incoming ON COMMIT DROP AS "
        f"SELECT {columns} FROM soffit_store.assets LIMIT 0"
    )
    cursor: Any = connection.connection.cursor()
    for start in range(0, len(inventory.assets), _PAGE):
        page = _as_csv(inventory.assets[start : start + _PAGE])
        cursor.copy_expert("COPY incoming FROM STDIN (FORMAT csv)", page)
    run("ANALYZE incoming")

    new, old = (", ".join(f"{table}.{name}" for name in _COLUMNS) for table in "na")
    unchanged = run(
        "DELETE FROM incoming n USING soffit_store.assets a WHERE a.asset_id = n.asset_id "
        f"AND a.in_inventory AND ({new}) IS NOT DISTINCT FROM ({old})"
    ).rowcount
    run(
        """
        UPDATE soffit_store.images SET stale = true WHERE id IN (
            SELECT i.id FROM incoming n LEFT JOIN soffit_store.assets a USING (asset_id),
                LATERAL (VALUES (n.reach), (a.reach)) AS either(reach)
                JOIN soffit_store.images i ON i.reach && either.reach
            UNION
            SELECT i.id FROM incoming n JOIN soffit_store.images i ON i.stated_asset_id = n.asset_id
        )"""
    )
    updated = run(
        f"UPDATE soffit_store.assets a SET ({columns}, in_inventory) = ({new}, true) "
        "FROM incoming n WHERE a.asset_id = n.asset_id"
    ).rowcount
    added = run(
        f"INSERT INTO soffit_store.assets ({columns}, in_inventory) "
        f"SELECT {new}, true FROM incoming n "
        "WHERE NOT EXISTS (SELECT FROM soffit_store.assets a WHERE a.asset_id = n.asset_id)"
    ).rowcount
    return Loaded(added, updated, unchanged)
