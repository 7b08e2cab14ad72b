"""`soffit inventory import`."""

from argparse import Namespace
from dataclasses import asdict

import sqlalchemy as sa

from ..config.profile import load_profile
from ..config.settings import Settings
from ..infra.database import open_database
from ..tasks.inventory.load import Inventory, Loaded, load_inventory, read_inventory
from ..tasks.publish import publish
from .terminal import counts, plural, say, say_some, show_progress


def import_file(arguments: Namespace, settings: Settings) -> int:
    with show_progress() as progress:
        progress.stage("Reading the inventory")
        inventory = read_inventory(arguments.file, arguments.id_column)
        progress.stage("Loading assets")
        with open_database(settings) as engine:
            loaded = store_inventory(engine, settings, inventory)
    summarise_inventory(inventory, loaded)
    return 0


def store_inventory(engine: sa.Engine, settings: Settings, inventory: Inventory) -> Loaded:
    with engine.begin() as connection:
        loaded = load_inventory(connection, inventory)
        publish(connection, load_profile(settings.profile), settings.survey_days)
    return loaded


def summarise_inventory(inventory: Inventory, loaded: Loaded) -> None:
    say(f"Assets: {counts(asdict(loaded))}, with ids from '{inventory.id_column}'")
    if flagged := [f"{asset.asset_id}: {asset.flag}" for asset in inventory.assets if asset.flag]:
        say(f"{plural(len(flagged), 'asset')} kept with a flag:")
        say_some(flagged, "see the flag column of `soffit export assets assets.csv`")
    if inventory.without_id:
        say(f"{plural(len(inventory.without_id), 'row')} with no id left out:")
        say_some(inventory.without_id, "see the file")
