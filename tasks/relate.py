"""Places, grades and assigns stored images. It needs no pixels, so it can be done again at will."""

from dataclasses import asdict
from typing import Any

import numpy as np
import sqlalchemy as sa
from shapely import Point
from shapely.geometry.base import BaseGeometry

from ..config.profile import Profile
from ..schemas.tables import assets, findings, images, sightings
from . import store
from .assign import Candidate, assign
from .grade import grade
from .ground import grown
from .place import place


def relate_image(connection: sa.Connection, image: sa.Row[Any], profile: Profile) -> None:
    facts, stated = store.facts_from(image)
    placement = place(facts, stated)
    footprint = placement.on_map(image.valid_px) or None
    position = footprint or placement.camera
    reach = grown(np.array([position]), placement.error_m or 0)[0] if position else None
    named = _candidates(connection, assets.c.asset_id == stated.asset_id) if stated.asset_id else []
    nearby = _candidates(connection, _reaches(reach)) if reach else []
    assignment = assign(placement, footprint, next(iter(named), None), nearby)

    store.mark_assets_stale(connection, image.id)
    connection.execute(sightings.delete().where(sightings.c.image == image.id))
    for asset in assignment.assets:
        connection.execute(sightings.insert().values(image=image.id, asset=asset.id))
    store.mark_assets_stale(connection, image.id)

    changes = []
    for row in connection.execute(sa.select(findings).where(findings.c.image == image.id)).all():
        finding = store.finding_from(row)
        outline, graded = placement.on_map(finding.outline), grade(finding, placement, profile)
        asset, why = assignment.of_finding(outline)
        placed = {
            "geom": outline,
            "asset": asset,
            "uncounted_because": why or graded.uncounted_because,
        }
        changes.append({"finding": row.id, **asdict(graded), **placed, "defect": None})
    if changes:
        connection.execute(
            findings.update().where(findings.c.id == sa.bindparam("finding")), changes
        )

    date = stated.date or facts.captured_on
    connection.execute(
        images.update()
        .where(images.c.id == image.id)
        .values(
            stale=False,
            date=date or image.file_date,
            date_assumed=date is None,
            method=placement.method,
            error_m=placement.error_m,
            gsd_mm=placement.gsd_at(Point(facts.width_px / 2, facts.height_px / 2)),
            footprint=footprint,
            reach=reach,
            unassigned_because=assignment.unassigned_because,
        )
    )


def _reaches(ground: BaseGeometry) -> sa.ColumnElement[bool]:
    return sa.func.ST_Intersects(assets.c.reach, sa.literal(ground, assets.c.reach.type))


def _candidates(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[Candidate]:
    has_outline = sa.func.coalesce(sa.func.ST_Dimension(assets.c.geom) == 2, False)
    query = sa.select(assets.c.id, assets.c.asset_id, assets.c.reach, has_outline).where(condition)
    return [Candidate(*row) for row in connection.execute(query.order_by(assets.c.id))]
