"""Assesses one asset from its stored findings, and writes the result. It reads no pixels."""

import statistics
from collections import Counter
from collections.abc import Mapping

import numpy as np
import sqlalchemy as sa

from ...config.grading import Rules
from ...config.progress import Progress
from ...schemas import bulk
from ...schemas.bulk import Row
from ...schemas.tables import (
    assets,
    elements,
    findings,
    images,
    plans,
    quantities,
    sightings,
    surveys,
)
from ..assign.surveys import Survey, settle_surveys
from ..geometry.polygons import linked_groups
from ..inventory.materials import material_by_inventory
from ..merge.change_detection import Observation, Tracker
from ..merge.correspondence import comparisons
from ..merge.deduplicate import merge
from ..merge.pair_selection import tie_images
from ..merge.point_set import PointSet
from ..store.defects import replace_rows, write_defects
from .condition import Record, by_element, condition
from .coverage import Coverage
from .element_totals import totals_of
from .grading import distance_m
from .worklist import plan

_SIZE = [images.c.facts[name].as_integer().label(name) for name in ("width_px", "height_px")]
_IMAGE = [each for each in images.c if each.name not in ("facts", "placed_with", "used")]
_FINDING = [each for each in findings.c if each.name not in ("geom", "line", "sight")]


def assess_asset(connection: sa.Connection, asset: Row, rules: Rules, progress: Progress) -> None:
    query = sa.select(*_IMAGE, *_SIZE).join(sightings).where(sightings.c.asset == asset.id)
    shown = connection.execute(query.order_by(images.c.id)).all()
    visits = settle_surveys(connection, asset.id, shown, rules.survey_days)
    connection.execute(assets.update().where(assets.c.id == asset.id).values(stale=False))
    if not visits:
        connection.execute(quantities.delete().where(quantities.c.asset == asset.id))
        return
    survey_of = {image.id: visit.id for visit in visits for image in visit.images}
    ties = tie_images(connection, asset.id, shown, survey_of, progress)

    query = sa.select(*_FINDING).where(findings.c.asset == asset.id)
    found = bulk.read(connection, query.order_by(findings.c.image, findings.c.id))
    found = [row for row in found if row.image in survey_of]  # A run may be placing the others.
    evidence = PointSet(
        visits, [row for row in found if row.uncounted_because is None], rules.profile
    )
    tracked = list(Tracker(evidence, merge(evidence, comparisons(evidence, ties))).defects())
    write_defects(connection, asset, evidence, tracked, rules.costs)
    kinds = sorted({_kind(each.now) for each in tracked if not each.gone_date})

    query = sa.select(elements).filter_by(asset=asset.id).order_by("id")
    totals = totals_of(asset, members := connection.execute(query).all())
    coverage = Coverage(asset, totals, ties, rules.profile.rule("crack").max_gsd_mm)
    places = _places(sorted(survey_of), list(ties))
    materials = {name: material_by_inventory(asset, name, None) for name in totals}
    materials |= {row.element: row.material for row in members if row.material}

    uncounted = Counter(survey_of[row.image] for row in found if row.uncounted_because)
    seen = [{name: coverage.of(name, visit.images) for name in totals} for visit in visits]
    records, amounts = [], []
    for index, visit in enumerate(visits):
        observed = [o for each in tracked for o in each.observations if o.survey == index]
        observed = [each for each in observed if each.review != "rejected"]
        missed = [
            d.missed[index] for d in tracked if index in d.missed and d.now.review != "rejected"
        ]
        parts = by_element(observed, totals, seen[index], places, _named(materials, visit))
        amounts += [part | {"survey": visit.id} for part in parts]
        about = _about(visit) | {"uncounted_count": uncounted[visit.id]}
        record = condition(observed, missed, parts, rules.profile)
        record["fly_distance_m"] = record["fly_distance_m"] or _distance_to_fly(visit, rules)
        records.append(record | about | {"profile": rules.profile.label})
    bulk.update(connection, surveys, records)

    standing = [each.now for each in tracked if each.gone_date is None]
    standing = [each for each in standing if each.review != "rejected"]
    ever = {
        name: max(filter(None, (s[name] for s in seen)), key=lambda s: s.quantity, default=None)
        for name in totals
    }
    parts = by_element(standing, totals, ever, places, _named(materials, visits[-1]))
    amounts += [part | {"survey": None} for part in parts]
    record = condition(standing, ["gone"] * records[-1]["gone_count"], parts, rules.profile)
    too_far_m = _distance_to_fly(visits[-1], rules)
    record["fly_distance_m"] = record["fly_distance_m"] or too_far_m
    record |= plan(standing, record, parts, asset, rules.costs, too_far_m)
    record |= {"survey": visits[-1].id, "rules": rules.label, "kinds": kinds}
    record |= {"uncounted_count": uncounted[visits[-1].id]}
    replace_rows(connection, quantities, asset.id, amounts, ("survey", "element"))
    replace_rows(connection, plans, asset.id, [record], ())


def _kind(seen: Observation) -> str:
    """For the map's filters."""
    parts = (seen.best.defect_class, seen.severity, seen.state, seen.review)
    return "|".join(str(part or "") for part in parts)


def _places(ids: list[int], tied: list[tuple[int, int]]) -> dict[int, int]:
    """For each image, the first of those that a chain of ties joins it to."""
    groups = linked_groups(len(ids), np.searchsorted(ids, np.reshape(tied, (-1, 2)).T))
    return {ids[index]: ids[group[0]] for group in groups for index in group}


def _named(materials: Mapping[str, str | None], visit: Survey) -> dict[str, str | None]:
    named = {i.named_element or "deck": i.named_material for i in visit.images if i.named_material}
    return {**materials, **named}


def _distance_to_fly(visit: Survey, rules: Rules) -> float | None:
    """If even a crack in state 3 could be under half a pixel wide, and so go unfound."""
    poor_mm = max(limits[1] for limits in rules.profile.crack_state_mm.values())
    coarse = (_about(visit)["gsd_mm"] or 0) > 2 * poor_mm
    return distance_m(poor_mm, visit.images[0].focal_px) if coarse else None


def _about(visit: Survey) -> Record:
    scales = [image.gsd_mm for image in visit.images if image.gsd_mm]
    gsd_mm = statistics.median(scales) if scales else None
    return {"id": visit.id, "image_count": len(visit.images), "gsd_mm": gsd_mm}
