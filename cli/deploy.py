"""`soffit deploy`."""

from ..config.errors import BadInputError
from .site import Site
from .terminal import say


def deploy(pool: str, /, *, site: Site) -> None:
    """Schedule the nightly run on your own Prefect server.

    Args:
        pool: The work pool that is to run it.
    """
    from ..infra.prefect_server import prefect_api
    from ..infra.supervisor import describe_schedule

    settings = site.settings()
    for name in ("prefect_api_url", "sources"):
        if not getattr(settings, name):
            raise BadInputError(f"To deploy, give the setting '{name}'")
    with prefect_api(settings):  # Prefect reads its settings when it is imported.
        from prefect import get_client
        from prefect.exceptions import ObjectNotFound

        from ..flows.nightly import deployment

        try:
            with get_client(sync_client=True) as client:
                client.read_work_pool(pool)
        except ObjectNotFound:
            raise BadInputError(f"Prefect has no work pool '{pool}'") from None
        nightly = deployment(settings, pool)
        nightly.apply()  # pyright: ignore
    say(f"Deployed {nightly.full_name}, to run at {describe_schedule(settings)}")
    say("The pool's workers need Soffit, and its settings in their own environment or home")
