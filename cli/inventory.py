"""`soffit inventory`."""

from argparse import Namespace
from dataclasses import asdict, fields
from pathlib import Path

import sqlalchemy as sa

from ..config.grading import Rules
from ..config.progress import Progress
from ..config.settings import Settings
from ..config.text import counts_text, first_lines, plural
from ..infra.database import open_database
from ..tasks.assess.stage import update_records
from ..tasks.inventory.assets import NO_POSITION
from ..tasks.inventory.elements import Element, load_elements, read_element_xml, read_outlines
from ..tasks.inventory.load import Inventory, Loaded, load_inventory, read_inventory
from ..tasks.inventory.table import Hints
from .terminal import say, say_all, show_progress


def hints_from(arguments: Namespace) -> Hints:
    return Hints(**{field.name: getattr(arguments, field.name, None) for field in fields(Hints)})


def import_file(arguments: Namespace, settings: Settings) -> int:
    if arguments.file.lower().endswith(".xml"):
        return _store_elements(read_element_xml(Path(arguments.file)), settings)
    with show_progress() as progress:
        progress.stage("Reading the inventory")
        inventory = read_inventory(arguments.file, hints_from(arguments))
        progress.stage("Loading assets")
        with open_database(settings) as engine:
            loaded = store_inventory(engine, settings, inventory, progress)
    summarise_inventory(inventory, loaded)
    return 0


def import_elements(arguments: Namespace, settings: Settings) -> int:
    if arguments.file.lower().endswith(".xml"):
        return import_file(arguments, settings)
    outlines = read_outlines(arguments.file, hints_from(arguments), arguments.element_column)
    return _store_elements(outlines, settings)


def _store_elements(found: list[Element], settings: Settings) -> int:
    with (
        show_progress() as progress,
        open_database(settings) as engine,
        engine.begin() as connection,
    ):
        progress.stage("Loading elements")
        created = load_elements(connection, found)
        update_records(connection, Rules.of(settings), progress)
    say(f"Elements: {len(found):,}, of {plural(len({each.asset_id for each in found}), 'asset')}")
    if created:
        say(f"Created {plural(len(created), 'asset')} that the inventory lacks:")
        say_all(first_lines(created, "see the flag column of `soffit export assets assets.csv`"))
    return 0


def store_inventory(
    engine: sa.Engine, settings: Settings, inventory: Inventory, progress: Progress
) -> Loaded:
    with engine.begin() as connection:
        loaded = load_inventory(connection, inventory)
        update_records(connection, Rules.of(settings), progress)
    return loaded


def summarise_inventory(inventory: Inventory, loaded: Loaded) -> None:
    say(f"Assets: {counts_text(asdict(loaded))}, with ids from '{inventory.id_column}'")
    if all(asset.flag == NO_POSITION for asset in inventory.assets):
        say("None has a position. If columns hold it, give --lon-column and --lat-column")
    elif flagged := [f"{asset.asset_id}: {asset.flag}" for asset in inventory.assets if asset.flag]:
        say(f"{plural(len(flagged), 'asset')} kept with a flag:")
        say_all(first_lines(flagged, "see the flag column of `soffit export assets assets.csv`"))
    if inventory.left_out:
        say(f"{plural(len(inventory.left_out), 'row')} left out:")
        say_all(first_lines(inventory.left_out, "see the file"))
