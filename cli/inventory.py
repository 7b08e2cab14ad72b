"""`soffit inventory`."""

from dataclasses import asdict
from pathlib import Path

from cyclopts import App

from ..config.text import plural
from .options import NO_HINTS, InventoryOptions, LayerOptions, Name
from .site import Site, transaction
from .terminal import say, say_all, say_list, show_progress

app = App(name="inventory", help="Load assets, and the outlines of their elements.")


@app.command(name="import")
def import_assets(file: str, /, *, options: InventoryOptions = NO_HINTS, site: Site) -> None:
    """Load or update assets.

    Args:
        file: A table, a map layer, or a postgresql:// URL.
    """
    from ..tasks.services.inventory_import import import_inventory

    if file.lower().endswith(".xml"):
        return import_elements(file, options=options, site=site)
    with show_progress() as progress:
        lines = import_inventory(site.settings(), file, asdict(options), progress)
    say_all(lines)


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
    from ..tasks.assess.rules import load_rules
    from ..tasks.assess.stage import update_records
    from ..tasks.inventory.elements import load_elements, read_element_xml, read_outlines
    from ..tasks.inventory.table import Hints
    from ..tasks.publish.run_summary import unassessed_lines
    from ..tasks.services.inventory_import import SEE_FLAGS

    settings = site.settings()
    if file.lower().endswith(".xml"):
        elements = read_element_xml(Path(file))
    else:
        elements = read_outlines(file, Hints(**asdict(options)), element_column)
    with transaction(settings) as (connection, progress):
        progress.stage("Loading elements")
        created = load_elements(connection, elements)
        _, failed = update_records(connection, load_rules(settings), progress)
    assets = {element.asset_id for element in elements}
    say(f"Elements: {len(elements):,}, of {plural(len(assets), 'asset')}")
    heading = f"Created {plural(len(created), 'asset')} that the inventory lacks:"
    say_list(heading, created, SEE_FLAGS)
    say_all(unassessed_lines(failed))
