"""The questions that the pages and the report ask. Each stays quick with a million defects."""

import datetime
import re
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from ...config.errors import BadInputError
from ...schemas.tables import assets

Record = dict[str, Any]
_ASSET = """a.id, a.asset_id, a.name, a.in_inventory, a.flag, a.length_m, a.width_m, a.traffic,
    a.detour_km, a.material, ST_Dimension(a.geom) < 2 AS outline_estimated,
    ST_X(a.point) AS lon, ST_Y(a.point) AS lat,
    ARRAY[ST_XMin(a.reach), ST_YMin(a.reach), ST_XMax(a.reach), ST_YMax(a.reach)] AS bounds"""
_DEFECT = """d.*, s.date, s.date_assumed, n.id AS finding, n.image, n.defect_class, n.score,
    n.element, n.material, n.material_basis, n.width_mm, n.width_low_mm, n.width_high_mm,
    n.max_width_mm, n.max_width_low_mm, n.max_width_high_mm, n.extent_mm, n.orientation_deg,
    n.orientation_from, n.spacing_mm, n.gsd_mm, n.method, n.error_m, n.lon, n.lat, n.added,
    CASE WHEN d.suspected AND NOT n.suspected THEN 'Most images of its place do not show it'
        ELSE n.review_because END AS review_because,
    n.unsettled_because, n.fly_distance_m, n.geom IS NOT NULL AS on_map"""
_WITH_BEST = """JOIN soffit_store.findings n ON n.id = d.best_finding
    JOIN soffit_store.surveys s ON s.id = d.survey"""
_RANKED = """SELECT p.*, row_number() OVER (ORDER BY priority DESC, review_count DESC,
    a.asset_id) AS rank
    FROM soffit_store.plans p JOIN soffit_store.assets a ON a.id = p.asset"""


class MissingError(BadInputError):
    """There is no such row."""


@dataclass(frozen=True)
class Filters:
    """Of defects. An asset passes if one of its defects does."""

    kind: str = ""
    severity: str = ""
    state: str = ""  # Or "none".
    review: str = ""  # Or "none". Unless they are asked for, rejected defects are left out.
    since: datetime.date | None = None
    until: datetime.date | None = None

    @property
    def parameters(self) -> Record:
        def pattern(value: str, otherwise: str = "[^|]*") -> str:
            return "" if value == "none" else re.escape(value) or otherwise

        parts = [
            *map(pattern, (self.kind, self.severity, self.state)),
            pattern(self.review, "(confirmed)?"),
        ]
        narrow = bool(self.kind or self.severity or self.state or self.review)
        return {"pattern": "^" + r"\|".join(parts) + "$", "narrow": narrow} | {
            "since": self.since or datetime.date.min,
            "until": self.until or datetime.date.max,
            "dated": bool(self.since or self.until),
        }


ASSET_PASSES = """(NOT :narrow OR EXISTS (SELECT FROM unnest(p.kinds) k WHERE k ~ :pattern))
    AND (NOT :dated OR EXISTS (
        SELECT FROM soffit_store.surveys v WHERE v.asset = a.id AND v.date BETWEEN :since
            AND :until))"""
DEFECT_PASSES = """format('%s|%s|%s|%s', n.defect_class, d.severity, d.state, d.review) ~ :pattern
    AND s.date BETWEEN :since AND :until"""


def records(connection: sa.Connection, query: str, **parameters: object) -> list[Record]:
    return [dict(row) for row in connection.execute(sa.text(query), parameters).mappings()]


def _one(rows: list[Record], what: str) -> Record:
    if not rows:
        raise MissingError(f"There is no such {what}")
    return rows[0]


def asset_named(connection: sa.Connection, asset_id: str) -> int:
    if (key := connection.scalar(sa.select(assets.c.id).filter_by(asset_id=asset_id))) is None:
        raise MissingError(f"There is no asset '{asset_id}': see `soffit worklist`")
    return key


def worklist(connection: sa.Connection, filters: Filters, search: str, count: int) -> list[Record]:
    """A search also finds assets that were never surveyed."""
    like = "%" + re.sub(r"[\\%_]", r"\\\g<0>", search.strip()) + "%"
    query = f"""WITH chosen AS (
            SELECT a.id, p.rank FROM soffit_store.assets a {"LEFT" * bool(search)}
                JOIN ({_RANKED}) p ON p.asset = a.id
            WHERE (:like = '%%' OR a.asset_id ILIKE :like OR a.name ILIKE :like) AND {ASSET_PASSES}
            ORDER BY p.rank, a.asset_id LIMIT :count)
        SELECT p.*, c.rank, s.date, {_ASSET} FROM chosen c JOIN soffit_store.assets a USING (id)
        LEFT JOIN soffit_store.plans p ON p.asset = a.id LEFT JOIN soffit_store.surveys s
            ON s.id = p.survey
        ORDER BY c.rank, a.asset_id"""
    return records(connection, query, like=like, count=count, **filters.parameters)


