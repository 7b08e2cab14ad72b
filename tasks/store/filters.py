"""The map's filters, as SQL that the worklist and the tiles share."""

import datetime
import re
from dataclasses import dataclass

# Of an asset `a` with its plan `p`, whose `kinds` hold "class|severity|state|review" for each mix.
ASSET_PASSES = """(NOT :narrow OR EXISTS (SELECT FROM unnest(p.kinds) k WHERE k ~ :pattern))
    AND (NOT :dated OR EXISTS (SELECT FROM soffit_store.surveys v
        WHERE v.asset = a.id AND v.date BETWEEN :since AND :until))"""
# Of a defect `d` with its best finding `n` and its survey `s`.
DEFECT_PASSES = """format('%s|%s|%s|%s', n.defect_class, d.severity, d.state, d.review) ~ :pattern
    AND s.date BETWEEN :since AND :until"""


@dataclass(frozen=True)
class Filters:
    """Which defects to show. An asset passes if one of its defects does."""

    kind: str = ""
    severity: str = ""
    state: str = ""  # Or "none".
    review: str = ""  # Or "none". Unless they are asked for, rejected defects are left out.
    since: datetime.date | None = None
    until: datetime.date | None = None

    @property
    def dates(self) -> tuple[datetime.date, datetime.date]:
        """The first and the last day that pass."""
        return self.since or datetime.date.min, self.until or datetime.date.max

    @property
    def parameters(self) -> dict[str, object]:
        """The values of the parameters in `ASSET_PASSES` and `DEFECT_PASSES`."""

        def pattern(value: str, otherwise: str = "[^|]*") -> str:
            return "" if value == "none" else re.escape(value) or otherwise

        chosen = self.kind, self.severity, self.state
        parts = [*map(pattern, chosen), pattern(self.review, "(confirmed)?")]
        return {
            "pattern": "^" + r"\|".join(parts) + "$",
            "narrow": any((*chosen, self.review)),
            "dated": bool(self.since or self.until),
            "since": self.dates[0],
            "until": self.dates[1],
        }
