"""Imports an inventory, and brings the records up to date with it."""

from collections.abc import Mapping
from dataclasses import asdict

from ...config.progress import Progress
from ...config.settings import Settings
from ...config.text import counts_text, first_lines, plural
from ...infra.database import open_database
from ..assess.rules import load_rules
from ..assess.stage import update_records
from ..inventory.assets import NO_POSITION
from ..inventory.load import load_inventory, read_inventory
from ..inventory.table import Hints
from ..publish.run_summary import unassessed_lines

SEE_FLAGS = "see the flag column of `soffit export assets assets.csv`"


def import_inventory(
    settings: Settings, source: str, hints: Mapping[str, str | None], progress: Progress
) -> list[str]:
    """Load or update assets in one transaction, and return the lines that say how it went."""
    progress.stage("Reading the inventory")
    inventory = read_inventory(source, Hints(**hints))
    progress.stage("Loading assets")
    with open_database(settings) as engine, engine.begin() as connection:
        loaded = load_inventory(connection, inventory)
        _, failed = update_records(connection, load_rules(settings), progress)

    lines = [f"Assets: {counts_text(asdict(loaded))}, with ids from '{inventory.id_column}'"]
    assets, left_out = inventory.assets, inventory.left_out
    if all(asset.flag == NO_POSITION for asset in assets):
        lines += ["None has a position. If columns hold it, give --lon-column and --lat-column"]
    elif flagged := [f"{asset.asset_id}: {asset.flag}" for asset in assets if asset.flag]:
        lines += [f"{plural(len(flagged), 'asset')} kept with a flag:"]
        lines += first_lines(flagged, SEE_FLAGS)
    if left_out:
        lines += [f"{plural(len(left_out), 'row')} left out:"]
        lines += first_lines(left_out, "see the file")
    return [*lines, *unassessed_lines(failed)]
