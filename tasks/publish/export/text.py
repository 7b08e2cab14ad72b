"""Columns of values as lines of text, a batch at a time, for the formats that are text."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute

pc: Any = pyarrow.compute  # A type checker cannot see the functions that it generates.


def each(column: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    """Calls `spell` once for each distinct value. Nulls stay."""
    coded = column.dictionary_encode()
    return pa.array(map(spell, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


def numbers(column: pa.Array) -> pa.Array:
    """Null unless finite. A whole float keeps its point, by which a reader knows the type."""
    texts = column.cast(pa.string())
    if not pa.types.is_floating(column.type):
        return texts
    whole = pc.equal(column, pc.floor(column))
    if pc.any(whole).as_py():
        pointless = pc.and_not(whole, pc.match_substring(texts, "e"))
        texts = joined(texts, pc.if_else(pointless, ".0", ""))
    return pc.if_else(pc.is_finite(column), texts, None)


def is_number(column: pa.Array) -> bool:
    return pa.types.is_floating(column.type) or pa.types.is_integer(column.type)


def joined(*parts: pa.Array | str) -> pa.Array:
    """Row by row. Null where a part is."""
    return pc.binary_join_element_wise(*parts, "")


def lines(*parts: pa.Array | str, null: str) -> pa.Buffer:
    """The parts of each row, and then of the next, with `null` for what is missing."""
    rows = pc.binary_join_element_wise(*parts, "", null_handling="replace", null_replacement=null)
    return pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "")[0].as_buffer()
