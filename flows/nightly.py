"""The nightly flow, and its deployment."""

import logging

from prefect import flow, get_run_logger
from prefect.deployments.runner import RunnerDeployment
from prefect.logging.handlers import APILogHandler
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from ..config.errors import TransientError, describe
from ..config.fields import source_uri
from ..config.settings import Settings, load_settings
from ..infra.supervisor import time_zone
from ..schemas.values import RunOptions
from .context import open_context
from .inspection import inspect_source
from .notifications import notifying
from .retries import wait_for_database

_MORE_RETRIES = 3  # Nobody is waiting, and the next chance is a day away.


@flow(name="soffit-nightly", persist_result=False)
def nightly(sources: list[str]) -> None:
    """Take what is new in each source. All else comes from the settings of the machine."""
    settings, problems = load_settings(), []
    settings = settings.model_copy(update={"retries": settings.retries + _MORE_RETRIES})
    logging.getLogger("soffit").addHandler(APILogHandler())
    for source in map(source_uri, sources):
        try:
            with notifying(settings, source):
                wait_for_database(settings)
                with open_context(settings):
                    summary = inspect_source(source, RunOptions())
        except Exception as error:  # noqa: BLE001 - One source never stops the others.
            problems.append(f"{source}: {describe(error)}")
        else:
            get_run_logger().info("\n".join(summary.lines()))
    if problems:
        raise TransientError("; ".join(problems))


def deployment(settings: Settings, pool: str | None = None) -> RunnerDeployment:
    """Return the nightly flow's deployment, with its schedule if there are sources."""
    return RunnerDeployment.from_flow(
        nightly,
        f"nightly-{pool}" if pool else "nightly",
        schedules=[Cron(settings.cron, timezone=time_zone(settings))] if settings.sources else [],
        parameters={"sources": list(settings.sources)},
        work_pool_name=pool,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
