"""Assigns and grades a placed image's findings. It reads only the database."""

from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa
from shapely.geometry.base import BaseGeometry

from ...config.elements import is_under_deck, kind_of
from ...config.grading import Profile
from ...schemas import bulk
from ...schemas.bulk import Row
from ...schemas.tables import assets, elements, files, findings, images, sightings
from ..assess.grading import Grade
from ..assess.image_grading import PlacedFinding, grade_image
from ..geometry.crs import metres_per_degree
from ..georeference.types import Scale
from ..inventory.materials import Material, material_by_inventory
from ..measure.centreline import direction, steps_of
from ..store import images as store
from .rules import Assignment, Candidate, Look, assign

_NEEDED = [column for column in findings.c if not column.name.startswith("samples")]
_FINE_ENOUGH_M = 1.0  # With a larger error, a finding's place does not tell its element.


def relate_image(connection: sa.Connection, image: Row, profile: Profile) -> None:
    """Give an image its assets and its date, and store each finding's asset and grade."""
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
    made_of = sa.select(*assets.c["id", "material", "deck_material", "surface_material"])
    theirs = made_of.where(assets.c.id.in_([asset.id for asset in assignment.assets]))
    owners = {row.id: row for row in connection.execute(theirs)}
    found = bulk.read(connection, sa.select(*_NEEDED).filter_by(image=image.id).order_by("id"))
    changes, placed = [], []
    for row in found:
        asset, why = assignment.of_finding(row.sight or row.geom, row.error_m or 0)
        element, member = _element(row, image, [each for each in outlines if each.asset == asset])
        material = _recorded_material(image, member, owners.get(asset), element)
        scale = Scale(np.reshape(row.mm_per_px, (2, 2)), row.scale_error) if row.mm_per_px else None
        review = row.review or ("confirmed" if row.added else None)
        placed.append(PlacedFinding(store.finding_from(row), scale, material, review))
        part = {"element": element, "member": member and member.id}
        changes.append({"id": row.id, "asset": asset, "uncounted_because": why, **part})
    grades = grade_image(placed, profile, image.focal_px)
    for row, change, graded in zip(found, changes, grades, strict=True):
        _apply_review(graded, row)
        if row.line and image.from_above:
            graded.orientation_deg = direction(steps_of(row.line) * metres_per_degree(row.lat))
            graded.orientation_from = "north"
        graded.uncounted_because = change["uncounted_because"] or graded.uncounted_because
        stays = change["asset"] == row.asset and not graded.uncounted_because
        change.update(vars(graded), defect=row.defect if stays else None)
    bulk.update(connection, findings, changes)

    date = image.named_date or store.metadata_from(image)[0].captured_on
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


def _element(row: Row, image: Row, members: Sequence[Row]) -> tuple[str | None, Row | None]:
    """Return a finding's element, and the outline in the element layer that it lies in."""
    # What the user says outranks the element layer, and that the model.
    on_deck = row.method == "georeferenced" or (image.from_above and not row.apparent_element)
    seen = image.named_element or ("deck" if on_deck else row.apparent_element)
    member = _member(row, seen, members, insisted=bool(image.named_element))
    return image.named_element or (member and member.element) or seen, member


def _recorded_material(
    image: Row, member: Row | None, asset: Row | None, element: str | None
) -> Material | None:
    if image.named_material:
        return Material(image.named_material, "user")
    if member and member.material:
        return Material(member.material, "element_layer")
    from_above = image.from_above if image.footprint else None
    name = material_by_inventory(asset, element, from_above) if asset else None
    return Material(name, "inventory") if name else None


def _apply_review(graded: Grade, row: Row) -> None:
    if row.review:
        graded.review_because = None
    if row.review == "replaced":
        graded.uncounted_because = "A reviewer gave it another class"
    if row.reviewed_severity:
        graded.severity, graded.severity_basis = row.reviewed_severity, "review"
    if row.reviewed_state:
        graded.state = graded.possible_state = row.reviewed_state
        graded.unsettled_because = graded.fly_distance_m = None


def _member(finding: Row, seen: str | None, members: Sequence[Row], insisted: bool) -> Row | None:
    """The outline in the element layer that it lies in, if that leaves no doubt."""
    if not members or finding.geom is None or finding.error_m > _FINE_ENOUGH_M:
        return None
    point = finding.geom.point_on_surface()
    under = [each for each in members if each.geom.contains(point)]
    # On a map, the deck covers the girders and the piers.
    if finding.method == "georeferenced" and not insisted:
        under = [each for each in under if not is_under_deck(each.element)]
    if len(under) > 1 or insisted or (seen and finding.method != "georeferenced"):
        under = [e for e in under if seen and seen in (e.element, kind_of(e.element).part_of)]
    return under[0] if under else None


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
