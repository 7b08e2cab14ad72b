"""`soffit db url` and `soffit db stop`."""

from argparse import Namespace

from ..config.settings import Settings
from ..infra.database import open_database, printable_url
from ..infra.postgres import EmbeddedPostgres
from .terminal import say, show_progress


def url(_: Namespace, settings: Settings) -> int:
    with show_progress(), open_database(settings):
        pass
    say(printable_url(settings))
    return 0


def stop(_: Namespace, settings: Settings) -> int:
    stopped = EmbeddedPostgres(settings).stop()
    say(f"{'Stopped the' if stopped else 'Not running: the'} embedded database in {settings.home}")
    return 0
