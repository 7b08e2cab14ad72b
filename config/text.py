"""Lists and tables as lines of plain text."""

import re
from collections.abc import Iterable, Mapping, Sequence

from rich.console import Console
from rich.table import Table

WIDE = 400  # Columns of a table that is not shown on a terminal.
_LISTED = 10  # Lines of a long list that are shown.


def printable(text: object) -> str:
    """Replace control characters and lone surrogates, which names of files may hold, with `?`."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "?", str(text))


def counts_text(by_name: Mapping[str, int]) -> str:
    """Return counts as in "3 done, 1 failed", leaving out zeros."""
    return ", ".join(f"{count:,} {name}" for name, count in by_name.items() if count) or "none"


def first_lines(lines: Sequence[str], more: str) -> list[str]:
    """Return the first lines of a list, indented. `more` says where the rest can be found."""
    if len(lines) > _LISTED:
        lines = [*lines[:_LISTED], f"and {len(lines) - _LISTED:,} more: {more}"]
    return [f"  {line}" for line in lines]


def table_lines(headings: Sequence[str], rows: Iterable[Sequence[object]], width: int) -> list[str]:
    """Lay out a table in at most `width` columns, with a dash for None."""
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
    """Return a count with its noun, as in "1 image" or "1,200 images"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def unit_symbol(name: str | None) -> str:
    """Return a unit as it is printed."""
    return {"ft2": "ft²", "m2": "m²"}.get(name or "", name or "")
