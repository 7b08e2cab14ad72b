"""`soffit worker`."""

from argparse import Namespace
from contextlib import suppress

from ..config.errors import BadInputError
from ..config.settings import Settings
from ..config.text import plural
from ..flows.context import open_context
from ..infra.dask_cluster import join_cluster
from ..tasks.scan.worker_pool import plan_workers
from .terminal import say


def worker(arguments: Namespace, settings: Settings) -> int:
    if not settings.dask or settings.dask.isdigit():
        raise BadInputError("Set 'dask' to the scheduler's address, as tcp://host:8786")
    with open_context(settings) as site, suppress(KeyboardInterrupt):
        workers = plan_workers(settings)
        say(f"Joining {settings.dask} with {plural(len(workers), 'worker')}")
        join_cluster(settings.dask, arguments.address, workers, site.scratch)
    return 0
