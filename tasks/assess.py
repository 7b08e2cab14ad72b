"""Groups an asset's images into surveys, and writes each survey's defects and condition record."""

import datetime
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

import shapely
import sqlalchemy as sa

from ..config.profile import Profile
from ..schemas.tables import assets, defects, findings, images, sightings, surveys
from .merge import Evidence, merge

Row = sa.Row[Any]


def group_dates(dates: Iterable[datetime.date], days: int) -> list[list[datetime.date]]:
    """Visits: each takes the dates within `days` of its first, so regular flights do not chain."""
    visits: list[list[datetime.date]] = []
    for date in sorted(set(dates)):
        if visits and (date - visits[-1][0]).days <= days:
            visits[-1].append(date)
        else:
            visits.append([date])
    return visits


def assess_asset(connection: sa.Connection, asset: Row, profile: Profile, survey_days: int) -> None:
    columns = images.c["id", "date", "date_assumed", "gsd_mm", "footprint"]
    seen = sa.select(*columns).join(sightings).where(sightings.c.asset == asset.id)
    shown = connection.execute(seen).all()
    earlier = list(connection.execute(sa.select(surveys).where(surveys.c.asset == asset.id)))
    connection.execute(defects.delete().where(defects.c.survey.in_([each.id for each in earlier])))

    for dates in group_dates((image.date for image in shown), survey_days):
        visit = [image for image in shown if image.date in dates]
        span = {"date": dates[0], "last_date": dates[-1]}
        span |= {"asset": asset.id, "date_assumed": any(image.date_assumed for image in visit)}
        # A survey keeps its id when another night's images join it.
        kept = next((s for s in earlier if s.date <= dates[-1] and dates[0] <= s.last_date), None)
        if kept:
            earlier.remove(kept)
        survey = (
            kept.id
            if kept
            else connection.scalar(surveys.insert().values(span).returning(surveys.c.id))
        )
        ids = [image.id for image in visit]
        of_visit = (sightings.c.asset == asset.id) & sightings.c.image.in_(ids)
        connection.execute(sightings.update().where(of_visit).values(survey=survey))

        needed = [column for column in findings.c if column.name not in ("outline_px", "sight")]
        query = sa.select(*needed).where(findings.c.asset == asset.id, findings.c.image.in_(ids))
        found = connection.execute(query.order_by(findings.c.id)).all()
        counted = [row for row in found if row.uncounted_because is None]
        best = _write_defects(connection, survey, counted)
        sure = ([row for row in rows if not row.suspected] for rows in (counted, best))
        record = span | _condition(*sure) | _seen(asset, visit, profile)
        record |= {"suspected_count": sum(row.suspected for row in best)}
        record |= {"uncounted_count": len(found) - len(counted), "profile": profile.label}
        connection.execute(surveys.update().where(surveys.c.id == survey).values(record))

    connection.execute(surveys.delete().where(surveys.c.id.in_([each.id for each in earlier])))
    connection.execute(assets.update().where(assets.c.id == asset.id).values(stale=False))


def _write_defects(
    connection: sa.Connection, survey: int | None, counted: Sequence[Row]
) -> list[Row]:
    """Returns the finding that each defect is measured from: its worst, then its most complete."""
    evidence = [
        Evidence(
            row.image,
            row.defect_class,
            row.geom,
            None if row.low_m is None else (row.low_m, row.high_m),
        )
        for row in counted
    ]
    groups = [[counted[index] for index in group] for group in merge(evidence)]
    best = [max(group, key=lambda row: (row.state or 0, row.extent_mm or 0)) for group in groups]
    if groups:
        rows = [
            {
                "id": group[0].id,
                "survey": survey,
                "best_finding": row.id,
                "finding_count": len(group),
            }
            for group, row in zip(groups, best, strict=True)
        ]
        # One of these ids may still stand under an asset that the finding has just left.
        connection.execute(defects.delete().where(defects.c.id.in_([row["id"] for row in rows])))
        connection.execute(defects.insert(), rows)
        links = [{"finding": row.id, "defect": group[0].id} for group in groups for row in group]
        connection.execute(findings.update().where(findings.c.id == sa.bindparam("finding")), links)
    return best


def _known(rows: Iterable[Row], column: str) -> list[Any]:
    return [value for row in rows if (value := getattr(row, column)) is not None]


def _total(rows: Sequence[Row], column: str) -> float | None:
    """None, not zero, when there are defects and none of them could be measured."""
    sizes = _known(rows, column)
    return sum(sizes) if sizes or not rows else None


def _condition(counted: Sequence[Row], best: Sequence[Row]) -> dict[str, Any]:
    cracks = [row for row in best if row.defect_class == "crack"]
    patches = [row for row in best if row.defect_class != "crack" and row.state is not None]
    return {
        "defect_count": len(best),
        "crack_count": len(cracks),
        "severe_count": sum(row.severity == "severe" for row in cracks),
        "ungraded_count": sum(row.state is None and row.possible_state is not None for row in best),
        "worst_state": max(_known(best, "state"), default=None),
        "possible_state": max(_known(counted, "possible_state"), default=None),
        "crack_length_m": _total(cracks, "length_m"),
        "max_width_mm": max(_known(cracks, "max_width_mm"), default=None),
        "defect_area_m2": _total(patches, "area_m2"),
    }


def _seen(asset: Row, visit: Sequence[Row], profile: Profile) -> dict[str, Any]:
    """Coverage is the share of the outline that was imaged finely enough to count cracks."""
    coverage, placed = None, [image for image in visit if image.footprint and image.gsd_mm]
    if placed and asset.geom and asset.geom.area:
        limit_mm = profile.rule("crack").max_gsd_mm
        fine = shapely.union_all([image.footprint for image in placed if image.gsd_mm <= limit_mm])
        coverage = min((fine & asset.geom).area / asset.geom.area, 1.0)
    scales = _known(visit, "gsd_mm")
    gsd_mm = statistics.median(scales) if scales else None
    return {"image_count": len(visit), "coverage": coverage, "gsd_mm": gsd_mm}
