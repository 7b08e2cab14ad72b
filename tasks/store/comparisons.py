"""What was learned by laying images over each other: shifts on the map, and sights of findings."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from ...schemas import bulk
from ...schemas.tables import comparisons, shifts
from .keypoints import ImagePair


class Comparison(NamedTuple):
    """What another image shows at each of a finding's points, and where in it they lie."""

    sights: bytes = b""
    box: list[int] | None = None


Comparisons = dict[tuple[int, int], Comparison]  # By the ids of a finding and of the other image.


class Shift(NamedTuple):
    """What lays one image over another on the map. It has an error if it could not be found."""

    east_m: float = 0
    north_m: float = 0
    error_m: float = 0


def load_comparisons(connection: sa.Connection, findings: Collection[int]) -> Comparisons:
    """Return all that is stored of how other images show these findings."""
    query = sa.select(comparisons)
    rows = connection.execute(query.where(bulk.among(comparisons.c.finding, findings)))
    return {(row.finding, row.image): Comparison(row.sights, row.box) for row in rows}


def add_comparisons(connection: sa.Connection, seen: Comparisons) -> None:
    """Store how other images show findings."""
    rows = [
        {"finding": key, "image": image, **each._asdict()} for (key, image), each in seen.items()
    ]
    bulk.insert(connection, comparisons, rows)


def save_shifts(connection: sa.Connection, asset: int, found: Mapping[ImagePair, Shift]) -> None:
    """Replace the shifts between an asset's images."""
    connection.execute(shifts.delete().filter_by(asset=asset))
    rows = [{"asset": asset, "image": a, "other": b, **s._asdict()} for (a, b), s in found.items()]
    bulk.insert(connection, shifts, rows)


def load_shifts(
    connection: sa.Connection, asset: int, touching: Collection[int]
) -> dict[ImagePair, Shift]:
    """Return the shifts between these images and any other of an asset."""
    either = sa.or_(*(bulk.among(end, touching) for end in shifts.c["image", "other"]))
    query = sa.select(shifts).filter_by(asset=asset)
    rows = connection.execute(query.where(either).order_by(shifts.c.image, shifts.c.other))
    return {(row.image, row.other): Shift(row.east_m, row.north_m, row.error_m) for row in rows}
