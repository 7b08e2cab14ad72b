"""Excel and OpenDocument workbooks."""

from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from ....config.errors import BadInputError, first_line
from ..columns import header_score
from ..table import ROWS_BEFORE_HEADER, Hints, Table, as_text, check_rows, under_header


def read_workbook(path: Path, hints: Hints) -> Table:
    """The sheet that is named, or else the one whose header names the most that we know."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            if hints.layer and hints.layer not in book.sheet_names:
                raise BadInputError(
                    f"It has no sheet '{hints.layer}', only {', '.join(book.sheet_names)}"
                )
            names = [hints.layer] if hints.layer else book.sheet_names
            opened = {n: book.get_sheet_by_name(n, load_merged_cells=False) for n in names}
            check_rows(max((sheet.total_height for sheet in opened.values()), default=0))
            sheets = {n: sheet.to_python(skip_empty_area=False) for n, sheet in opened.items()}
    except (CalamineError, OSError) as error:
        raise BadInputError(f"Cannot read it as {path.suffix}: {first_line(error)}") from error

    headers = {}
    for name, rows in sheets.items():
        top = enumerate([as_text(cell) for cell in row] for row in rows[:ROWS_BEFORE_HEADER])
        if ranked := [(header_score(cells, hints), len(set(cells)), -n, cells) for n, cells in top]:
            headers[name] = max(ranked)
    if not headers:
        raise BadInputError("It holds no table")
    best = [
        name for name in headers if headers[name][0] == max(each[0] for each in headers.values())
    ]
    if len(best) > 1:
        raise BadInputError(
            f"Several sheets could hold the assets: give --layer with one of {', '.join(best)}"
        )
    *_, above, header = headers[best[0]]
    below = enumerate(sheets[best[0]][1 - above :], 2 - above)
    return under_header(header, ((f"row {n}", list(map(as_text, row))) for n, row in below), "")
