"""Reads delimited text, the NBI's among it.

The standard library parses it, since it knows each row's line. pandas takes 1.7 times as long, and
pyarrow refuses a row that is short of cells.
"""

import csv
import re
from collections.abc import Iterator
from itertools import dropwhile, islice
from pathlib import Path

from ....config.errors import BadInputError
from ..columns import header_score, plain
from ..table import ROWS_BEFORE_HEADER, Hints, Table, check_rows, table_under_header

_DELIMITERS = ",;\t|"
_NO_TABLE = "It holds no table: save it as 'CSV UTF-8'"


def read_delimited(path: Path, hints: Hints) -> Table:
    """Read the table under the row that, with any delimiter, names the most known columns."""
    check_rows(sum(1 for _ in _lines(path)) - 1)
    if not any(re.search(rf'[^{_DELIMITERS}\s"]', line) for line in _lines(path)):
        raise BadInputError(_NO_TABLE)
    csv.field_size_limit(2**30)  # An outline as WKT can be long.

    filled = dropwhile(lambda line: line[1].isspace(), enumerate(_lines(path)))
    (blank, first), *rest = islice(filled, ROWS_BEFORE_HEADER)
    top = [first.lstrip(), *(line for _, line in rest)]
    _, _, delimiter, minus_line, header = max(
        (header_score(cells, hints), len(set(cells)), delimiter, -reader.line_num, cells)
        for delimiter in _DELIMITERS
        for reader in [csv.reader(top, delimiter=delimiter, skipinitialspace=True)]
        for cells in reader
    )
    skipped = blank - minus_line
    is_nbi = "structurenumber008" in map(plain, header)
    if not is_nbi and sum(line.count('"') for line in _lines(path)) % 2:
        _refuse_open_quote(path, delimiter)

    body = islice(_lines(path), skipped, None)
    source = _requoted(body, delimiter) if is_nbi else body
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    rows = ((f"line {skipped + reader.line_num}", list(map(str.strip, cells))) for cells in reader)
    return table_under_header(header, rows, f"put quotes around any value that holds '{delimiter}'")


def _lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig") as stream:
            for line in stream:
                if "\0" in line:
                    raise BadInputError(_NO_TABLE)
                yield line
    except UnicodeDecodeError as error:
        raise BadInputError("It is not UTF-8 text: save it as 'CSV UTF-8'") from error


def _refuse_open_quote(path: Path, delimiter: str) -> None:
    """Refuse a quote that never closes, since it would swallow the rows after it."""
    reader, line = csv.reader(_lines(path), delimiter=delimiter, strict=True), 1
    try:
        for _ in reader:
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadInputError(f"line {line} opens a quote that it does not close") from error


def _requoted(lines: Iterator[str], delimiter: str) -> Iterator[str]:
    """Turn the NBI's single quotes, which it does not escape inside a text, into double ones."""
    # The pattern is found much sooner if it starts with the quote.
    split = re.compile(rf"'(?<=[{delimiter}]')(.*?)'(?=[{delimiter}])").split
    for line in lines:
        parts = split(line)
        if '"' in line:
            parts[1::2] = [text.replace('"', '""') for text in parts[1::2]]
        yield '"'.join(parts)
