"""`soffit demo`."""

import sys
from argparse import Namespace

from ..config.settings import Settings
from ..flows.context import open_context
from ..infra.database import open_database
from ..schemas.values import Overrides, RunOptions
from ..tasks.inventory.load import read_inventory
from ..tasks.services.demo import survey
from ..tasks.store import run_queries
from .inventory import store_inventory
from .run import run_flow
from .summary import say_where, say_worklist
from .terminal import say, say_all, show_progress, width


def demo(arguments: Namespace, settings: Settings) -> int:
    with show_progress() as progress:
        progress.stage("Opening the database")
        settings = settings.model_copy(update={"webhook_url": None, "dask": None})
        settings = _away_from_real_records(settings)
        imagery, inventory = survey.generate(settings.home / "demo-survey", progress)
        with open_context(settings, progress) as site:
            store_inventory(site.engine, settings, read_inventory(inventory), progress)
            summary = run_flow(
                site, str(imagery), RunOptions(Overrides(distance_m=survey.DISTANCE_M))
            )
            with site.engine.connect() as connection:
                worklist = run_queries.worklist(connection)

    say_all(summary.lines(width()))
    say()
    say_worklist(worklist)
    say_where(settings)
    if sys.stdout.isatty() and not arguments.no_serve:
        from .serve import serve

        serve(Namespace(map_only=True), settings)
    return 1 if summary.failures else 0


def _away_from_real_records(settings: Settings) -> Settings:
    """Made-up bridges go only into a database that the user chose and that holds nothing else."""
    if {"home", "database_url"} & settings.model_fields_set:
        with open_database(settings) as engine, engine.connect() as connection:
            ids = [bridge.asset_id for bridge in survey.BRIDGES]
            if not run_queries.holds_more_than(connection, ids, str(settings.home / "demo-survey")):
                return settings
    own = {"home": settings.home / "demo", "cache_dir": settings.cache, "database_url": None}
    return settings.model_copy(update=own)
