"""Tells a file that was moved from one that was copied, when it came from outside the source."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

import sqlalchemy as sa

from ...config.errors import SoffitError
from ...infra.storage import Source
from ..store import files


def follow_moves(
    engine: sa.Engine, source: str, run: int, open_at: Callable[[str], Source]
) -> None:
    """Look for the originals of a run's duplicates. Where one is gone, the duplicate takes over.

    The listing has settled this for originals within the source.
    """
    opened, gone = cache(open_at), []
    for key, uri in files.originals_outside(engine, source, run).items():
        root = "/".join(uri.split("/")[:3]) if "://" in uri else "/"
        with suppress(SoffitError, OSError):  # One that is out of reach may still be there.
            if opened(root).version(uri) is None:
                gone.append(key)
    files.mark_gone(engine, gone)
