"""`soffit demo`."""

import sys
from argparse import Namespace

from ..config.settings import Settings
from ..flows.site import open_site
from ..infra.database import open_database
from ..schemas.values import Stated
from ..tasks import status
from ..tasks.demo import survey
from ..tasks.inventory.load import read_inventory
from .inventory import store_inventory
from .status import say_failures
from .summary import say_surveys, say_where, say_worklist
from .terminal import counts, say, show_progress


def demo(arguments: Namespace, settings: Settings) -> int:
    with show_progress() as progress:
        progress.stage("Opening the database")
        settings = _away_from_real_records(settings)
        imagery, inventory = survey.generate(settings.home / "demo-survey", progress)
        with open_site(settings, progress) as site:
            from ..flows.inspection import inspect_source

            store_inventory(site.engine, settings, read_inventory(inventory), progress)
            result = inspect_source(str(imagery), Stated(distance_m=survey.DISTANCE_M))
            with site.engine.connect() as connection:
                outcomes = status.outcomes(connection, result.run)
                failures = status.failures(connection, result.run)
                surveys = status.surveys_of_run(connection, result.run)
                worklist = status.worklist(connection)

    say(f"Generated imagery: {imagery}")
    say(f"Files: {counts(outcomes | {'unchanged': result.listing.unchanged})}")
    say_failures(failures)
    say_surveys(surveys)
    say()
    say_worklist(worklist)
    say_where(settings)
    if sys.stdout.isatty() and not arguments.no_serve:
        from .serve import serve

        serve(arguments, settings)
    return 1 if failures else 0


def _away_from_real_records(settings: Settings) -> Settings:
    """Made-up bridges go only into a database that the user chose and that holds nothing else."""
    if {"home", "database_url"} & settings.model_fields_set:
        with open_database(settings) as engine, engine.connect() as connection:
            ids = [bridge.asset_id for bridge in survey.BRIDGES]
            if not status.holds_more_than(connection, ids, str(settings.home / "demo-survey")):
                return settings
    own = {"home": settings.home / "demo", "cache_dir": settings.cache, "database_url": None}
    return settings.model_copy(update=own)
