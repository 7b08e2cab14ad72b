"""`soffit users`."""

import getpass
import sys
from typing import Literal

from cyclopts import App

from ..config.errors import BadInputError
from .site import Site, transaction
from .terminal import say, table

app = App(name="users")


@app.default
def show(*, site: Site) -> None:
    """List or change who may sign in."""
    from ..tasks.store.accounts import all_users

    with transaction(site.settings()) as (connection, _):
        known = all_users(connection)
    table(("Name", "Role"), ((user.name, user.role) for user in known))


@app.command
def add(name: str, /, *, role: Literal["viewer", "reviewer"] = "viewer", site: Site) -> None:
    """Add a user, or set a new password and role.

    Args:
        role: What the user may do. Default: viewer.
    """
    from ..tasks.store.accounts import set_user

    settings = site.settings()
    # The password is never an option, which other users of the machine could read.
    password = getpass.getpass() if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
    with transaction(settings) as (connection, _):
        set_user(connection, name, role, password)
    say(f"{name} may sign in as a {role}")


@app.command
def remove(name: str, /, *, site: Site) -> None:
    """Remove a user."""
    from ..tasks.store.accounts import remove_user

    with transaction(site.settings()) as (connection, _):
        if not remove_user(connection, name):
            raise BadInputError(f"There is no user '{name}'")
    say(f"Removed {name}. Their reviews stay")
