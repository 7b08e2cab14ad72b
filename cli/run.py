"""`soffit run`."""

from argparse import Namespace

from ..config.settings import Settings
from ..flows.site import open_site
from ..schemas.values import Stated
from ..tasks import status
from ..tasks.inventory.load import read_inventory
from ..tasks.ledger import Listing
from ..tasks.sources import open_source
from ..tasks.wording import plural
from .inventory import hints_from, store_inventory, summarise_inventory
from .status import say_failures, say_placing, say_unassigned
from .summary import say_surveys, say_where
from .terminal import counts, say, show_progress


def run(arguments: Namespace, settings: Settings) -> int:
    stated = Stated(arguments.asset, arguments.date, arguments.gsd_mm, arguments.distance_m)
    with show_progress() as progress:
        # What can be wrong is found out before any server starts.
        progress.stage("Checking the source")
        source = open_source(arguments.source, settings)
        source.check()
        inventory = arguments.inventory and read_inventory(
            arguments.inventory, hints_from(arguments)
        )
        with open_site(settings, progress) as site:
            from ..flows.inspection import inspect_source

            loaded = inventory and store_inventory(site.engine, settings, inventory, progress)
            result = inspect_source(source.uri, stated, arguments.update, arguments.rescan)
            with site.engine.connect() as connection:
                outcomes = status.outcomes(connection, result.run)
                failures = status.failures(connection, result.run)
                unassigned = status.unassigned(connection, result.run)
                placing = status.placing(connection, result.run)
                surveys = status.surveys_of_run(connection, result.run)

    if inventory:
        summarise_inventory(inventory, loaded)
    for asset_id in result.created_assets:
        say(f"Created the asset '{asset_id}', which the inventory lacks")
    say(f"Files in {source.uri}: {counts(outcomes | {'unchanged': result.listing.unchanged})}")
    say_failures(failures)
    _say_earlier(result.listing)
    say_placing(*placing)
    say_unassigned(unassigned)
    say_surveys(surveys)
    say_where(settings)
    return 1 if failures else 0


def _say_earlier(listing: Listing) -> None:
    if count := listing.failed_before:
        say(f"{plural(count, 'unchanged file')} failed earlier: see `soffit status`")
    if count := listing.restated:
        say(f"{plural(count, 'earlier image')} took on these options, with no rescan")
    if count := listing.stated_otherwise:
        say(f"{plural(count, 'earlier image')} kept other options: --update applies these")
