"""Records a reviewer's word on a defect, and brings its asset's records up to date."""

from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa
from shapely import MultiPolygon

from ...config.errors import BadInputError
from ...config.grading import Rules
from ...config.progress import Progress
from ...config.settings import Settings
from ...schemas.locks import Lock, hold
from ...schemas.records import LocatedFinding
from ..assess.grading import SEVERITIES
from ..assess.stage import update_records
from ..store import reviews
from ..store.findings import located_findings
from .manual_findings import add_finding

Action = Literal["confirm", "reject", "class", "severity", "state", "undo"]


@dataclass(frozen=True)
class Reviewer:
    """A person who reviews defects, within one transaction."""

    connection: sa.Connection
    name: str
    rules: Rules
    settings: Settings

    def judge(self, defect: int, action: Action, value: str = "", note: str = "") -> int:
        """Apply a verdict to a defect, and return the defect's id, which may have changed."""
        connection = self.connection
        hold(connection, Lock.ASSESS)
        judged = self._findings_judged(defect, action)
        self._check(action, value, judged[0].defect_class)
        ids = [each.id for each in judged]
        if action == "class" and value != judged[0].defect_class:
            reviews.mark_replaced(connection, ids)
            ids = [self._as_class(each, value) for each in judged]
        if action == "undo":
            reviews.clear_verdict(connection, ids)
        else:
            verdict = "rejected" if action == "reject" else "confirmed"
            severity = value if action == "severity" else None
            state = int(value) if action == "state" else None
            reviews.set_verdict(connection, ids, verdict, severity, state)
        return self._finish(ids[0], action, value, note)

    def add(self, image: int, defect_class: str, outline_px: MultiPolygon, note: str = "") -> int:
        """Add a defect that the model missed, and return its id."""
        hold(self.connection, Lock.ASSESS)
        finding = add_finding(self.connection, image, defect_class, outline_px, self.settings)
        reviews.set_verdict(self.connection, [finding], "confirmed")
        return self._finish(finding, "add", defect_class, note)

    def _findings_judged(self, defect: int, action: Action) -> list[LocatedFinding]:
        """Return the findings of a defect's latest survey, or of all for a class or an undo."""
        if (target := reviews.review_target(self.connection, defect)) is None:
            raise BadInputError("That defect no longer exists: it may have joined another")
        found = located_findings(self.connection, defect=defect)
        if action not in ("undo", "class"):
            found = [each for each in found if each.image in target.latest_images]
        if not found:
            raise BadInputError("A run is replacing its image: try again when that ends")
        if action != "undo":
            # The reviewer judged the sure findings. A doubtful one that meets them may be a shadow.
            found = [each for each in found if not each.is_in_doubt] or found
        return sorted(found, key=lambda each: each.id != target.best_finding)

    def _check(self, action: Action, value: str, defect_class: str) -> None:
        choices = {
            "class": (*self.rules.profile.classes, defect_class),
            "severity": SEVERITIES if defect_class == "crack" else (),
            "state": ("1", "2", "3"),
        }
        if value not in choices.get(action, [value]):
            raise BadInputError(f"'{value}' is not a {action} that it can have")

    def _as_class(self, old: LocatedFinding, name: str) -> int:
        """Return a finding with the same outline and another class: an earlier or a new one."""
        earlier = (
            each.id
            for each in located_findings(self.connection, image=old.image, review="replaced")
            if each.defect_class == name and each.outline_px.equals(old.outline_px)
        )
        new = next(earlier, None) or add_finding(
            self.connection, old.image, name, old.outline_px, self.settings, old
        )
        reviews.inherit_defect(self.connection, new, old)
        return new

    def _finish(self, key: int, action: str, value: str, note: str) -> int:
        update_records(self.connection, self.rules, Progress())
        (finding,) = located_findings(self.connection, id=key)
        if finding.defect is None:
            raise BadInputError(f"It would not be counted. {finding.uncounted_because}")
        said = {"action": action, "value": value or None, "note": note.strip() or None}
        reviews.log_review(self.connection, finding, self.name, **said)
        return finding.defect
