"""Calls the webhook when a run ends, however it ends."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from ..config.errors import SoffitError, describe
from ..config.settings import Settings

log = logging.getLogger(__name__)


@contextmanager
def notifying(settings: Settings, source: str) -> Iterator[None]:
    """Tell the webhook, if one is set, when the block ends, and of any error that ended it."""
    failure = None
    try:
        yield
    except Exception as error:
        failure = {"id": None, "source": source, "error": describe(error)}
        raise
    finally:
        if settings.webhook_url:
            from ..tasks.publish.webhook import notify

            try:
                notify(settings, failure)
            except SoffitError as error:
                log.warning("%s. The next run sends it again", error)
