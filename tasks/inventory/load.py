"""Loads an inventory. Assets are added or updated, never removed, so their history stays."""

import csv
import io
import json
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import sqlalchemy as sa

from ...config.errors import BadInputError
from ...schemas.locks import Lock, hold
from ...schemas.tables import source_columns
from ..ground import grown
from .assets import NOT_DEGREES, Asset, asset_from, is_heading_or_total
from .columns import needs_rows, recognise
from .formats import naming, read_table
from .table import Hints

# How far a structure may extend from its point or line when the inventory gives no size.
_UNKNOWN_LENGTH_M, _UNKNOWN_WIDTH_M = 30.0, 20.0
_PAGE = 20_000
_FIELDS = tuple(each.name for each in fields(Asset) if each.name not in ("attributes", "geom"))
_COLUMNS = (*_FIELDS, "attributes", "geom", "reach")


@dataclass(frozen=True)
class Inventory:
    assets: list[Asset]
    columns: list[str]
    id_column: str
    left_out: list[str]  # Each row's place, and the reason.


@dataclass(frozen=True)
class Loaded:
    added: int
    updated: int
    unchanged: int


def read_inventory(source: str | Path, hints: Hints | None = None) -> Inventory:
    """`source` is a file, or the URL of a database."""
    hints, assets, left_out = hints or Hints(), dict[str, Asset](), []
    with naming(source):
        table = read_table(source, hints)
        at_hand = list(table.rows) if needs_rows(table.names, hints) else []
        columns = recognise(table.names, hints, at_hand)
        for row in at_hand or table.rows:
            if is_heading_or_total(row, columns, not assets):
                left_out.append(f"{row.place}: a heading or a total")
            elif (asset := asset_from(row, columns, hints.crs)) is None:
                left_out.append(f"{row.place}: no id")
            elif (first := assets.setdefault(asset.asset_id, asset)) is not asset:
                assets[asset.asset_id] = _merged(first, asset, row.place)
        if not assets:
            raise BadInputError(f"No row has an id under '{columns.id}'")
        flags = {asset.flag for asset in assets.values()}
        if NOT_DEGREES in flags and not any(asset.geom for asset in assets.values()):
            raise BadInputError(
                "No position is a longitude and a latitude. For map coordinates give "
                "--crs EPSG:32615; for swapped columns, --lon-column and --lat-column"
            )
    return Inventory(list(assets.values()), table.names, columns.id, left_out)


def _merged(first: Asset, again: Asset, place: str) -> Asset:
    """The first row's values, unless only the later one has a position."""
    differing = [name for name, text in first.attributes.items() if text != again.attributes[name]]
    differing += ["shape"] * (first.geom != again.geom and not differing)
    if not differing:
        return first
    kept = first if first.geom or not again.geom else again
    return replace(
        kept, flag=f"Its id is repeated on {place}, with another {', '.join(differing[:5])}"
    )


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
    known = set(connection.scalars(sa.select(source_columns.c.name)))
    if new_names := [{"name": name} for name in inventory.columns if name not in known]:
        connection.execute(source_columns.insert(), new_names)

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
            SELECT i.id FROM incoming n JOIN soffit_store.images i
                ON coalesce(i.stated_asset_id, i.named_asset_id) = n.asset_id
            WHERE i.method IS NOT NULL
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
