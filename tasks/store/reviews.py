"""What reviewers say: the verdicts that stand on findings, and the log of all that they said."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from ...schemas.records import FindingRecord
from ...schemas.tables import defects, findings, images, observations, reviews, sightings, surveys


@dataclass(frozen=True)
class ReviewTarget:
    """A defect's best finding, and the images of the last survey that has any finding of it."""

    best_finding: int
    latest_images: set[int]


def review_target(connection: sa.Connection, defect: int) -> ReviewTarget | None:
    """Return what a verdict on a defect applies to, or None if there is no such defect."""
    if (row := connection.execute(sa.select(defects).filter_by(id=defect)).first()) is None:
        return None
    # A sighting in doubt may be later than the survey that the defect stands by.
    seen_in = sa.select(observations.c.survey).filter_by(defect=defect).join(surveys)
    last = connection.scalar(seen_in.order_by(surveys.c.date.desc()).limit(1))
    latest = sa.select(sightings.c.image).filter_by(survey=last or row.survey)
    return ReviewTarget(row.best_finding, set(connection.scalars(latest)))


def set_verdict(
    connection: sa.Connection,
    ids: Sequence[int],
    verdict: str,
    severity: str | None = None,
    state: int | None = None,
) -> None:
    """Confirm or reject findings. A severity or state that is not given stays as it was."""
    graded = {"reviewed_severity": severity, "reviewed_state": state}
    given = {name: value for name, value in graded.items() if value}
    _change(connection, ids, review=verdict, reviewed_at=sa.func.clock_timestamp(), **given)


def clear_verdict(connection: sa.Connection, ids: Sequence[int]) -> None:
    """Take every verdict and grade off findings."""
    columns = ("review", "reviewed_at", "reviewed_severity", "reviewed_state")
    _change(connection, ids, **dict.fromkeys(columns))


def mark_added(connection: sa.Connection, finding: int, model_class: str | None) -> None:
    """Mark a finding as a reviewer's. `model_class` is what a later scan will call it."""
    _change(connection, [finding], added=True, model_class=model_class)


def mark_replaced(connection: sa.Connection, ids: Sequence[int]) -> None:
    """Mark findings as given another class. They stay, uncounted, so going back loses nothing."""
    _change(connection, ids, review="replaced")


def inherit_defect(connection: sa.Connection, finding: int, old: FindingRecord) -> None:
    """Give a finding the asset and the defect of the one that it replaces."""
    _change(connection, [finding], defect=old.defect, asset=old.asset)


def _change(connection: sa.Connection, ids: Sequence[int], **values: object) -> None:
    """Update findings, and mark their images as due to be graded."""
    change = findings.update().where(findings.c.id.in_(ids)).values(values)
    touched = set(connection.scalars(change.returning(findings.c.image)))
    connection.execute(images.update().where(images.c.id.in_(touched)).values(stale=True))


def log_review(
    connection: sa.Connection, finding: FindingRecord, reviewer: str, **said: str | None
) -> None:
    """Add a reviewer's `action`, `value` and `note` on a finding's defect to the log."""
    about = {"finding": finding.id, "defect": finding.defect, "asset": finding.asset}
    connection.execute(reviews.insert().values(reviewer=reviewer, **said, **about))
