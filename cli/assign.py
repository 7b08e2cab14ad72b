"""`soffit assign`."""

from argparse import Namespace
from pathlib import Path

from ..config.errors import BadInputError
from ..config.grading import Rules
from ..config.settings import Settings
from ..config.text import plural
from ..infra.database import open_database
from ..infra.storage import Folder
from ..schemas.locks import Lock, hold
from ..tasks.assess.stage import update_records
from ..tasks.assign.stage import name_asset
from ..tasks.ingest.ledger import add_asset
from .terminal import say, show_progress


def assign(arguments: Namespace, settings: Settings) -> int:
    count, rules = 0, Rules.of(settings)
    with (
        show_progress() as progress,
        open_database(settings) as engine,
        engine.begin() as connection,
    ):
        progress.stage("Assigning images")
        hold(connection, Lock.ASSESS)
        for path in arguments.paths:
            uri = path.rstrip("/") if "://" in path else Folder(Path(path)).uri
            if not (changed := name_asset(connection, arguments.asset, uri, arguments.all)):
                which = "image" if arguments.all else "image, nor any unassigned one under it"
                raise BadInputError(f"{uri} is not a stored {which}: see `soffit status`")
            count += changed
        created = add_asset(connection, arguments.asset)
        update_records(connection, rules, progress)
    if created:
        say(f"Created the asset '{arguments.asset}', which the inventory lacks")
    say(f"Assigned {plural(count, 'image')} to '{arguments.asset}', with no rescan")
    return 0
