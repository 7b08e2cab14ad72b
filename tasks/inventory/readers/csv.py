"""CSV and its kin, the NBI's among them."""

import csv
import re
from collections.abc import Iterator
from itertools import dropwhile, islice
from pathlib import Path

from ....config.errors import BadInputError
from ..columns import header_score, plain
from ..table import ROWS_BEFORE_HEADER, Hints, Table, check_rows, under_header

_DELIMITERS = ",;\t|"


def read_delimited(path: Path, hints: Hints) -> Table:
    quotes = _check_text(path)
    csv.field_size_limit(2**30)  # An outline as WKT can be long.

    # The header is the row, under any delimiter, that names the most that we know.
    filled = dropwhile(lambda line: line[1].isspace(), enumerate(_lines(path)))
    (blank, first), *rest = islice(filled, ROWS_BEFORE_HEADER)
    top = [first.lstrip(), *(line for _, line in rest)]
    _, _, delimiter, line, header = max(
        (header_score(cells, hints), len(set(cells)), delimiter, -reader.line_num, cells)
        for delimiter in _DELIMITERS
        for reader in [csv.reader(top, delimiter=delimiter, skipinitialspace=True)]
        for cells in reader
    )
    skipped = blank - line
    is_nbi = "structurenumber008" in map(plain, header)
    if quotes % 2 and not is_nbi:
        _refuse_open_quote(path, delimiter)

    def lines() -> Iterator[tuple[str, list[str]]]:
        body = islice(_lines(path), skipped, None)
        source = _requoted(body, delimiter) if is_nbi else body
        reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            yield f"line {skipped + reader.line_num}", list(map(str.strip, cells))

    return under_header(header, lines(), f"put quotes around any value that holds '{delimiter}'")


def _lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig") as stream:
        yield from stream


def _check_text(path: Path) -> int:
    """A quick look at all of it, before any row is parsed. Returns how many quotes it has."""
    rows = quotes = 0
    has_cells = has_nul = False
    try:
        with path.open(encoding="utf-8-sig") as stream:
            while text := stream.read(2**20):
                rows, quotes = rows + text.count("\n"), quotes + text.count('"')
                check_rows(rows - 1)
                has_nul |= "\0" in text
                has_cells = has_cells or bool(re.search(rf'[^{_DELIMITERS}\s"]', text))
    except UnicodeDecodeError as error:
        raise BadInputError("It is not UTF-8 text: save it as 'CSV UTF-8'") from error
    if has_nul or not has_cells:
        raise BadInputError("It holds no table: save it as 'CSV UTF-8'")
    return quotes


def _refuse_open_quote(path: Path, delimiter: str) -> None:
    """A quote that never closes would swallow the rows after it."""
    reader, line = csv.reader(_lines(path), delimiter=delimiter, strict=True), 1
    try:
        for _ in reader:
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadInputError(f"line {line} opens a quote that it does not close") from error


def _requoted(lines: Iterator[str], delimiter: str) -> Iterator[str]:
    """The NBI puts single quotes around text, and does not escape those inside it."""
    # The pattern is found much sooner if it starts with the quote.
    split = re.compile(rf"'(?<=[{delimiter}]')(.*?)'(?=[{delimiter}])").split
    for line in lines:
        parts = split(line)
        if '"' in line:
            parts[1::2] = [text.replace('"', '""') for text in parts[1::2]]
        yield '"'.join(parts)
