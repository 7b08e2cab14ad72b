"""Starts a run from a command or from Python, with all that it needs around it."""

from collections.abc import Mapping
from dataclasses import replace

from ..config.fields import source_uri
from ..config.progress import Progress
from ..config.settings import Settings
from ..infra.prefect_server import prefect_api
from ..infra.storage import open_source
from ..schemas.values import RunOptions
from ..tasks.publish.run_summary import RunSummary
from .context import open_context
from .notifications import notifying


def run_source(
    settings: Settings,
    source: str,
    options: RunOptions,
    progress: Progress,
    inventory: tuple[str, Mapping[str, str | None]] | None = None,
) -> RunSummary:
    """Import any inventory, run the inspection flow on a source, and tell the webhook.

    `inventory` is a file and its hints. This configures Prefect for the whole process, so it can
    be called only once in each.
    """
    with notifying(settings, source_uri(source)):
        # The source and the inventory are checked before any server starts.
        progress.stage("Checking the source")
        opened, imported = open_source(source, settings), []
        opened.check()
        if inventory:
            from ..tasks.services.inventory_import import import_inventory  # It loads pandas.

            imported = import_inventory(settings, *inventory, progress)
        with open_context(settings, progress):
            progress.stage("Starting Prefect")
            with prefect_api(settings):
                from .inspection import inspect_source  # Prefect reads its settings at import.

                return replace(inspect_source(opened.uri, options), imported=imported)
