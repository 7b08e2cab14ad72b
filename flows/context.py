"""What this process works with. It is kept out of the flow's parameters, which Prefect stores."""

import atexit
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from ..config.grading import Rules
from ..config.progress import Progress
from ..config.settings import Settings, load_settings
from ..infra.database import open_database
from ..infra.scratch import scratch_folder
from ..models.bundles.bundle import Bundle
from ..models.bundles.registry import ModelRegistry
from ..tasks.assess.rules import load_rules


@dataclass(frozen=True)
class RunContext:
    """The settings of a process's runs, and what was opened by them."""

    settings: Settings
    engine: sa.Engine
    bundle: Bundle
    rules: Rules
    scratch: Path
    progress: Progress


_open: list[RunContext] = []
_opening = threading.Lock()
_for_life = ExitStack()
atexit.register(_for_life.close)


def current_context() -> RunContext:
    """Return the open context. A Dask worker opens one by its own settings: no secret travels."""
    with _opening:
        return _open[-1] if _open else _for_life.enter_context(open_context(load_settings()))


@contextmanager
def open_context(settings: Settings, progress: Progress | None = None) -> Iterator[RunContext]:
    """Open the bundle, the rules, the database and scratch space, as the current context."""
    progress = progress or Progress()
    bundle, rules = ModelRegistry(settings.home).to_scan_with(settings.bundle), load_rules(settings)
    progress.stage("Opening the database")
    with open_database(settings) as engine, scratch_folder(settings.home) as scratch:
        _open.append(RunContext(settings, engine, bundle, rules, scratch, progress))
        try:
            yield _open[-1]
        finally:
            _open.pop()
