"""Turns an inventory's rows into assets. A row with a bad position is kept, and flagged."""

import re
from dataclasses import dataclass

import numpy as np
import shapely
from shapely import Point
from shapely.geometry.base import BaseGeometry

from ...config.elements import FOOT_M
from ..materials import material_in
from ..numbers import read_number
from .columns import Columns, plain
from .table import Row, in_degrees

_GUAM_AND_MARIANAS = ("66", "69")  # The only NBI state codes east of Greenwich.
_MAX_SIZE_M = 200_000
NO_POSITION, NOT_DEGREES = "No position", "The position is not a longitude and a latitude"
_NOT_KNOWN = re.compile(r"(?i)unknown|missing|none|null|nan|tb[acd]|#?n/?a|not .*")
_PART = r"(\d+(?:[.,]\d+)?)"
_ANGLE = re.compile(
    rf"([NSEW]?)\s*([-+]?){_PART}(?:[\s°º:]+{_PART}(?:[\s'\u2019\u2032:]+{_PART})?)?"
    r"[\s°º'\"\u2019\u201d\u2032\u2033]*([NSEW]?)"
)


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
    traffic: float | None  # Vehicles a day.
    detour_km: float | None
    material: str | None  # Of its main members.
    deck_material: str | None
    surface_material: str | None


def asset_id_of(row: Row, columns: Columns) -> str:
    own = row.cells[columns.id] if re.search(r"\w", row.cells[columns.id]) else ""  # Not a rule.
    return (
        f"{row.cells[columns.state].zfill(2)}-{own}"
        if own and columns.state and columns.is_nbi
        else own
    )


def is_heading_or_total(row: Row, columns: Columns, is_first: bool) -> bool:
    """Such as a row of units, or of the same names in another language."""
    position = [row.cells[name] for name in (columns.lon, columns.lat) if name]
    if re.fullmatch(r"(?i)(grand |sub-?)?(total|sum)s?:?", row.cells[columns.id]):
        named = columns.name and row.cells[columns.name]  # Its position may be a sum too.
        return row.shape is None and not (named and any(position))
    words = [
        text for text in position if _degrees(text) is None and re.search(r"[^\W\d]{2}|°", text)
    ]
    return is_first and len(words) == 2 and not any(map(_NOT_KNOWN.fullmatch, words))


def asset_from(row: Row, columns: Columns, crs: str | None = None) -> Asset | None:
    """None for a row with no id. `crs` is that of positions in its cells."""

    def cell(name: str | None) -> str:
        return row.cells[name] if name else ""

    if not (asset_id := asset_id_of(row, columns)):
        return None
    state, _, number = asset_id.partition("-") if columns.is_nbi else (None, None, None)
    geom, flag = row.shape, None
    if geom is None and cell(columns.wkt):
        geom = shapely.from_wkt(cell(columns.wkt), on_invalid="ignore")
    if geom is None and columns.lon and columns.lat:
        geom = _point(cell(columns.lon), cell(columns.lat), plain(columns.lon) == "long017", state)
    if geom is not None and row.shape is None and crs and any(geom.bounds):
        geom = in_degrees(np.array([geom]), crs)[0]
    if geom is None or geom.is_empty:
        written = " ".join(filter(None, map(cell, (columns.wkt, columns.lon, columns.lat))))
        geom, flag = None, f"Cannot read the position '{written[:60]}'" if written else NO_POSITION
    elif not _is_on_earth(geom):
        geom, flag = None, NOT_DEGREES if any(geom.bounds) else NO_POSITION
    else:
        geom = _cleaned(geom)
    length_m = _size_m(cell(columns.length_m), 1) or _size_m(cell(columns.length_ft), FOOT_M)
    width_m = _size_m(cell(columns.width_m), 1) or _size_m(cell(columns.width_ft), FOOT_M)
    name = cell(columns.name) or None
    # A count has no decimals, so a mark before three digits is between thousands.
    traffic = read_number(re.sub(r"[,.\s'](?=\d{3}(\D|$))", "", cell(columns.traffic)))
    detour_km = read_number(cell(columns.detour_km))
    traffic, detour_km = (None if n is None or n < 0 else n for n in (traffic, detour_km))
    materials = (
        material_in(plain(column), cell(column)) if column else None
        for column in (columns.material, columns.deck_material, columns.surface_material)
    )
    first = (asset_id, name, state, number, length_m, width_m, geom, flag, row.cells)
    return Asset(*first, traffic, detour_km, *materials)


def _point(lon_text: str, lat_text: str, packed: bool, state: str | None) -> Point | None:
    if lon_text.upper().endswith(("N", "S")) and lat_text.upper().endswith(("E", "W")):
        lon_text, lat_text = lat_text, lon_text  # The cells themselves say which is which.
    lon, lat = map(_packed if packed else _degrees, (lon_text, lat_text))
    if lon is None or lat is None:
        return None
    return Point(-lon if packed and state not in _GUAM_AND_MARIANAS else lon, lat)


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


def _size_m(text: str, unit_m: float) -> float | None:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):  # Thousands or decimals: leave it unknown.
        return None
    size = read_number(text.removesuffix("m" if unit_m == 1 else "ft"))
    return size * unit_m if size and 0 < size < _MAX_SIZE_M else None


def _degrees(text: str) -> float | None:
    """Decimal, or as degrees, minutes and seconds; with a sign or a hemisphere."""
    if (number := read_number(text)) is not None:
        return number
    if not (written := _ANGLE.fullmatch(text.upper().replace("\N{MINUS SIGN}", "-"))):
        return None
    before, sign, *parts, after = written.groups()
    degrees, minutes, seconds = (read_number(part or "0") or 0 for part in parts)
    if minutes >= 60 or seconds >= 60:
        return None
    negative = sign == "-" or (before or after) in ("S", "W")
    return (degrees + minutes / 60 + seconds / 3600) * (-1 if negative else 1)


def _packed(text: str) -> float | None:
    """The NBI's DDDMMSSss. Fewer than eight digits means that some were lost."""
    parts = re.fullmatch(r"0*([1-9]\d{1,2})([0-5]\d)([0-5]\d{3})", text)
    return int(parts[1]) + int(parts[2]) / 60 + int(parts[3]) / 360_000 if parts else None
