"""`soffit users`."""

import getpass
import sys
from argparse import Namespace

from ..config.errors import BadInputError
from ..config.settings import Settings
from ..infra.database import open_database
from ..web import accounts
from .terminal import say, show_progress, table


def show(_: Namespace, settings: Settings) -> int:
    with show_progress(), open_database(settings) as engine, engine.connect() as connection:
        known = accounts.all_users(connection)
    table(("Name", "Role"), ((user.name, user.role) for user in known))
    return 0


def add(arguments: Namespace, settings: Settings) -> int:
    # Never an option, which other users of the machine could read.
    password = getpass.getpass() if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
    with show_progress(), open_database(settings) as engine, engine.begin() as connection:
        accounts.set_user(connection, arguments.name, arguments.role, password)
    say(f"{arguments.name} may sign in as a {arguments.role}")
    return 0


def remove(arguments: Namespace, settings: Settings) -> int:
    with show_progress(), open_database(settings) as engine, engine.begin() as connection:
        if not accounts.remove_user(connection, arguments.name):
            raise BadInputError(f"There is no user '{arguments.name}'")
    say(f"Removed {arguments.name}. Their reviews stay")
    return 0
