"""Writes an Excel workbook. XlsxWriter makes all of it but the rows, which are spliced in.

For a million defects, XlsxWriter's own rows take 10 times as long, and GDAL's 4 times.
"""

import io
import re
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

import pyarrow as pa
import xlsxwriter
from xlsxwriter.utility import xl_range

from . import text

MAX_ROWS = 1_048_575  # Below the header.
_SHEET = "xl/worksheets/sheet1.xml"
_CELL_CHARACTERS = 32_767
_DAY_OF_1970 = 25_569
# What XML cannot hold is written as _xHHHH_, so text of that form needs its own first mark escaped.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9a-fA-F]{4}_)")


def write_workbook(path: Path, title: str, count: int, batches: pa.RecordBatchReader) -> None:
    """Write `count` rows as one sheet, under a frozen header with filters."""
    names = batches.schema.names
    with xlsxwriter.Workbook(frame := io.BytesIO(), {"in_memory": True}) as book:
        sheet, bold = book.add_worksheet(title), book.add_format({"bold": True})
        for column, name in enumerate(names):
            sheet.set_column(column, column, max(len(name) + 4, 12))
            sheet.write_string(0, column, name, bold)
        sheet.freeze_panes(1, 2)
        sheet.autofilter(0, 0, count, len(names) - 1)
        # A format is kept only if a cell uses it. This row is cut out below.
        sheet.write_blank(1, 0, None, dates := book.add_format({"num_format": "yyyy-mm-dd"}))

    with (
        zipfile.ZipFile(frame) as parts,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as out,
    ):
        for name in parts.namelist():
            if name != _SHEET:
                out.writestr(name, parts.read(name))
        head, tail = re.split(r'<row r="2".*?</row>', parts.read(_SHEET).decode())
        extent = xl_range(0, 0, count, len(names) - 1)
        # Some readers balk at zip64, so a sheet that cannot need it goes without.
        with out.open(_SHEET, "w", force_zip64=count * len(names) > 1_000_000) as rows:
            rows.write(re.sub(r'(?<=<dimension ref=")[^"]*', extent, head).encode())
            for batch in batches:
                cells = (_cells(column, dates.xf_index) for column in batch.columns)
                rows.write(text.lines("<row>", *cells, "</row>", null="<c/>"))
            rows.write(tail.encode())


def _cells(column: pa.Array, date_style: int | None) -> pa.Array:
    if text.is_number(column):
        return text.joined("<c><v>", text.numbers(column), "</v></c>")
    if pa.types.is_date(column.type):
        days = column.cast(pa.int32())
        return text.each(days, lambda day: f'<c s="{date_style}"><v>{day + _DAY_OF_1970}</v></c>')
    if pa.types.is_boolean(column.type):
        return text.each(column, lambda truth: f'<c t="b"><v>{truth:d}</v></c>')
    return text.each(column, _text_cell)


def _text_cell(value: str) -> str:
    """Return a cell that Excel never takes for a formula, a link or a number."""
    value = value if len(value) <= _CELL_CHARACTERS else "(too long for a cell)"
    if not value.isprintable() or "_x" in value:
        value = _UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
    keep = ' xml:space="preserve"' if value != value.strip() else ""
    return f'<c t="inlineStr"><is><t{keep}>{escape(value)}</t></is></c>'
