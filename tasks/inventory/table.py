"""An inventory as rows of text and, where it has them, shapes, whatever it was saved as."""

import datetime
import math
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from pyproj.exceptions import ProjError
from shapely.geometry.base import BaseGeometry

from ...config.errors import BadInputError
from ..geometry.crs import ProjectedCrs

ROWS_BEFORE_HEADER = 30
# The largest real inventory, the whole NBI, has 620,000 rows in 0.3 GB.
MAX_ROWS, MAX_BYTES = 2_000_000, 2 * 10**9


@dataclass(frozen=True)
class Hints:
    """What the user said of a file."""

    id_column: str | None = None
    lon_column: str | None = None
    lat_column: str | None = None
    crs: str | None = None
    layer: str | None = None  # Or sheet, or table.


@dataclass(slots=True)
class Cells:
    """A row's texts by name. A dict for each row would take longer than reading it."""

    index: dict[str, int]  # The table's rows share it.
    texts: Sequence[str]

    def __getitem__(self, name: str) -> str:
        return self.texts[self.index[name]]


@dataclass(slots=True)
class Row:
    place: str  # Where to find it in the file.
    cells: Cells
    shape: BaseGeometry | None = None  # In degrees.


@dataclass(frozen=True)
class Table:
    names: list[str]
    rows: Iterable[Row]


def check_size(path: Path) -> None:
    """Workbooks are zip files too, and count as they unpack."""
    size = path.stat().st_size
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > MAX_BYTES:
        raise BadInputError(
            f"It holds {size / 1e9:,.1f} GB, over the limit of {MAX_BYTES / 1e9:g} GB: split it"
        )


def check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise BadInputError(f"It has more rows than the limit of {MAX_ROWS:,}: split it")


def indexed(names: Sequence[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(names)}


def distinct(names: Sequence[str]) -> list[str]:
    named = [" ".join(name.split()) or f"column {number}" for number, name in enumerate(names, 1)]
    return [f"{name} ({n + 1})" if name in named[:n] else name for n, name in enumerate(named)]


def as_text(value: object) -> str:
    if isinstance(value, int):
        return str(value)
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
    index = indexed(names)

    def rows() -> Iterator[Row]:
        for place, cells in lines:
            if any(cells[len(names) :]):
                raise BadInputError(
                    f"{place} has {len(cells)} cells under {len(names)} headings: {advice}"
                )
            if any(cells) and cells != repeated:
                if len(cells) != len(names):
                    cells = (cells + [""] * len(names))[: len(names)]
                yield Row(place, Cells(index, cells))

    return Table(names, rows())


def in_degrees(geometries: np.ndarray, crs: str) -> np.ndarray:
    try:
        return shapely.transform(geometries, ProjectedCrs(crs).degrees)
    except ProjError as error:
        raise BadInputError(f"'{crs[:40]}' is not a CRS that is tied to the Earth") from error
