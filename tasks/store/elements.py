"""Stores the elements that an inventory lists, and reads their current quantities."""

from dataclasses import dataclass, fields

import sqlalchemy as sa
from shapely import MultiPolygon
from sqlalchemy.dialects.postgresql import insert

from ...schemas.locks import Lock, hold
from ...schemas.tables import assets, elements, images, sightings


@dataclass(frozen=True)
class Element:
    """An element of an asset, with either its outline or its quantities by condition state."""

    asset_id: str
    element: str | None
    material: str | None = None
    number: int | None = None
    parent_number: int | None = None
    total_quantity: float | None = None  # In the NBI's units: feet, square feet or each.
    cs1: float | None = None
    cs2: float | None = None
    cs3: float | None = None
    cs4: float | None = None
    geom: MultiPolygon | None = None


@dataclass(frozen=True)
class CurrentQuantity:
    """A row of the layer `current_quantities`, with the CS4 that an engineer recorded."""

    asset_id: str
    element: str
    number: int | None
    unit: str | None
    total_quantity: float | None
    cs2: float
    cs3: float
    cs4: float | None
    unsettled: float
    unseen: float
    coverage: float | None
    settled_coverage: float | None
    coverage_estimated: bool | None
    health_index: float | None
    unmeasured_count: int | None


def load_elements(connection: sa.Connection, found: list[Element]) -> list[str]:
    """Replace these assets' outlines, or their quantities, and return the assets it created."""
    hold(connection, Lock.ASSESS)
    asset_ids = sa.literal(sorted({each.asset_id for each in found}), sa.ARRAY(sa.Text))
    stubs = sa.select(sa.func.unnest(asset_ids), sa.literal("Known only from its elements"))
    create = insert(assets).from_select(["asset_id", "flag"], stubs).on_conflict_do_nothing()
    created = list(connection.scalars(create.returning(assets.c.asset_id)))
    owners = sa.select(assets.c.id).where(assets.c.asset_id == sa.any_(asset_ids))
    ids = dict(connection.execute(owners.with_only_columns(assets.c.asset_id, assets.c.id)).all())

    same_kind = elements.c.geom.is_not(None) if found[0].geom else elements.c.geom.is_(None)
    connection.execute(elements.delete().where(elements.c.asset.in_(owners), same_kind))
    rows = [dict(vars(each)) for each in found]
    for row in rows:
        row["asset"] = ids[row.pop("asset_id")]
    connection.execute(elements.insert(), rows)
    shown = sa.select(sightings.c.image).where(sightings.c.asset.in_(owners))
    connection.execute(images.update().where(images.c.id.in_(shown)).values(stale=True))
    return created


def current_quantities(connection: sa.Connection) -> list[CurrentQuantity]:
    """Return each element's quantities as they stand, by asset and element number."""
    query = f"""SELECT {", ".join(field.name for field in fields(CurrentQuantity))}
        FROM soffit.current_quantities q, LATERAL (
            SELECT sum(e.cs4) AS cs4 FROM soffit.elements e
            WHERE (e.asset_id, e.number) = (q.asset_id, q.number)) AS recorded
        ORDER BY asset_id, number, element"""
    return [CurrentQuantity(*row) for row in connection.execute(sa.text(query))]
