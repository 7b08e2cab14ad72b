"""Text and progress on the terminal. Results go to standard output, progress to standard error."""

import logging
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import rich.progress
from rich.console import Console

from ..config.progress import Progress
from ..config.text import WIDE, first_lines, printable, table_lines

_LOG_EVERY_S = 30


def _console(stderr: bool = False) -> Console:
    # Markup is off because names of files and assets may hold brackets.
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = WIDE
    return console


def width() -> int:
    """Return how many columns a table may take."""
    return _console().width


def say(line: str = "") -> None:
    """Print one line of results, with control characters replaced."""
    print(printable(line), flush=True)


def say_all(lines: Iterable[str]) -> None:
    """Print several lines of results."""
    for line in lines:
        say(line)


def say_list(heading: str, lines: Sequence[str], more: str) -> None:
    """Print a heading and the first lines of a list, unless it is empty. `more` finds the rest."""
    if lines:
        say_all([heading, *first_lines(lines, more)])


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table that fits the terminal."""
    say_all(table_lines(headings, rows, width()))


class _Bar(Progress):
    """Draws a bar on a terminal, and writes a line now and then to a log."""

    def __init__(self, display: rich.progress.Progress, stage: str) -> None:
        self._display = display
        self._task = display.add_task(stage, total=None)
        self._lock = threading.Lock()
        self._logged = time.monotonic()

    def stage(self, name: str, total: float | None = None) -> None:
        self._display.remove_task(self._task)
        self._task = self._display.add_task(name, total=total)

    def advance(self, amount: float) -> None:
        self._display.advance(self._task, amount)
        with self._lock:
            if self._display.disable and time.monotonic() - self._logged > _LOG_EVERY_S:
                self._logged = time.monotonic()
                task = self._display.tasks[0]
                self._display.console.print(f"{task.description}: {task.percentage:.0f}%")


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # While a bar is drawn, `sys.stderr` is Rich's stand-in, which prints above the bar.
        print(printable(record.getMessage()), file=sys.stderr)


@contextmanager
def show_notices() -> Iterator[None]:
    """Print Soffit's log messages on standard error until the block ends."""
    logger = logging.getLogger("soffit")
    level, propagate, handlers = logger.level, logger.propagate, logger.handlers
    logger.setLevel(logging.INFO)
    logger.propagate, logger.handlers = False, [_Notices()]
    try:
        yield
    finally:
        logger.setLevel(level)
        logger.propagate, logger.handlers = propagate, handlers


@contextmanager
def show_progress(stage: str = "") -> Iterator[Progress]:
    """Draw a progress bar on standard error until the block ends, starting at `stage`."""
    console = _console(stderr=True)
    columns = (rich.progress.SpinnerColumn(), *rich.progress.Progress.get_default_columns())
    with rich.progress.Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as display:
        yield _Bar(display, stage)
