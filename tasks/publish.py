"""Brings every record up to date with the stored images, the inventory and the profile."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from ..config.profile import Profile
from ..schemas.locks import Lock, hold
from ..schemas.tables import assets, images, sightings, surveys
from .assess import assess_asset
from .relate import relate_image

_PAGE = 200


def publish(connection: sa.Connection, profile: Profile, survey_days: int) -> None:
    """Works through the rows marked stale. In one transaction, so no reader sees half a record."""
    hold(connection, Lock.ASSESS)
    graded_otherwise = (
        sa.select(sightings.c.image).join(surveys).where(surveys.c.profile != profile.label)
    )
    connection.execute(images.update().where(images.c.id.in_(graded_otherwise)).values(stale=True))
    for image in _stale(connection, images):
        relate_image(connection, image, profile)
    for asset in _stale(connection, assets):
        assess_asset(connection, asset, profile, survey_days)


def _stale(connection: sa.Connection, table: sa.Table) -> Iterator[sa.Row[Any]]:
    query = sa.select(table).where(table.c.stale).order_by(table.c.id).limit(_PAGE)
    while page := connection.execute(query).all():
        yield from page
