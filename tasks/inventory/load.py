"""Loads an inventory. Assets are added or updated, never removed, so their history stays."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import sqlalchemy as sa

from ...config.errors import BadInputError
from ...schemas.locks import Lock, hold
from ...schemas.tables import source_columns
from ..store.assets import store_assets
from .assets import NOT_DEGREES, Asset, assets_from
from .columns import needs_rows, recognise
from .entries import entries, unpacked
from .readers import naming, read_table
from .table import Hints

_PAGE = 500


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
    with naming(source), _not_collecting():
        table = read_table(source, hints)
        # Reading twice is rare, and spares holding every row.
        ahead = read_table(source, hints).rows if needs_rows(table.names, hints) else ()
        columns = recognise(table.names, hints, ahead)
        named = entries(table, columns, left_out)
        while page := list(islice(named, _PAGE)):
            for (*_, row), asset in zip(page, assets_from(page, columns, hints.crs), strict=True):
                if (first := assets.setdefault(asset.asset_id, asset)) is not asset:
                    assets[asset.asset_id] = _merged(first, asset, table.names, row.place)
        if not assets:
            raise BadInputError(f"No row has an id under '{columns.id}'")
        flags = {asset.flag for asset in assets.values()}
        if NOT_DEGREES in flags and not any(asset.geom for asset in assets.values()):
            raise BadInputError(
                "No position is a longitude and a latitude. For map coordinates give "
                "--crs EPSG:32615; for swapped columns, --lon-column and --lat-column"
            )
    return Inventory(list(assets.values()), table.names, columns.id, left_out)


@contextmanager
def _not_collecting() -> Iterator[None]:
    """Rows make no cycles, and looking for some would take a fifth of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _merged(first: Asset, again: Asset, names: list[str], place: str) -> Asset:
    """The first row's values, unless only the later one has a position."""
    one, other = (unpacked(asset.attributes, names) for asset in (first, again))
    differing = [name for name in names if one[name] != other[name]]
    differing += ["shape"] * (first.geom != again.geom and not differing)
    if not differing:
        return first
    kept = first if first.geom or not again.geom else again
    return replace(
        kept, flag=f"Its id is repeated on {place}, with another {', '.join(differing[:5])}"
    )


def load_inventory(connection: sa.Connection, inventory: Inventory) -> Loaded:
    """Images that a change may concern are marked stale, for `publish` to assign again."""
    hold(connection, Lock.ASSESS)
    known = set(connection.scalars(sa.select(source_columns.c.name)))
    if new_names := [{"name": name} for name in inventory.columns if name not in known]:
        connection.execute(source_columns.insert(), new_names)
    added, updated = store_assets(connection, inventory.assets, inventory.columns)
    return Loaded(added, updated, len(inventory.assets) - added - updated)
