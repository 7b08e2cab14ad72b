"""An inventory as rows of text and, where it has them, shapes, whatever it was saved as."""

import datetime
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from pyproj.exceptions import ProjError
from shapely.geometry.base import BaseGeometry

from ...config.errors import BadInputError
from ..ground import Grid

ROWS_BEFORE_HEADER = 30


@dataclass(frozen=True)
class Hints:
    """What the user said of a file."""

    id_column: str | None = None
    lon_column: str | None = None
    lat_column: str | None = None
    crs: str | None = None
    layer: str | None = None  # Or sheet, or table.


@dataclass(frozen=True)
class Row:
    place: str  # Where to find it in the file.
    cells: dict[str, str]
    shape: BaseGeometry | None = None  # In degrees.


@dataclass(frozen=True)
class Table:
    names: list[str]
    rows: Iterable[Row]


def distinct(names: Sequence[str]) -> list[str]:
    named = [" ".join(name.split()) or f"column {number}" for number, name in enumerate(names, 1)]
    return [f"{name} ({n + 1})" if name in named[:n] else name for n, name in enumerate(named)]


def as_text(value: object) -> str:
    if isinstance(value, float):  # Also an integer column with gaps.
        return "" if math.isnan(value) else str(int(value)) if value.is_integer() else str(value)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return "" if value is None else str(value).replace("\0", "").strip()


def under_header(
    header: Sequence[str], lines: Iterable[tuple[str, list[str]]], advice: str
) -> Table:
    """`lines` are the places and cells of the rows below the header."""
    names, repeated = distinct(header), [name.strip() for name in header]

    def rows() -> Iterator[Row]:
        for place, cells in lines:
            if any(cells[len(names) :]):
                raise BadInputError(
                    f"{place} has {len(cells)} cells under {len(names)} headings: {advice}"
                )
            if any(cells) and cells != repeated:
                yield Row(place, dict(zip(names, cells + [""] * len(names), strict=False)))

    return Table(names, rows())


def in_degrees(geometries: np.ndarray, crs: str) -> np.ndarray:
    try:
        return shapely.transform(geometries, Grid(crs).degrees)
    except ProjError as error:
        raise BadInputError(f"'{crs[:40]}' is not a CRS that is tied to the Earth") from error
