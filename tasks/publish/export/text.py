"""Turns Arrow columns into text, a batch at a time, for GeoJSON and Excel."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute

pc: Any = pyarrow.compute  # A type checker cannot see the functions that it generates.


def each(column: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    """Convert a column to text, calling `spell` once for each distinct value. Nulls stay."""
    coded = column.dictionary_encode()
    return pa.array(map(spell, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


def numbers(column: pa.Array) -> pa.Array:
    """Convert finite numbers to text. A whole float keeps its point, which tells its type."""
    texts = column.cast(pa.string())
    if not pa.types.is_floating(column.type):
        return texts
    whole = pc.equal(column, pc.floor(column))
    if pc.any(whole).as_py():
        pointless = pc.and_not(whole, pc.match_substring(texts, "e"))
        texts = joined(texts, pc.if_else(pointless, ".0", ""))
    return pc.if_else(pc.is_finite(column), texts, None)


def is_number(column: pa.Array) -> bool:
    """Tell whether a column holds integers or floats."""
    return pa.types.is_floating(column.type) or pa.types.is_integer(column.type)


def joined(*parts: pa.Array | str) -> pa.Array:
    """Join the parts row by row, giving null where any part is null."""
    return pc.binary_join_element_wise(*parts, "")


def lines(*parts: pa.Array | str, null: str) -> pa.Buffer:
    """Join the parts of every row into one text, with `null` for a missing value."""
    rows = pc.binary_join_element_wise(*parts, "", null_handling="replace", null_replacement=null)
    return pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "")[0].as_buffer()
