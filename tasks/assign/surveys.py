"""Groups an asset's images into surveys."""

import datetime
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from ...schemas.bulk import Row
from ...schemas.tables import sightings, surveys


@dataclass(frozen=True)
class Survey:
    id: int
    date: datetime.date
    date_assumed: bool
    images: Sequence[Row]


def group_dates(dates: Iterable[datetime.date], days: int) -> list[list[datetime.date]]:
    """Visits: each takes the dates within `days` of its first, so regular flights do not chain."""
    visits: list[list[datetime.date]] = []
    for date in sorted(set(dates)):
        if visits and (date - visits[-1][0]).days <= days:
            visits[-1].append(date)
        else:
            visits.append([date])
    return visits


def settle_surveys(
    connection: sa.Connection, asset: int, images: Sequence[Row], days: int
) -> list[Survey]:
    """Oldest first. A survey keeps its id when another night's images join it."""
    earlier = list(connection.execute(sa.select(surveys).filter_by(asset=asset).order_by("id")))
    settled = []
    for dates in group_dates((image.date for image in images), days):
        visit = [image for image in images if image.date in dates]
        assumed = any(image.date_assumed for image in visit)
        span = {"asset": asset, "date": dates[0], "last_date": dates[-1], "date_assumed": assumed}
        write = surveys.insert()
        if kept := next(
            (s for s in earlier if s.date <= dates[-1] and dates[0] <= s.last_date), None
        ):
            earlier.remove(kept)
            write = surveys.update().where(surveys.c.id == kept.id)
        survey = connection.execute(write.values(span).returning(surveys.c.id)).scalar_one()
        of_visit = (sightings.c.asset == asset) & sightings.c.image.in_([i.id for i in visit])
        connection.execute(sightings.update().where(of_visit).values(survey=survey))
        settled.append(Survey(survey, dates[0], assumed, visit))
    connection.execute(surveys.delete().where(surveys.c.id.in_([each.id for each in earlier])))
    return settled
