"""Advisory locks. PostgreSQL frees them when their holder dies, so none is ever waited out."""

from enum import IntEnum

import sqlalchemy as sa

_FIRST = 0x50FF_1700


class Lock(IntEnum):
    MIGRATE = _FIRST
    RUN = _FIRST + 1  # One run at a time takes files.
    ASSESS = _FIRST + 2  # Held while assets, or what is worked out from them, change.


def hold(connection: sa.Connection, lock: Lock) -> None:
    """Wait for `lock`, and keep it until the transaction ends."""
    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(int(lock))))