def overview(connection: sa.Connection) -> Record:
    """The extent is that of the surveyed assets, if there are any."""
    query = """WITH box AS (SELECT coalesce(
            (SELECT ST_Extent(reach) FROM soffit_store.assets a JOIN soffit_store.plans p
                ON p.asset = a.id),
            (SELECT ST_Extent(point) FROM soffit_store.assets)) AS b)
        SELECT ARRAY[ST_XMin(b), ST_YMin(b), ST_XMax(b), ST_YMax(b)] AS bounds,
            (SELECT count(*) FROM soffit_store.assets) AS assets,
            (SELECT count(*) FROM soffit_store.plans) AS surveyed,
            (SELECT count(*) FROM soffit_store.plans WHERE worst_state = 3) AS poor FROM box"""
    return records(connection, query)[0]


def asset(connection: sa.Connection, key: int) -> Record:
    """With its plan, which is None if it was never surveyed, its surveys and its elements."""
    found = _one(
        records(connection, f"SELECT {_ASSET} FROM soffit_store.assets a WHERE id = :k", k=key),
        "asset",
    )
    plans = records(connection, f"SELECT * FROM ({_RANKED}) p WHERE asset = :k", k=key)
    surveys = "SELECT * FROM soffit_store.surveys WHERE asset = :k ORDER BY date"
    elements = """SELECT * FROM soffit_store.quantities WHERE asset = :k AND survey IS NULL
        ORDER BY worst_state DESC NULLS LAST, element"""
    return found | {
        "plan": next(iter(plans), None),
        "surveys": records(connection, surveys, k=key),
        "elements": records(connection, elements, k=key),
    }


def defects_of(
    connection: sa.Connection, key: int, skip: int, count: int, standing: bool = False
) -> list[Record]:
    """List the defects that count, the most consequential first.

    Unless `standing`, the suspected follow, and then the gone and the rejected.
    """
    past = "(d.gone_date IS NOT NULL OR d.review IS NOT DISTINCT FROM 'rejected')"
    order = f"ORDER BY {past}, d.suspected, d.consequence DESC, d.id"
    query = f"""SELECT {_DEFECT}, d.total FROM (
            SELECT d.*, count(*) OVER () AS total FROM soffit_store.defects d
            WHERE d.asset = :k AND NOT (:standing AND ({past} OR d.suspected))
            {order} OFFSET :skip LIMIT :count
        ) d {_WITH_BEST} {order}"""
    return records(connection, query, k=key, skip=skip, count=count, standing=standing)


def defect(connection: sa.Connection, key: int) -> Record:
    """With its observations, newest first, all its findings, and what reviewers said."""
    query = f"""SELECT {_DEFECT}, a.asset_id, a.name FROM soffit_store.defects d {_WITH_BEST}
        JOIN soffit_store.assets a ON a.id = d.asset WHERE d.id = :k"""
    found = _one(records(connection, query, k=key), "defect: it may have joined another")
    history = f"""SELECT {_DEFECT} FROM soffit_store.observations d {_WITH_BEST}
        WHERE d.defect = :k ORDER BY s.date DESC"""
    findings = """SELECT id, date, uri, doubtful AND suspected AS doubtful FROM soffit.findings
        WHERE defect_id = :k ORDER BY date DESC, id"""
    said = """SELECT * FROM soffit_store.reviews WHERE id IN (
            SELECT id FROM soffit_store.reviews WHERE defect = :k UNION
            SELECT r.id FROM soffit_store.reviews r JOIN soffit_store.findings n ON n.id = r.finding
            WHERE n.defect = :k) ORDER BY id DESC"""
    parts = {"history": history, "findings": findings, "reviews": said}
    return found | {name: records(connection, sql, k=key) for name, sql in parts.items()}


def queue(
    connection: sa.Connection, count: int, asset: int | None, after: int | None = None
) -> list[Record]:
    """The defects that await review, the most consequential first."""
    order = "ORDER BY d.consequence DESC, d.id DESC"
    below = """AND (d.consequence, d.id) < (SELECT consequence, id FROM soffit_store.defects
        WHERE id = :after)"""
    query = f"""SELECT {_DEFECT}, a.asset_id, a.name FROM (
            SELECT * FROM soffit_store.defects d WHERE review IS NULL AND gone_date IS NULL
            {"AND d.asset = :asset" * bool(asset)} {below * bool(after)} {order} LIMIT :count
        ) d {_WITH_BEST} JOIN soffit_store.assets a ON a.id = d.asset {order}"""
    return records(connection, query, count=count, asset=asset, after=after)


def image(connection: sa.Connection, key: int) -> Record:
    query = """SELECT i.id, i.date, (i.facts ->> 'width_px')::integer AS width_px,
            (i.facts ->> 'height_px')::integer AS height_px, s.asset,
            (SELECT uri FROM soffit_store.files WHERE image = i.id
                ORDER BY outcome <> 'done' LIMIT 1)
        FROM soffit_store.images i LEFT JOIN soffit_store.sightings s ON s.image = i.id
            WHERE i.id = :k"""
    return _one(records(connection, query, k=key), "image")


def images_of(connection: sa.Connection, key: int, skip: int, count: int) -> list[Record]:
    query = """SELECT i.id, i.date, f.uri, count(*) OVER () AS total FROM soffit_store.sightings s
        JOIN soffit_store.images i ON i.id = s.image
        JOIN soffit_store.files f ON f.image = i.id AND f.outcome = 'done'
        WHERE s.asset = :k ORDER BY i.date DESC, f.uri OFFSET :skip LIMIT :count"""
    return records(connection, query, k=key, skip=skip, count=count)
