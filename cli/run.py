"""`soffit run`."""

import datetime
import shlex
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from ..config.fields import source_uri, survey_date
from .inventory import store_inventory, summarise_inventory
from .options import (
    NO_HINTS,
    AssetId,
    BundleFlag,
    DeviceFlag,
    DistanceM,
    GsdMm,
    InventoryOptions,
    parsed_by,
)
from .site import Site
from .terminal import say, say_all, show_progress, width

if TYPE_CHECKING:
    from ..config.settings import Settings
    from ..flows.context import RunContext
    from ..schemas.values import RunOptions
    from ..tasks.publish.run_summary import RunSummary


def run(
    source: str,
    /,
    *,
    asset: AssetId | None = None,
    date: Annotated[datetime.date | None, parsed_by(survey_date, "DATE")] = None,
    update: bool = False,
    rescan: bool = False,
    retry: bool = False,
    bundle: BundleFlag = None,
    device: DeviceFlag = None,
    gsd_mm: GsdMm = None,
    distance_m: DistanceM = None,
    inventory: Annotated[str | None, Parameter(group="Inventory", metavar="FILE")] = None,
    inventory_options: InventoryOptions = NO_HINTS,
    site: Site,
) -> int:
    """Take new imagery into PostGIS.

    Args:
        source: s3://bucket/prefix or a folder.
        asset: The id of the asset that the images show.
        date: The survey's date, as 2026-05-31.
        update: Apply the options to earlier images too.
        rescan: Also scan what another bundle scanned.
        retry: Also scan unchanged files that failed.
        inventory: Import these assets first.
    """
    from ..flows.context import open_context
    from ..flows.notifications import notifying
    from ..infra.database import open_database
    from ..infra.storage import open_source
    from ..schemas.values import Overrides, RunOptions

    settings = site.settings(bundle=bundle, device=device)
    options = RunOptions(Overrides(asset, date, gsd_mm, distance_m), update, rescan, retry)
    imported = None
    # The source and the inventory are checked before any server starts.
    with show_progress("Checking the source") as progress, notifying(settings, source_uri(source)):
        opened = open_source(source, settings)
        opened.check()
        if inventory:
            from ..tasks.inventory.load import read_inventory

            assets = read_inventory(inventory, inventory_options.hints())
            with open_database(settings) as engine:
                imported = assets, store_inventory(engine, settings, assets, progress)
        with open_context(settings, progress) as context:
            summary = run_flow(context, opened.uri, options)

    if imported:
        summarise_inventory(*imported)
    say_all(summary.lines(width()))
    say_where(settings)
    return 1 if summary.failures else 0


def run_flow(context: "RunContext", source: str, options: "RunOptions") -> "RunSummary":
    """Start or reach Prefect, and run the inspection flow on one source."""
    from ..infra.prefect_server import prefect_api

    context.progress.stage("Starting Prefect")
    with prefect_api(context.settings):
        from ..flows.inspection import inspect_source  # Prefect reads its settings at import.

        return inspect_source(source, options)


def say_where(settings: "Settings") -> None:
    """Print where a run's results are, and the commands that show them."""
    from ..config.settings import load_settings
    from ..infra.database import printable_url

    elsewhere = settings.home != load_settings().home
    command = f"soffit --home {shlex.quote(str(settings.home))}" if elsewhere else "soffit"
    say()
    say(f"Results: schema 'soffit' in {printable_url(settings)}")
    say(f"To see them on a map: {command} serve")
    say(f"To open them in a GIS: {command} export defects defects.gpkg")
    if settings.database_url is None:
        say(f"The database runs until: {command} db stop")
