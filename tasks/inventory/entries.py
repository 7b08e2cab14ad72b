"""The rows that are assets, each cut down to what is kept of it as soon as it is read.

An asset's cells are kept as one string, which takes a tenth of the memory that a dict would.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple
from operator import itemgetter

from .assets import Entry, asset_id_of, is_heading_or_total
from .columns import Columns
from .table import Cells, Table, indexed

BETWEEN_CELLS = "\0"  # No reader lets one into a cell.


def packing_order(names: Sequence[str]) -> list[str]:
    """That of the keys in a jsonb, which spares PostgreSQL sorting them for every asset."""
    return sorted(names, key=lambda name: (len(name.encode()), name))


def unpacked(attributes: str, names: Sequence[str]) -> dict[str, str]:
    return dict(zip(packing_order(names), attributes.split(BETWEEN_CELLS), strict=True))


def entries(table: Table, columns: Columns, left_out: list[str]) -> Iterator[Entry]:
    """Adds the place of every other row, and the reason, to `left_out`."""
    used = [name for name in astuple(columns) if name]
    pick_used, pick_all = (_picker(table, names) for names in (used, packing_order(table.names)))
    index, is_first = indexed(used), True
    for row in table.rows:
        if is_heading_or_total(row, columns, is_first):
            left_out.append(f"{row.place}: a heading or a total")
        elif asset_id := asset_id_of(row, columns):
            is_first, texts = False, row.cells.texts
            row.cells = Cells(index, pick_used(texts))
            yield asset_id, BETWEEN_CELLS.join(pick_all(texts)), row
        else:
            left_out.append(f"{row.place}: no id")


def _picker(table: Table, names: Sequence[str]) -> Callable[[Sequence[str]], Sequence[str]]:
    first, *rest = map(table.names.index, names)
    return itemgetter(first, *rest) if rest else itemgetter(slice(first, first + 1))
