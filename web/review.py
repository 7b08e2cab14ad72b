"""The two requests that change records."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel, Field

from ..config.errors import BadInputError
from ..tasks.assess.rules import load_rules
from ..tasks.review.decisions import Action, Reviewer
from ..tasks.review.manual_findings import outline_of
from ..tasks.store import asset_queries
from .dependencies import Key

router = APIRouter()
Text = Annotated[str, Field(max_length=2000, pattern=r"^[^\x00]*$")]
Coordinate = Annotated[float, Field(ge=-1e7, le=1e7)]


class Verdict(BaseModel):
    """What a reviewer says of a defect."""

    action: Action
    value: Text = ""
    note: Text = ""


class Drawing(BaseModel):
    """A missed defect that a reviewer has drawn."""

    kind: Text
    points: list[tuple[Coordinate, Coordinate]] = Field(max_length=2000)  # In the image's pixels.
    slack_px: float = Field(default=8, ge=3, le=60)
    note: Text = ""


def _reviewer(request: Request) -> Iterator[Reviewer]:
    state = request.app.state
    state.rules = load_rules(
        state.settings
    )  # They may have been edited and applied since the start.
    with state.engine.begin() as connection:
        if asset_queries.assessed_otherwise(connection, state.rules.label):
            # Or one review would grade every asset again, by rules that nobody chose.
            raise BadInputError(
                "The records follow another profile or cost table than this server: "
                "run `soffit assess` with its settings"
            )
        yield Reviewer(connection, request.state.user.name, state.rules, state.settings)


Reviewing = Annotated[Reviewer, Depends(_reviewer, scope="function")]


@router.post("/defects/{key}/review")
def judge(reviewer: Reviewing, key: Key, verdict: Verdict) -> dict[str, int | None]:
    """Apply a verdict, and return the id that the defect has afterwards, if it still is one."""
    return {"defect": reviewer.judge(key, verdict.action, verdict.value, verdict.note)}


@router.post("/images/{key}/defects")
def add(reviewer: Reviewing, key: Key, drawing: Drawing) -> dict[str, int]:
    """Add a drawn defect to an image, and return its id."""
    outline = outline_of(drawing.points, drawing.kind == "crack", drawing.slack_px)
    return {"defect": reviewer.add(key, drawing.kind, outline, drawing.note)}
