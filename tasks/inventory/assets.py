"""Turns an inventory's rows into assets. A row with a bad position is kept, and flagged."""

import math
import re
from dataclasses import dataclass

import shapely
from shapely import Point
from shapely.geometry.base import BaseGeometry

from .columns import Columns, plain
from .table import Row

_GUAM_AND_MARIANAS = ("66", "69")  # The only NBI state codes east of Greenwich.
_MAX_SIZE_M = 200_000


@dataclass(frozen=True)
class Asset:
    asset_id: str
    name: str | None
    state: str | None
    structure_number: str | None
    length_m: float | None
    width_m: float | None
    geom: BaseGeometry | None
    flag: str | None
    attributes: dict[str, str]


def asset_from(row: Row, columns: Columns) -> Asset | None:
    """None for a row with no id."""

    def cell(name: str | None) -> str:
        return row.cells[name] if name else ""

    asset_id, state, number = cell(columns.id), None, None
    if not asset_id:
        return None
    if columns.is_nbi:
        state, number = cell(columns.state).zfill(2), asset_id
        asset_id = f"{state}-{number}"
    geom, flag = row.shape, None
    if geom is None and cell(columns.wkt):
        geom = shapely.from_wkt(cell(columns.wkt), on_invalid="ignore")
    if geom is None and columns.lon and columns.lat:
        packed = plain(columns.lon) == "long017"
        lon, lat = (
            _packed(cell(n)) if packed else _degrees(cell(n)) for n in (columns.lon, columns.lat)
        )
        if lon is not None and lat is not None:
            geom = Point(-lon if packed and state not in _GUAM_AND_MARIANAS else lon, lat)
    if geom is None or geom.is_empty:
        written = " ".join(filter(None, map(cell, (columns.wkt, columns.lon, columns.lat))))
        geom, flag = (
            None,
            f"Cannot read the position '{written[:60]}'" if written else "No position",
        )
    elif not _is_on_earth(geom):
        geom, flag = None, "The position is not a longitude and a latitude"
    else:
        geom = _cleaned(geom)
    length_m, width_m = _size_m(cell(columns.length_m)), _size_m(cell(columns.width_m))
    name = cell(columns.name) or None
    return Asset(asset_id, name, state, number, length_m, width_m, geom, flag, row.cells)


def _cleaned(geom: BaseGeometry) -> BaseGeometry:
    if isinstance(geom, Point) and not geom.has_z:
        return geom
    return shapely.make_valid(shapely.force_2d(geom), method="structure")


def _is_on_earth(geom: BaseGeometry) -> bool:
    west, south, east, north = geom.bounds
    return (
        -180 <= west <= east <= 180
        and -90 < south <= north < 90
        and any((west, south, east, north))
    )


def _number(text: str) -> float | None:
    """With a decimal point or a decimal comma."""
    try:
        number = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _size_m(text: str) -> float | None:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):  # Thousands or decimals: leave it unknown.
        return None
    size = _number(text.removesuffix("m").replace(" ", ""))
    return size if size and 0 < size < _MAX_SIZE_M else None


def _degrees(text: str) -> float | None:
    written = re.fullmatch(r"(.*?)\s*°?\s*([NSEW]?)", text.upper(), re.DOTALL)
    degrees = _number(written[1]) if written else None
    return -abs(degrees) if written and degrees and written[2] in ("S", "W") else degrees


def _packed(text: str) -> float | None:
    """The NBI's DDDMMSSss. Fewer than eight digits means that some were lost."""
    parts = re.fullmatch(r"0*([1-9]\d{1,2})([0-5]\d)([0-5]\d{3})", text)
    return int(parts[1]) + int(parts[2]) / 60 + int(parts[3]) / 360_000 if parts else None
