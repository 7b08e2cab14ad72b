"""`soffit export`."""

from argparse import Namespace

from ..config.settings import Settings
from ..infra.database import open_database
from ..tasks import export as layers
from .terminal import plural, say, show_progress


def export(arguments: Namespace, settings: Settings) -> int:
    layers.check_destination(arguments.file)
    with show_progress() as progress, open_database(settings) as engine:
        count = layers.export(engine, arguments.layer, arguments.file, progress)
    say(f"Wrote {plural(count, 'row')} of {arguments.layer} to {arguments.file}")
    return 0
