"""Assigns and grades a placed image's findings. It reads only the database."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import sqlalchemy as sa
from shapely.geometry.base import BaseGeometry

from ..config.profile import Profile
from ..schemas.tables import assets, elements, files, findings, images, sightings
from . import store
from .assign import Assignment, Candidate, Look, assign
from .grade import grade
from .place.spot import Scale

Row = sa.Row[Any]
_FINE_ENOUGH_M = 1.0  # With a larger error, a finding's place does not tell its element.


def relate_image(connection: sa.Connection, image: Row, profile: Profile) -> None:
    if image.unread_notes:
        assignment = Assignment(unassigned_because=image.unread_notes)
    else:
        asset_id = image.stated_asset_id or image.named_asset_id
        named = _candidates(connection, assets.c.asset_id == asset_id) if asset_id else []
        nearby = _candidates(connection, _reaches(image.reach)) if image.reach else []
        look = Look(image.method, image.error_m, image.footprint, image.aim)
        assignment = assign(look, next(iter(named), None), nearby)

    store.mark_assets_stale(connection, image.id)
    connection.execute(sightings.delete().where(sightings.c.image == image.id))
    for asset in assignment.assets:
        connection.execute(sightings.insert().values(image=image.id, asset=asset.id))
    store.mark_assets_stale(connection, image.id)

    of_assets = elements.c.asset.in_([asset.id for asset in assignment.assets])
    outlines = connection.execute(
        sa.select(elements).where(of_assets, elements.c.geom.is_not(None))
    ).all()
    changes = []
    for row in connection.execute(sa.select(findings).where(findings.c.image == image.id)).all():
        asset, why = assignment.of_finding(row.sight or row.geom, row.error_m or 0)
        element, material = _element(row, [each for each in outlines if each.asset == asset])
        element, material = image.named_element or element, image.named_material or material
        scale = Scale(np.reshape(row.mm_per_px, (2, 2)), row.scale_error) if row.mm_per_px else None
        graded = grade(store.finding_from(row), scale, profile, material)
        related = {"asset": asset, "element": element, "material": material, "defect": None}
        related["uncounted_because"] = why or graded.uncounted_because
        changes.append({"finding": row.id, **asdict(graded), **related})
    if changes:
        connection.execute(
            findings.update().where(findings.c.id == sa.bindparam("finding")), changes
        )

    date = image.named_date or store.facts_from(image)[0].captured_on
    connection.execute(
        images.update()
        .where(images.c.id == image.id)
        .values(
            stale=False,
            date=date or image.file_date,
            date_assumed=date is None,
            unassigned_because=assignment.unassigned_because,
        )
    )


def _element(finding: Row, outlines: Sequence[Row]) -> tuple[str | None, str | None]:
    """Its name and material, from the element layer if that leaves no doubt; else the model's."""
    if not outlines or finding.geom is None or finding.error_m > _FINE_ENOUGH_M:
        return finding.apparent_element, None
    under = [each for each in outlines if each.geom.contains(finding.geom.point_on_surface())]
    if len(under) > 1:  # On a map, the deck covers the girders and the piers.
        seen = "deck" if finding.method == "georeferenced" else finding.apparent_element
        under = [each for each in under if each.element == seen]
    if finding.method != "georeferenced" and finding.apparent_element:
        under = [each for each in under if each.element == finding.apparent_element]
    return (under[0].element, under[0].material) if under else (finding.apparent_element, None)


def _reaches(ground: BaseGeometry) -> sa.ColumnElement[bool]:
    return sa.func.ST_Intersects(assets.c.reach, sa.literal(ground, assets.c.reach.type))


def _candidates(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[Candidate]:
    dimension = sa.func.coalesce(sa.func.ST_Dimension(assets.c.geom), -1)
    sized = (dimension == 1) & assets.c.width_m.is_not(None) | assets.c.length_m.is_not(None)
    query = sa.select(assets.c.id, assets.c.asset_id, assets.c.reach, dimension == 2, sized).where(
        condition
    )
    return [Candidate(*row) for row in connection.execute(query.order_by(assets.c.id))]


def name_asset(connection: sa.Connection, asset_id: str, uri: str, every: bool) -> int:
    """For one file, or for the unassigned images under a folder; with `every`, for all there."""
    under = files.c.uri.startswith(f"{uri}/", autoescape=True)
    if not every:
        under &= images.c.unassigned_because.is_not(None)
    chosen = sa.select(files.c.image).join(images).where((files.c.uri == uri) | under)
    change = images.update().where(images.c.id.in_(chosen), images.c.method.is_not(None))
    return connection.execute(change.values(stated_asset_id=asset_id, stale=True)).rowcount
