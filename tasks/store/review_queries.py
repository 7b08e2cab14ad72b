"""Reads the findings that reviewers judged or drew, to build a training set from."""

from dataclasses import dataclass

import sqlalchemy as sa
from shapely import MultiPolygon

from ...schemas.tables import crops, findings, reviews, verdicts

_REVIEWED = findings.c.review.is_not(None) | findings.c.added
_REVIEWED &= findings.c.review.is_distinct_from("undone")
# What a longer drawing replaced is no false finding.
_REVIEWED &= findings.c.review.is_distinct_from("replaced") | ~sa.exists().where(
    verdicts.c.finding == findings.c.id, verdicts.c.entry == reviews.c.id, reviews.c.action == "add"
).correlate(findings)


@dataclass(frozen=True)
class ReviewedFinding:
    """A finding that a reviewer judged or drew, and where its crops lie in its image."""

    id: int
    image: int
    defect_class: str
    review: str | None
    outline_px: MultiPolygon
    box: list[int]
    detail_box: list[int] | None


def reviewed_findings(connection: sa.Connection) -> list[ReviewedFinding]:
    """Return the reviewed findings that have a crop, in order of id."""
    own = findings.c["id", "image", "defect_class", "review", "outline_px"]
    query = sa.select(*own, crops.c.box, crops.c.detail_box).join(crops).where(_REVIEWED)
    return [ReviewedFinding(*row) for row in connection.execute(query.order_by(findings.c.id))]


def defects_in_reviewed_images(connection: sa.Connection) -> list[tuple[int, int | None]]:
    """Return (image id, defect id) for all findings, reviewed or not, in images with a review."""
    images = sa.select(findings.c.image).where(_REVIEWED)
    query = sa.select(findings.c.image, findings.c.defect).where(findings.c.image.in_(images))
    return [(image, defect) for image, defect in connection.execute(query.distinct())]


def crop_jpeg(connection: sa.Connection, finding_id: int, detail: bool) -> bytes:
    """Return a finding's crop, or its detail at full resolution."""
    column = crops.c.detail if detail else crops.c.jpeg
    return connection.execute(sa.select(column).where(crops.c.finding == finding_id)).scalar_one()
