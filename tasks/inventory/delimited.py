"""CSV and its kin, the NBI's among them."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ...config.errors import BadInputError
from .columns import header_score, plain
from .table import ROWS_BEFORE_HEADER, Hints, Table, under_header

_DELIMITERS = ",;\t|"


def read_delimited(path: Path, hints: Hints) -> Table:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadInputError("It is not UTF-8 text: save it as 'CSV UTF-8'") from error
    if "\0" in text or not text.strip(f'{_DELIMITERS} \n"'):
        raise BadInputError("It holds no table: save it as 'CSV UTF-8'")
    csv.field_size_limit(2**30)  # An outline as WKT can be long.

    # The header is the row, under any delimiter, that names the most that we know.
    top = list(islice(io.StringIO(text.lstrip()), ROWS_BEFORE_HEADER))
    _, _, delimiter, line, header = max(
        (header_score(cells, hints), len(set(cells)), delimiter, -reader.line_num, cells)
        for delimiter in _DELIMITERS
        for reader in [csv.reader(top, delimiter=delimiter, skipinitialspace=True)]
        for cells in reader
    )
    skipped = text[: len(text) - len(text.lstrip())].count("\n") - line
    body = islice(io.StringIO(text), skipped, None)
    is_nbi = "structurenumber008" in map(plain, header)
    if text.count('"') % 2 and not is_nbi:
        _refuse_open_quote(text, delimiter)

    def lines() -> Iterator[tuple[str, list[str]]]:
        source = map(_requote_nbi, body) if is_nbi else body
        reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            yield f"line {skipped + reader.line_num}", [cell.strip() for cell in cells]

    return under_header(header, lines(), f"put quotes around any value that holds '{delimiter}'")


def _refuse_open_quote(text: str, delimiter: str) -> None:
    """A quote that never closes would swallow the rows after it."""
    reader, line = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True), 1
    try:
        for _ in reader:
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadInputError(f"line {line} opens a quote that it does not close") from error


def _requote_nbi(line: str) -> str:
    """The NBI puts single quotes around text, and does not escape those inside it."""
    return re.sub(r"(?<=,)'(.*?)'(?=,)", lambda text: '"' + text[1].replace('"', '""') + '"', line)
