"""`soffit deploy`."""

from argparse import Namespace

from ..config.errors import BadInputError
from ..config.settings import Settings
from ..infra.prefect_server import prefect_api
from ..infra.supervisor import when
from .terminal import say


def deploy(arguments: Namespace, settings: Settings) -> int:
    for name in ("prefect_api_url", "sources"):
        if not getattr(settings, name):
            raise BadInputError(f"To deploy, give the setting '{name}'")
    with prefect_api(settings):
        from prefect import get_client
        from prefect.exceptions import ObjectNotFound

        from ..flows.nightly import deployment

        try:
            with get_client(sync_client=True) as client:
                client.read_work_pool(arguments.pool)
        except ObjectNotFound:
            raise BadInputError(f"Prefect has no work pool '{arguments.pool}'") from None
        (nightly := deployment(settings, arguments.pool)).apply()  # pyright: ignore
    say(f"Deployed {nightly.full_name}, to run at {when(settings)}")
    say("The pool's workers need Soffit, and its settings in their own environment or home")
    return 0
