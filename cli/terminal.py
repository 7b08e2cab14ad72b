"""Text and progress on the terminal. Results go to standard output, progress to standard error."""

import logging
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import rich.progress
from rich.console import Console

from ..config.progress import Progress
from ..config.text import WIDE, printable, table_lines

_LOG_EVERY_S = 30


def _console(stderr: bool = False) -> Console:
    # No markup: names of files and assets are users' text.
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = WIDE
    return console


def width() -> int:
    return _console().width


def say(line: str = "") -> None:
    print(printable(line), flush=True)


def say_all(lines: Iterable[str]) -> None:
    for line in lines:
        say(line)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    say_all(table_lines(headings, rows, width()))


class _Bar(Progress):
    """A bar on a terminal; in a log, a line now and then."""

    def __init__(self, display: rich.progress.Progress) -> None:
        self._display, self._task = display, display.add_task("")
        self._lock, self._logged = threading.Lock(), time.monotonic()

    def stage(self, name: str, total: float | None = None) -> None:
        self._display.remove_task(self._task)
        self._task = self._display.add_task(name, total=total)

    def advance(self, amount: float) -> None:
        self._display.advance(self._task, amount)
        with self._lock:
            if self._display.disable and time.monotonic() - self._logged > _LOG_EVERY_S:
                self._logged, task = time.monotonic(), self._display.tasks[0]
                self._display.console.print(f"{task.description}: {task.percentage:.0f}%")


class _Notices(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(printable(record.getMessage()))


@contextmanager
def show_progress() -> Iterator[Progress]:
    console = _console(stderr=True)
    logger, notices = logging.getLogger("soffit"), _Notices(console)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logger.handlers = [notices]
    columns = (rich.progress.SpinnerColumn(), *rich.progress.Progress.get_default_columns())
    with rich.progress.Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as display:
        yield _Bar(display)
