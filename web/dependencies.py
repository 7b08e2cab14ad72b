"""What every route works with."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import jinja2
import sqlalchemy as sa
from fastapi import Depends, Request
from fastapi import Path as InPath
from fastapi.responses import HTMLResponse

from ..config.settings import Settings
from ..schemas.styles import COLOURS, LABELS
from ..tasks.publish import formatting
from ..tasks.store.filters import Filters

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(w=formatting, colours=COLOURS, labels=LABELS)  # pyright: ignore
CACHED = {"Cache-Control": "private, max-age=600"}


def _connection(request: Request) -> Iterator[sa.Connection]:
    """Read from one snapshot, so that a page never mixes records of before and after a run."""
    with request.app.state.engine.connect() as connection:
        yield connection.execution_options(isolation_level="REPEATABLE READ")


def _settings(request: Request) -> Settings:
    return request.app.state.settings


Reader = Annotated[sa.Connection, Depends(_connection, scope="function")]
Site = Annotated[Settings, Depends(_settings)]
Filtered = Annotated[Filters, Depends()]
Key = Annotated[int, InPath(ge=0, lt=2**31)]


def page(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    """Render a template for the user who asked."""
    about = {"user": getattr(request.state, "user", None), "guarded": request.app.state.guarded}
    text = _TEMPLATES.get_template(template).render(values | about, path=request.url.path)
    return HTMLResponse(text, status)
