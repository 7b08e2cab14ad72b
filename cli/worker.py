"""`soffit worker`."""

from contextlib import suppress

from ..config.errors import BadInputError
from ..config.text import plural
from .options import Address
from .site import Site
from .terminal import say


def worker(*, address: Address | None = None, site: Site) -> None:
    """Join the Dask cluster, with one worker per GPU.

    Args:
        address: This machine's IP address, if it has several.
    """
    from ..flows.context import open_context
    from ..infra.dask_cluster import join_cluster
    from ..tasks.scan.worker_pool import plan_workers

    settings = site.settings()
    if not settings.dask or settings.dask.isdigit():
        raise BadInputError("Set 'dask' to the scheduler's address, as tcp://host:8786")
    with open_context(settings) as context, suppress(KeyboardInterrupt):
        workers = plan_workers(settings)
        say(f"Joining {settings.dask} with {plural(len(workers), 'worker')}")
        join_cluster(settings.dask, address, workers, context.scratch)
