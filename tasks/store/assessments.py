"""Which assets are due to be assessed, and their records, each of which keeps its id."""

from collections.abc import Sequence
from dataclasses import fields

import sqlalchemy as sa

from ...config.grading import Rules
from ...schemas import bulk
from ...schemas.records import AssessedSurvey, Assessment, DefectState, Observation
from ...schemas.tables import (
    assets,
    defects,
    findings,
    images,
    observations,
    plans,
    quantities,
    sightings,
    surveys,
)

_STATE_COLUMNS = [field.name for field in fields(DefectState)]


def mark_stale_by_rules(connection: sa.Connection, rules: Rules) -> None:
    """Mark stale the images graded by another profile, and the assets planned by other rules."""
    graded = sa.select(sightings.c.image).join(surveys)
    graded = graded.where(surveys.c.profile != rules.profile.label)
    connection.execute(images.update().where(images.c.id.in_(graded)).values(stale=True))
    planned = sa.select(plans.c.asset).where(plans.c.rules != rules.label)
    connection.execute(assets.update().where(assets.c.id.in_(planned)).values(stale=True))


def stale_assets(connection: sa.Connection) -> dict[int, str]:
    """Return the assets that are due to be assessed: the owner's id of each, by its own."""
    query = sa.select(assets.c.id, assets.c.asset_id).where(assets.c.stale)
    return dict(connection.execute(query.order_by(assets.c.id)).all())


def trading_assets(connection: sa.Connection) -> list[tuple[int, int]]:
    """Return the pairs of assets where a record of one rests on a finding now of the other."""
    rests_on = findings.c.id.in_([observations.c.id, observations.c.best_finding])
    joined = observations.join(surveys).join(assets).join(findings, rests_on)
    query = sa.select(assets.c.id, findings.c.asset).select_from(joined).distinct()
    moved = connection.execute(query.where(assets.c.stale, findings.c.asset != assets.c.id))
    return [(before, now) for before, now in moved]


def claim_assets(connection: sa.Connection, ids: Sequence[int]) -> list[int]:
    """Clear the defects of those of these assets that are stale, and return their ids.

    They are cleared together, since a finding may have moved from one to another.
    """
    change = assets.update().where(bulk.among(assets.c.id, ids), assets.c.stale)
    claimed = sorted(connection.scalars(change.values(stale=False).returning(assets.c.id)))
    theirs = sa.select(surveys.c.id).where(bulk.among(surveys.c.asset, claimed))
    for table in (defects, observations):
        connection.execute(table.delete().where(table.c.survey.in_(theirs)))
    return claimed


def delete_assessment(connection: sa.Connection, asset: int) -> None:
    """Delete the records of an asset that no image shows any longer."""
    for table in (surveys, quantities):
        connection.execute(table.delete().filter_by(asset=asset))


def save_assessment(connection: sa.Connection, asset: int, assessment: Assessment) -> None:
    """Store a claimed asset's surveys, defects, quantities and plan."""
    survey_ids = _save_surveys(connection, asset, assessment.surveys)
    _save_defects(connection, asset, assessment, survey_ids)
    by_survey = zip(survey_ids, (each.quantities for each in assessment.surveys), strict=True)
    rows = [
        vars(each) | {"survey": survey}
        for survey, amounts in (*by_survey, (None, assessment.quantities))
        for each in amounts
    ]
    _replace_rows(connection, quantities, asset, rows, ("survey", "element"))
    plan = vars(assessment.plan) | {"survey": survey_ids[-1]}
    _replace_rows(connection, plans, asset, [plan], ())


def _save_surveys(
    connection: sa.Connection, asset: int, assessed: Sequence[AssessedSurvey]
) -> list[int]:
    """Store surveys and return their ids. One keeps its id when another night's images join it."""
    earlier = list(connection.execute(sa.select(surveys).filter_by(asset=asset).order_by("id")))
    ids = []
    for survey in assessed:
        record = survey.record
        same = [s for s in earlier if s.date <= record.last_date and record.date <= s.last_date]
        write = surveys.insert()
        if same:
            earlier.remove(same[0])
            write = surveys.update().filter_by(id=same[0].id)
        write = write.values(asset=asset, **vars(record)).returning(surveys.c.id)
        ids.append(connection.execute(write).scalar_one())
        its_images = sightings.update().where(bulk.among(sightings.c.image, survey.images))
        connection.execute(its_images.filter_by(asset=asset).values(survey=ids[-1]))
    connection.execute(surveys.delete().where(surveys.c.id.in_([each.id for each in earlier])))
    return ids


def _save_defects(
    connection: sa.Connection, asset: int, assessment: Assessment, survey_ids: Sequence[int]
) -> None:
    def columns(seen: Observation) -> dict[str, object]:
        return {
            **{name: getattr(seen, name) for name in _STATE_COLUMNS},
            "survey": survey_ids[seen.survey],
            "best_finding": seen.best.id,
            "finding_count": len(seen.all_findings),
        }

    new_count = sum(defect.id is None for defect in assessment.defects)
    new_ids = iter(bulk.new_ids(connection, defects, new_count))
    standing, history, links = [], [], []
    for defect in assessment.defects:
        key = defect.id or next(new_ids)
        own = ("first_date", "gone_date", "action", "cost", "consequence")
        row = {name: getattr(defect, name) for name in own}
        standing.append({"id": key, "asset": asset, **row, **columns(defect.now)})
        for seen in defect.observations:
            members = [assessment.findings[index] for index in seen.all_findings]
            history.append({"id": min(each.id for each in members), "defect": key, **columns(seen)})
            links += [{"id": each.id, "defect": key} for each in members if each.defect != key]
    bulk.insert(connection, defects, standing)
    bulk.insert(connection, observations, history)
    bulk.update(connection, findings, links)


def _replace_rows(
    connection: sa.Connection, table: sa.Table, asset: int, rows: bulk.Rows, key: tuple[str, ...]
) -> None:
    """Replace an asset's rows. Each keeps the id of the one that had its key."""
    old = table.delete().where(table.c.asset == asset).returning(*table.c["id", *key])
    ids = {tuple(rest): first for first, *rest in connection.execute(old)}
    keys = [tuple(row[name] for name in key) for row in rows]
    fresh = [each for each in keys if each not in ids]
    ids |= zip(fresh, bulk.new_ids(connection, table, len(fresh)), strict=True)
    named = [{**row, "id": ids[k], "asset": asset} for row, k in zip(rows, keys, strict=True)]
    bulk.insert(connection, table, named)
