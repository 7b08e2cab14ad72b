"""What a run did, in the same words on the terminal and in Prefect."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import sqlalchemy as sa

from ...config.text import WIDE, counts_text, first_lines, plural, table_lines
from ..store import run_queries
from . import formatting
from .formatting import Record

if TYPE_CHECKING:
    from ..ingest.ledger import Listing


@dataclass(frozen=True)
class RunSummary:
    source: str
    listing: "Listing"
    created_assets: list[str]
    outcomes: dict[str, int]
    failures: list[Record]
    unassigned: list[Record]
    placing: tuple[dict[str, int], dict[str, int]]
    surveys: list[Record]
    imported: Sequence[str] = ()  # What an import of an inventory before the run said.

    @classmethod
    def of(
        cls, connection: sa.Connection, run: int, source: str, listing: "Listing", new: list[str]
    ) -> "RunSummary":
        return cls(
            source,
            listing,
            new,
            run_queries.outcomes(connection, run),
            run_queries.failures(connection, run),
            run_queries.unassigned(connection, run),
            run_queries.placing(connection, run),
            run_queries.surveys_of_run(connection, run),
        )

    def lines(self, width: int = WIDE) -> Iterator[str]:
        yield from self.imported
        for asset_id in self.created_assets:
            yield f"Created the asset '{asset_id}', which the inventory lacks"
        listing, (methods, remarks) = self.listing, self.placing
        outcomes = self.outcomes | {"unchanged": listing.unchanged}
        yield f"Files in {self.source}: {counts_text(outcomes)}"
        yield from failure_lines(self.failures)
        if count := self.outcomes["pending"]:
            yield f"{plural(count, 'file')} changed while being read, and will be taken next time"
        if count := listing.failed_before:
            yield f"{plural(count, 'unchanged file')} failed earlier: see `soffit status`"
        if count := listing.overridden:
            yield f"{plural(count, 'earlier image')} took on these options, with no rescan"
        if count := listing.not_overridden:
            yield f"{plural(count, 'earlier image')} kept other options: --update applies these"
        if methods:
            yield f"Images placed by: {counts_text(methods)}"
            said = [f"{plural(count, 'image')}: {remark}" for remark, count in remarks.items()]
            yield from first_lines(said, "see the remark column of the images layer")
        yield from unassigned_lines(self.unassigned)
        if self.surveys:
            yield from _survey_lines(self.surveys, width)


def failure_lines(failures: list[Record]) -> list[str]:
    said = [f"failed: {each['uri']}: {each['reason']}" for each in failures]
    return first_lines(said, "`soffit status --json`")


def unassigned_lines(unassigned: list[Record]) -> Iterator[str]:
    if unassigned:
        count = plural(len(unassigned), "image")
        yield f"{count} with no asset. Import an inventory, or: soffit assign ASSET PATH"
        said = [f"{each['uri']}: {each['reason']}" for each in unassigned]
        yield from first_lines(said, "`soffit status --json`")


def _survey_lines(surveys: list[Record], width: int) -> Iterator[str]:
    yield ""
    yield from table_lines(
        ("Asset", "Survey", "Images", "Coverage", "State", "Defects"),
        (
            (
                s["asset_id"],
                formatting.date(s),
                s["image_count"],
                formatting.percent(s["coverage"]),
                formatting.state(s),
                counts_text(s["classes"]),
            )
            for s in surveys
        ),
        width,
    )
    if count := sum(survey["unscaled_count"] for survey in surveys):
        yield f"{plural(count, 'crack')} with no scale, so no state: give --gsd-mm or --distance-m"
    if distances := [survey["fly_distance_m"] for survey in surveys if survey["fly_distance_m"]]:
        yield f"The pixels leave some cracks' grades open: next time, fly at {min(distances):g} m"
    suspected = sum(survey["suspected_count"] for survey in surveys)
    uncounted = sum(survey["uncounted_count"] for survey in surveys)
    yield from formatting.uncounted_lines(suspected, "defect", uncounted, "the findings layer")
