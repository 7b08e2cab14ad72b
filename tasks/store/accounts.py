"""Who may sign in, and who has."""

import datetime
import hashlib
import hmac
import re
import secrets
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from ...config.errors import BadInputError
from ...schemas.tables import sessions, users

SESSION = datetime.timedelta(days=7)
_MIN_PASSWORD = 10


@dataclass(frozen=True)
class User:
    """Someone who may sign in, as a viewer or a reviewer."""

    name: str
    role: str


def _hashed(password: str, salt: bytes) -> bytes:
    return salt + hashlib.scrypt(password.encode(), salt=salt, n=2**15, r=8, p=3, maxmem=2**26)


def set_user(connection: sa.Connection, name: str, role: str, password: str) -> None:
    """Add a user, or set a new password and role, which signs the user out everywhere."""
    if not re.fullmatch(r"[^:\x00-\x1f]{1,80}", name):
        raise BadInputError("A name is up to 80 characters, with no colon")
    if len(password) < _MIN_PASSWORD:
        raise BadInputError(f"A password needs {_MIN_PASSWORD} characters or more")
    remove_user(connection, name)
    hashed = _hashed(password, secrets.token_bytes(16))
    connection.execute(insert(users).values(name=name, role=role, password=hashed))


def remove_user(connection: sa.Connection, name: str) -> bool:
    """Remove a user, and return whether there was one."""
    return bool(connection.execute(users.delete().where(users.c.name == name)).rowcount)


def all_users(connection: sa.Connection) -> list[User]:
    """List the users by name."""
    return [
        User(*row)
        for row in connection.execute(sa.select(*users.c["name", "role"]).order_by("name"))
    ]


def sign_in(connection: sa.Connection, name: str, password: str) -> str | None:
    """Return a new session's token, or None. An unknown name takes as long as a wrong password."""
    row = connection.execute(sa.select(users).filter_by(name=name.replace("\0", ""))).first()
    stored = row.password if row else bytes(16)
    if not hmac.compare_digest(_hashed(password, stored[:16]), stored) or row is None:
        return None
    connection.execute(sessions.delete().where(sessions.c.ends_at < sa.func.now()))
    token, ends_at = secrets.token_urlsafe(), sa.func.now() + SESSION
    connection.execute(
        sessions.insert().values(account=row.id, token=_digest(token), ends_at=ends_at)
    )
    return token


def signed_in(connection: sa.Connection, token: str) -> User | None:
    """Return the user of a session that has not ended."""
    live = (sessions.c.token == _digest(token)) & (sessions.c.ends_at > sa.func.now())
    row = connection.execute(sa.select(*users.c["name", "role"]).join(sessions).where(live)).first()
    return User(*row) if row else None


def sign_out(connection: sa.Connection, token: str) -> None:
    """End a session."""
    connection.execute(sessions.delete().where(sessions.c.token == _digest(token)))


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
