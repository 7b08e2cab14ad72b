"""Advisory locks. PostgreSQL frees them when their holder dies, so none is ever waited out."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum

import sqlalchemy as sa

_FIRST = 0x50FF_1700


class Lock(IntEnum):
    """The keys of Soffit's advisory locks."""

    MIGRATE = _FIRST
    RUN = _FIRST + 1  # One run at a time takes files.
    ASSESS = _FIRST + 2  # Held while assets or images change, and shared while one is assessed.
    CONTENT = _FIRST + 3  # With a hash: held while those bytes are scanned.
    REPORT = _FIRST + 4  # Held while the webhook is told.
    ASSET = _FIRST + 5  # With an id: held while that asset's records change.


def hold(connection: sa.Connection, lock: Lock) -> None:
    """Wait for `lock`, and keep it until the transaction ends."""
    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(int(lock))))


def hold_assets(connection: sa.Connection, ids: Iterable[int]) -> None:
    """Keep these assets to this transaction. Others can be assessed and reviewed meanwhile."""
    connection.execute(sa.select(sa.func.pg_advisory_xact_lock_shared(int(Lock.ASSESS))))
    for key in sorted(ids):
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(int(Lock.ASSET), key)))


@contextmanager
def holding(connection: sa.Connection, lock: Lock, name: str) -> Iterator[None]:
    """Wait for the `lock` of that name, and keep it through the block's transactions."""
    key = int(lock), sa.func.hashtext(name)
    with connection.begin():
        connection.execute(sa.select(sa.func.pg_advisory_lock(*key)))
    try:
        yield
    finally:
        if not connection.invalidated:
            with connection.begin():
                connection.execute(sa.select(sa.func.pg_advisory_unlock(*key)))
