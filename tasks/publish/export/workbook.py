"""Writes an Excel workbook. XlsxWriter makes all of it but the rows, which are spliced in.

For a million defects, XlsxWriter's own rows take 7 times as long, and GDAL's 3 times.
"""

import io
import re
import zipfile
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import pyarrow as pa
import pyarrow.compute
import xlsxwriter
from xlsxwriter.utility import xl_range

pc: Any = pyarrow.compute  # A type checker cannot see the functions that it generates.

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
                cells = (_cells(column, dates.xf_index).fill_null("<c/>") for column in batch)
                lines = pc.binary_join_element_wise("<row>", *cells, "</row>", "")
                rows.write("".join(lines.to_pylist()).encode())
            rows.write(tail.encode())


def _cells(column: pa.Array, date_style: int | None) -> pa.Array:
    """Return each value as a cell's XML, or as null if it is missing or not finite."""
    if pa.types.is_string(column.type):
        coded = column.dictionary_encode()
        cells = pa.array(map(_text_cell, coded.dictionary.to_pylist()), pa.string())
        return cells.take(coded.indices)
    if pa.types.is_boolean(column.type):
        tag, numbers = '<c t="b">', column.cast(pa.int8())
    elif pa.types.is_date(column.type):
        tag, numbers = f'<c s="{date_style}">', pc.add(column.cast(pa.int32()), _DAY_OF_1970)
    else:
        tag, numbers = "<c>", pc.if_else(pc.is_finite(column), column, None)
    return pc.binary_join_element_wise(f"{tag}<v>", numbers.cast(pa.string()), "</v></c>", "")


def _text_cell(value: str) -> str:
    """Return a cell that Excel never takes for a formula, a link or a number."""
    value = value if len(value) <= _CELL_CHARACTERS else "(too long for a cell)"
    if not value.isprintable() or "_x" in value:
        value = _UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
    keep = ' xml:space="preserve"' if value != value.strip() else ""
    return f'<c t="inlineStr"><is><t{keep}>{escape(value)}</t></is></c>'
