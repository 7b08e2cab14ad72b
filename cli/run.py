"""`soffit run`."""

from argparse import Namespace
from collections.abc import Callable

from ..config.fields import source_uri
from ..config.progress import Progress
from ..config.settings import Settings
from ..flows.context import RunContext, open_context
from ..flows.notifications import notifying
from ..infra.database import open_database
from ..infra.prefect_server import prefect_api
from ..infra.storage import open_source
from ..schemas.values import Overrides, RunOptions
from ..tasks.publish.run_summary import RunSummary
from .summary import say_where
from .terminal import say_all, show_progress, width


def run(arguments: Namespace, settings: Settings) -> int:
    stated = Overrides(arguments.asset, arguments.date, arguments.gsd_mm, arguments.distance_m)
    options = RunOptions(stated, arguments.update, arguments.rescan, arguments.retry)
    with show_progress() as progress, notifying(settings, source_uri(arguments.source)):
        # What can be wrong is found out before any server starts.
        progress.stage("Checking the source")
        source = open_source(arguments.source, settings)
        source.check()
        say_loaded = _load_inventory(arguments, settings, progress)
        with open_context(settings, progress) as site:
            summary = run_flow(site, source.uri, options)

    say_loaded()
    say_all(summary.lines(width()))
    say_where(settings)
    return 1 if summary.failures else 0


def _load_inventory(
    arguments: Namespace, settings: Settings, progress: Progress
) -> Callable[[], None]:
    """Returns what says how it went."""
    if not arguments.inventory:
        return lambda: None
    from ..tasks.inventory.load import read_inventory
    from .inventory import hints_from, store_inventory, summarise_inventory

    inventory = read_inventory(arguments.inventory, hints_from(arguments))
    with open_database(settings) as engine:
        loaded = store_inventory(engine, settings, inventory, progress)
    return lambda: summarise_inventory(inventory, loaded)


def run_flow(site: RunContext, source: str, options: RunOptions) -> RunSummary:
    site.progress.stage("Starting Prefect")
    with prefect_api(site.settings):
        from ..flows.inspection import inspect_source  # Prefect reads its settings at import.

        return inspect_source(source, options)
