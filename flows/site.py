"""What a flow works with. It is kept out of the flow's parameters, which Prefect stores."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import sqlalchemy as sa

from ..config.progress import Progress
from ..config.rules import Rules
from ..config.settings import Settings
from ..infra.database import open_database
from ..infra.prefect_server import prefect_api
from ..models.bundle import Bundle
from ..models.shelf import Shelf


@dataclass(frozen=True)
class Site:
    settings: Settings
    engine: sa.Engine
    bundle: Bundle
    rules: Rules
    progress: Progress


current_site: ContextVar[Site] = ContextVar("site")


@contextmanager
def open_site(settings: Settings, progress: Progress) -> Iterator[Site]:
    """Start the servers. Import flows inside the block: Prefect reads its settings at import."""
    bundle, rules = Shelf(settings.home).to_scan_with(settings.bundle), Rules.of(settings)
    progress.stage("Opening the database")
    with open_database(settings) as engine:
        progress.stage("Starting Prefect")
        with prefect_api(settings):
            token = current_site.set(Site(settings, engine, bundle, rules, progress))
            try:
                yield current_site.get()
            finally:
                current_site.reset(token)
