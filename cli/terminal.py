"""Text and progress on the terminal. Results go to standard output, progress to standard error."""

import logging
import re
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import rich.progress
from rich.console import Console
from rich.table import Table

from ..config.progress import Progress

_LOG_EVERY_S = 30
_LISTED = 10


def _console(stderr: bool = False) -> Console:
    # No markup: names of files and assets are users' text.
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 400
    return console


def _printable(text: object) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "?", str(text))


def say(line: str = "") -> None:
    print(_printable(line), flush=True)


def counts(by_name: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in by_name.items() if count) or "none"


def say_some(lines: Sequence[str], more: str) -> None:
    for line in lines[:_LISTED]:
        say(f"  {line}")
    if len(lines) > _LISTED:
        say(f"  and {len(lines) - _LISTED:,} more: {more}")


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    drawn = Table(box=None, pad_edge=False)
    for heading in headings:
        drawn.add_column(heading, overflow="fold")
    for row in rows:
        drawn.add_row(*("-" if cell is None else _printable(cell) for cell in row))
    with (console := _console()).capture() as text:
        console.print(drawn, soft_wrap=False)
    print("\n".join(line.rstrip() for line in text.get().splitlines()), flush=True)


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
        self._console.print(_printable(record.getMessage()))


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
