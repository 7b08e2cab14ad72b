"""Which faults are waited out, and for how long."""

from typing import Any, ParamSpec, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import State

from ..config.errors import PassingFaultError
from ..infra.database import is_lost
from ..tasks.sources import RefusedError
from .site import current_site

P = ParamSpec("P")
R = TypeVar("R")


def _is_passing(_task: object, _run: object, state: State[Any]) -> bool:
    error: Any = state.data
    return is_lost(error) or (
        isinstance(error, PassingFaultError) and not isinstance(error, RefusedError)
    )


def patient(step: Task[P, R]) -> Task[P, R]:
    retries = current_site().settings.retries
    return step.with_options(
        cache_policy=NO_CACHE,  # The ledger says what is done.
        retries=retries,
        retry_delay_seconds=[3.0**attempt for attempt in range(max(retries, 1))],
        retry_condition_fn=_is_passing,
    )
