"""Lists and tables as lines of plain text. Names of files and assets are users' text."""

import re
from collections.abc import Iterable, Mapping, Sequence

from rich.console import Console
from rich.table import Table

WIDE = 400
_LISTED = 10


def printable(text: object) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "?", str(text))


def counts_text(by_name: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in by_name.items() if count) or "none"


def first_lines(lines: Sequence[str], more: str) -> list[str]:
    rest = [f"and {len(lines) - _LISTED:,} more: {more}"] * (len(lines) > _LISTED)
    return [f"  {line}" for line in (*lines[:_LISTED], *rest)]


def table_lines(headings: Sequence[str], rows: Iterable[Sequence[object]], width: int) -> list[str]:
    drawn = Table(box=None, pad_edge=False)
    for heading in headings:
        drawn.add_column(heading, overflow="fold")
    for row in rows:
        drawn.add_row(*("-" if cell is None else printable(cell) for cell in row))
    console = Console(width=width, color_system=None, markup=False, highlight=False, emoji=False)
    with console.capture() as text:
        console.print(drawn)
    return [line.rstrip() for line in text.get().splitlines()]


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
