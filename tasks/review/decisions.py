"""Records a reviewer's word on a defect, and brings its asset's records up to date."""

from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa
from shapely import MultiPolygon

from ...config.errors import BadInputError
from ...config.grading import Rules
from ...config.progress import Progress
from ...config.settings import Settings
from ...schemas.bulk import Row
from ...schemas.locks import Lock, hold
from ...schemas.tables import defects, findings, images, observations, reviews, sightings, surveys
from ..assess.grading import SEVERITIES
from ..assess.stage import update_records
from ..merge.point_set import is_doubtful
from .manual_findings import add_finding

Action = Literal["confirm", "reject", "class", "severity", "state", "undo"]
_CLEARED: dict[str, Any] = dict.fromkeys(
    ("review", "reviewed_at", "reviewed_severity", "reviewed_state")
)


@dataclass(frozen=True)
class Reviewer:
    connection: sa.Connection
    name: str
    rules: Rules
    settings: Settings

    def judge(self, defect: int, action: Action, value: str = "", note: str = "") -> int:
        """Of its latest observation; a class, of all. Returns its id, which may change."""
        connection = self.connection
        hold(connection, Lock.ASSESS)
        if (row := connection.execute(sa.select(defects).filter_by(id=defect)).first()) is None:
            raise BadInputError("That defect no longer exists: it may have joined another")
        # A sighting in doubt may be later than the survey that the defect stands by.
        seen_in = sa.select(observations.c.survey).filter_by(defect=defect).join(surveys)
        last = connection.scalar(seen_in.order_by(surveys.c.date.desc()).limit(1))
        latest = sa.select(sightings.c.image).filter_by(survey=last or row.survey)
        theirs = findings.c.defect == defect
        chosen = theirs if action in ("undo", "class") else theirs & findings.c.image.in_(latest)
        query = sa.select(findings).where(chosen).order_by(findings.c.id != row.best_finding)
        if not (found := connection.execute(query).all()):
            raise BadInputError("A run is replacing its image: try again when that ends")
        if action != "undo":
            # The reviewer judged the sure findings. A doubtful one that meets them may be a shadow.
            found = [each for each in found if not is_doubtful(each)] or found
        changes = self._changes(action, value, found[0].defect_class)
        ids, touched = [each.id for each in found], {each.image for each in found}
        if action == "class" and value != found[0].defect_class:
            self._set(ids, {"review": "replaced"})
            ids = [self._as_class(each, value) for each in found]
        self._set(ids, changes)
        return self._finish(ids[0], touched, action, value, note)

    def add(self, image: int, defect_class: str, outline_px: MultiPolygon, note: str = "") -> int:
        """A defect that the model missed. Returns its id."""
        hold(self.connection, Lock.ASSESS)
        changes = self._changes("class", defect_class, defect_class)
        finding = add_finding(self.connection, image, defect_class, outline_px, self.settings)
        self._set([finding], changes)
        return self._finish(finding, {image}, "add", defect_class, note)

    def _changes(self, action: Action, value: str, defect_class: str) -> dict[str, Any]:
        choices = {
            "class": (*self.rules.profile.classes, defect_class),
            "severity": SEVERITIES if defect_class == "crack" else (),
            "state": ("1", "2", "3"),
        }
        if value not in choices.get(action, [value]):
            raise BadInputError(f"'{value}' is not a {action} that it can have")
        if action == "undo":
            return _CLEARED
        verdict = "rejected" if action == "reject" else "confirmed"
        graded = {"reviewed_severity": value} if action == "severity" else {}
        graded = {"reviewed_state": int(value)} if action == "state" else graded
        return {"review": verdict, "reviewed_at": sa.func.clock_timestamp(), **graded}

    def _set(self, ids: list[int], values: dict[str, Any]) -> None:
        self.connection.execute(findings.update().where(findings.c.id.in_(ids)).values(values))

    def _as_class(self, old: Row, name: str) -> int:
        """Its outline as another class. The old finding stays, so going back loses nothing."""
        same = sa.func.ST_Equals(
            findings.c.outline_px, sa.literal(old.outline_px, findings.c.outline_px.type)
        )
        earlier = sa.select(findings.c.id).filter_by(
            image=old.image, defect_class=name, review="replaced"
        )
        new = self.connection.scalar(earlier.where(same)) or add_finding(
            self.connection, old.image, name, old.outline_px, self.settings, old
        )
        self._set([new], {"defect": old.defect, "asset": old.asset})
        return new

    def _finish(self, finding: int, touched: set[int], action: str, value: str, note: str) -> int:
        connection = self.connection
        connection.execute(images.update().where(images.c.id.in_(touched)).values(stale=True))
        update_records(connection, self.rules, Progress())
        row = connection.execute(sa.select(findings).filter_by(id=finding)).one()
        if row.defect is None:
            raise BadInputError(f"It would not be counted. {row.uncounted_because}")
        said = {"action": action, "value": value or None, "note": note.strip() or None}
        about = {"finding": finding, "defect": row.defect, "asset": row.asset}
        connection.execute(reviews.insert().values(reviewer=self.name, **said, **about))
        return row.defect
