"""Reads Excel and OpenDocument workbooks."""

import warnings
from pathlib import Path

import pandas as pd
from python_calamine import CalamineError

from ....config.errors import BadInputError, first_line
from ..columns import header_score
from ..table import ROWS_BEFORE_HEADER, Hints, Table, as_text, check_rows, table_under_header


def read_workbook(path: Path, hints: Hints) -> Table:
    """Read the sheet that is named, or else the one whose header names the most known columns."""
    try:
        with warnings.catch_warnings(action="ignore"), pd.ExcelFile(path, "calamine") as book:
            names = list(map(str, book.sheet_names))
            if hints.layer and hints.layer not in names:
                raise BadInputError(f"It has no sheet '{hints.layer}', only {', '.join(names)}")
            wanted = [hints.layer] if hints.layer else names
            frames = pd.read_excel(book, wanted, header=None, dtype=object, na_filter=False)
    except (CalamineError, OSError) as error:
        raise BadInputError(f"Cannot read it as {path.suffix}: {first_line(error)}") from error
    check_rows(max(map(len, frames.values()), default=0) - 1)
    sheets = {name: f.map(as_text).to_numpy().tolist() for name, f in frames.items() if len(f)}
    if not sheets:
        raise BadInputError("It holds no table")

    header_at = {name: _header_index(rows, hints) for name, rows in sheets.items()}
    scores = {name: header_score(sheets[name][at], hints) for name, at in header_at.items()}
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise BadInputError(
            f"Several sheets could hold the assets: give --layer with one of {', '.join(best)}"
        )
    rows, at = sheets[best[0]], header_at[best[0]]
    below = ((f"row {number}", cells) for number, cells in enumerate(rows[at + 1 :], at + 2))
    return table_under_header(rows[at], below)


def _header_index(rows: list[list[str]], hints: Hints) -> int:
    top = range(min(len(rows), ROWS_BEFORE_HEADER))
    return max(top, key=lambda at: (header_score(rows[at], hints), len(set(rows[at]))))
