"""The record of runs. One goes at a time, by a lock that dies with it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from ...config.errors import first_line
from ...schemas.locks import Lock
from ...schemas.tables import files, runs

log = logging.getLogger(__name__)
KILLED = "Killed before it finished"


class Run:
    """A run in progress, which holds the lock that keeps other runs waiting."""

    id: int
    killed: list[str]  # The Prefect flow runs of the killed runs that it takes over from.

    def __init__(self, engine: sa.Engine) -> None:
        self._engine, self._guard = engine, None

    def ensure_lock(self) -> None:
        """Take the lock, waiting for any other run. Call it again after a database restart."""
        if self._guard is not None:
            try:
                self._guard.execute(sa.select(1))
                return
            except DBAPIError:
                self.close()
        guard = self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        guard.detach()  # Closing it then ends its session, which frees the lock.
        if not guard.scalar(sa.select(sa.func.pg_try_advisory_lock(int(Lock.RUN)))):
            log.info("Waiting for another run to finish")
            guard.execute(sa.select(sa.func.pg_advisory_lock(int(Lock.RUN))))
        self._guard = guard

    def close(self) -> None:
        """Free the lock."""
        if self._guard is not None:
            self._guard.close()
            self._guard = None


@contextmanager
def recorded_run(
    engine: sa.Engine, source: str, bundle: str, flow_run_id: str | None
) -> Iterator[Run]:
    """Wait for any other run, then record this one and how it ends."""
    run, error = Run(engine), "Interrupted"
    run.ensure_lock()
    try:
        with engine.begin() as connection:
            left = runs.update().where(runs.c.finished_at.is_(None), runs.c.error.is_(None))
            killed = connection.scalars(left.values(error=KILLED).returning(runs.c.flow_run_id))
            run.killed = list(filter(None, killed))
            start = runs.insert().values(source=source, bundle=bundle, flow_run_id=flow_run_id)
            run.id = connection.execute(start.returning(runs.c.id)).scalar_one()
        try:
            yield run
            error = None
        except Exception as failure:
            error = first_line(failure)
            raise
        finally:
            _finish(engine, run.id, error)
    finally:
        run.close()


def _finish(engine: sa.Engine, run: int, error: str | None) -> None:
    with engine.begin() as connection:
        taken = sa.select(files.c.outcome, sa.func.count()).where(files.c.run == run)
        counts = dict(connection.execute(taken.group_by(files.c.outcome)).all())
        end = runs.update().values(finished_at=sa.func.now(), error=error, counts=counts)
        connection.execute(end.where(runs.c.id == run))


def is_known(engine: sa.Engine, run: int, flow_run_id: str | None) -> bool:
    """Tell whether this database has the run, as that of a Dask worker must."""
    with engine.connect() as connection:
        query = sa.select(runs.c.id).filter_by(id=run, flow_run_id=flow_run_id)
        return connection.scalar(query) is not None


def record_refusal(engine: sa.Engine, source: str, error: str) -> None:
    """Record a run that failed, unless it got far enough to have a record of its own."""
    with engine.begin() as connection:
        last = connection.execute(sa.select(runs).order_by(runs.c.id.desc()).limit(1)).first()
        if not (last and not last.reported and last.error and last.error in error):
            row = {"source": source, "bundle": "", "error": error, "counts": {}}
            connection.execute(runs.insert().values(finished_at=sa.func.now(), **row))
