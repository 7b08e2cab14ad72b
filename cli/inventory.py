"""`soffit inventory`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import App

from ..config.progress import Progress
from ..config.text import counts_text, plural
from .options import NO_HINTS, InventoryOptions, LayerOptions, Name
from .site import Site, transaction
from .terminal import say, say_list, show_progress

if TYPE_CHECKING:
    import sqlalchemy as sa

    from ..config.settings import Settings
    from ..tasks.inventory.load import Inventory, Loaded

app = App(name="inventory", help="Load assets, and the outlines of their elements.")
_SEE_FLAGS = "see the flag column of `soffit export assets assets.csv`"


@app.command(name="import")
def import_assets(file: str, /, *, options: InventoryOptions = NO_HINTS, site: Site) -> None:
    """Load or update assets.

    Args:
        file: A table, a map layer, or a postgresql:// URL.
    """
    from ..infra.database import open_database
    from ..tasks.inventory.load import read_inventory

    if file.lower().endswith(".xml"):
        return import_elements(file, options=options, site=site)
    settings = site.settings()
    with show_progress("Reading the inventory") as progress:
        inventory = read_inventory(file, options.hints())
        progress.stage("Loading assets")
        with open_database(settings) as engine:
            loaded = store_inventory(engine, settings, inventory, progress)
    summarise_inventory(inventory, loaded)


@app.command(name="elements")
def import_elements(
    file: str,
    /,
    *,
    element_column: Name | None = None,
    options: LayerOptions = NO_HINTS,
    site: Site,
) -> None:
    """Load outlines of elements.

    Args:
        file: A table, a map layer, or a postgresql:// URL.
        element_column: The column of elements.
    """
    from ..config.grading import Rules
    from ..tasks.assess.stage import update_records
    from ..tasks.inventory.elements import load_elements, read_element_xml, read_outlines

    settings = site.settings()
    if file.lower().endswith(".xml"):
        elements = read_element_xml(Path(file))
    else:
        elements = read_outlines(file, options.hints(), element_column)
    with transaction(settings) as (connection, progress):
        progress.stage("Loading elements")
        created = load_elements(connection, elements)
        update_records(connection, Rules.of(settings), progress)
    assets = {element.asset_id for element in elements}
    say(f"Elements: {len(elements):,}, of {plural(len(assets), 'asset')}")
    heading = f"Created {plural(len(created), 'asset')} that the inventory lacks:"
    say_list(heading, created, _SEE_FLAGS)


def store_inventory(
    engine: "sa.Engine", settings: "Settings", inventory: "Inventory", progress: Progress
) -> "Loaded":
    """Store the assets and update their condition records, in one transaction."""
    from ..config.grading import Rules
    from ..tasks.assess.stage import update_records
    from ..tasks.inventory.load import load_inventory

    with engine.begin() as connection:
        loaded = load_inventory(connection, inventory)
        update_records(connection, Rules.of(settings), progress)
    return loaded


def summarise_inventory(inventory: "Inventory", loaded: "Loaded") -> None:
    """Print how many assets were loaded, and which rows were flagged or left out."""
    from ..tasks.inventory.assets import NO_POSITION

    say(f"Assets: {counts_text(asdict(loaded))}, with ids from '{inventory.id_column}'")
    if all(asset.flag == NO_POSITION for asset in inventory.assets):
        say("None has a position. If columns hold it, give --lon-column and --lat-column")
    else:
        flagged = [f"{asset.asset_id}: {asset.flag}" for asset in inventory.assets if asset.flag]
        say_list(f"{plural(len(flagged), 'asset')} kept with a flag:", flagged, _SEE_FLAGS)
    left_out = inventory.left_out
    say_list(f"{plural(len(left_out), 'row')} left out:", left_out, "see the file")
