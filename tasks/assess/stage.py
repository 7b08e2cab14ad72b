"""Brings every record up to date with the stored images, the inventory and the rules."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from ...config.grading import Rules
from ...config.progress import Progress
from ...schemas.locks import Lock, hold
from ...schemas.tables import assets, defects, images, observations, plans, sightings, surveys
from ..assign.stage import relate_image
from .asset import assess_asset

_PAGE = 200


def update_records(connection: sa.Connection, rules: Rules, progress: Progress) -> int:
    """Works through what is stale, in one transaction so that no reader sees half a record.

    Returns how many assets it assessed.
    """
    hold(connection, Lock.ASSESS)
    graded = (
        sa.select(sightings.c.image).join(surveys).where(surveys.c.profile != rules.profile.label)
    )
    connection.execute(images.update().where(images.c.id.in_(graded)).values(stale=True))
    planned = sa.select(plans.c.asset).where(plans.c.rules != rules.label)
    connection.execute(assets.update().where(assets.c.id.in_(planned)).values(stale=True))

    progress.stage("Grading findings", _count_stale(connection, images))
    for image in _stale(connection, images):
        relate_image(connection, image, rules.profile)
        progress.advance(1)

    # All at once, since a finding may have moved from one of these assets to another.
    theirs = sa.select(surveys.c.id).join(assets).where(assets.c.stale)
    for table in (defects, observations):
        connection.execute(table.delete().where(table.c.survey.in_(theirs)))
    count = _count_stale(connection, assets)
    for number, asset in enumerate(_stale(connection, assets), 1):
        progress.stage(f"Assessing asset {number:,} of {count:,}")
        assess_asset(connection, asset, rules, progress)
    return count


def _count_stale(connection: sa.Connection, table: sa.Table) -> int:
    return connection.execute(sa.select(sa.func.count()).where(table.c.stale)).scalar_one()


def _stale(connection: sa.Connection, table: sa.Table) -> Iterator[sa.Row[Any]]:
    query = sa.select(table).where(table.c.stale).order_by(table.c.id).limit(_PAGE)
    while page := connection.execute(query).all():
        yield from page
