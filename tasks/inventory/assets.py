"""Turns an inventory's rows into assets. A row with a bad position is kept, and flagged."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import repeat

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ...config.elements import FOOT_M
from .columns import Columns, plain
from .materials import material_in
from .number_parsing import read_number
from .table import Row, in_degrees

_GUAM_AND_MARIANAS = ("66", "69")  # The only NBI state codes east of Greenwich.
_MAX_SIZE_M = 200_000
NO_POSITION, NOT_DEGREES = "No position", "The position is not a longitude and a latitude"
_NOT_KNOWN = re.compile(r"(?i)unknown|missing|none|null|nan|tb[acd]|#?n/?a|not .*")
_WORD, _TOTAL = re.compile(r"\w"), re.compile(r"(?i)(grand |sub-?)?(total|sum)s?:?")
_PACKED = re.compile(r"0*([1-9]\d{1,2})([0-5]\d)([0-5]\d{3})(?:[.,]0+)?")
_CACHED = 2**16  # Sizes and counts repeat.
_PART = r"(\d+(?:[.,]\d+)?)"
_ANGLE = re.compile(
    rf"([NSEW]?)\s*([-+]?){_PART}(?:[\s°º:]+{_PART}(?:[\s'\u2019\u2032:]+{_PART})?)?"
    r"[\s°º'\"\u2019\u201d\u2032\u2033]*([NSEW]?)"
)
Entry = tuple[str, str, Row]  # An asset's id, its attributes and its row.


@dataclass(frozen=True, slots=True)
class Asset:
    asset_id: str
    name: str | None
    state: str | None
    structure_number: str | None
    length_m: float | None
    width_m: float | None
    geom: BaseGeometry | None
    flag: str | None
    attributes: str  # All its cells, as `entries` packs them.
    traffic: float | None  # Vehicles a day.
    detour_km: float | None
    material: str | None  # Of its main members.
    deck_material: str | None
    surface_material: str | None


def asset_id_of(row: Row, columns: Columns) -> str:
    if not _WORD.search(own := row.cells[columns.id]):  # Such as a rule of dashes.
        return ""
    return f"{row.cells[columns.state].zfill(2)}-{own}" if columns.state and columns.is_nbi else own


def is_heading_or_total(row: Row, columns: Columns, is_first: bool) -> bool:
    """Such as a row of units, or of the same names in another language."""
    if not ((is_total := _TOTAL.fullmatch(row.cells[columns.id])) or is_first):
        return False
    position = [row.cells[name] for name in (columns.lon, columns.lat) if name]
    if is_total:
        named = columns.name and row.cells[columns.name]  # Its position may be a sum too.
        return row.shape is None and not (named and any(position))
    words = [
        text for text in position if _degrees(text) is None and re.search(r"[^\W\d]{2}|°", text)
    ]
    return len(words) == 2 and not any(map(_NOT_KNOWN.fullmatch, words))


def assets_from(entries: Sequence[Entry], columns: Columns, crs: str | None) -> list[Asset]:
    """Many at once, since shapely is slow on one. `crs` is that of positions in the cells."""
    ids, attributes, rows = zip(*entries, strict=True)
    cells = partial(_cells, rows)

    def sizes_m(metres: str | None, feet: str | None) -> list[float | None]:
        pairs = zip(cells(metres), cells(feet), strict=True)
        return [_size_m(m, 1) or _size_m(ft, FOOT_M) for m, ft in pairs]

    keys = [each.partition("-") if columns.is_nbi else (None, None, None) for each in ids]
    states, _, numbers = zip(*keys, strict=True)
    materials = (
        map(material_in, repeat(plain(column)), cells(column)) if column else [None] * len(rows)
        for column in (columns.material, columns.deck_material, columns.surface_material)
    )
    fields = (
        ids,
        [name or None for name in cells(columns.name)],
        states,
        numbers,
        sizes_m(columns.length_m, columns.length_ft),
        sizes_m(columns.width_m, columns.width_ft),
        *_checked(_shapes(rows, columns, states, crs), rows, columns),
        attributes,
        map(_count, cells(columns.traffic)),
        map(_amount, cells(columns.detour_km)),
        *materials,
    )
    return list(map(Asset, *fields))


def _cells(rows: Sequence[Row], name: str | None) -> list[str]:
    if name is None:
        return [""] * len(rows)
    at = rows[0].cells.index[name]
    return [row.cells.texts[at] for row in rows]


def _shapes(
    rows: Sequence[Row], columns: Columns, states: Sequence[str | None], crs: str | None
) -> np.ndarray:
    """Each row's own shape, else its WKT, else its point."""
    shapes = np.fromiter((row.shape for row in rows), object, len(rows))
    written = shapely.is_missing(shapes)
    if columns.wkt:
        texts = np.array([text or None for text in _cells(rows, columns.wkt)], object)
        shapes[written] = shapely.from_wkt(texts[written], on_invalid="ignore")
    if columns.lon and columns.lat:
        lons, lats = _cells(rows, columns.lon), _cells(rows, columns.lat)
        packed, bare = plain(columns.lon) == "long017", np.flatnonzero(shapely.is_missing(shapes))
        points = [_point(lons[n], lats[n], packed, states[n]) for n in bare.tolist()]
        points = np.array(points).reshape(-1, 2)
        read = ~np.isnan(points[:, 0])
        shapes[bare[read]] = shapely.points(points[read])
    if crs and (written := written & shapely.bounds(shapes).any(axis=1)).any():
        shapes[written] = in_degrees(shapes[written], crs)
    return shapes


def _point(lon_text: str, lat_text: str, packed: bool, state: str | None) -> tuple[float, float]:
    """NaN if it cannot be read."""
    if lon_text.upper().endswith(("N", "S")) and lat_text.upper().endswith(("E", "W")):
        lon_text, lat_text = lat_text, lon_text  # The cells themselves say which is which.
    read = _packed if packed else _degrees
    if (lon := read(lon_text)) is None or (lat := read(lat_text)) is None:
        return math.nan, math.nan
    return -lon if packed and state not in _GUAM_AND_MARIANAS else lon, lat


def _checked(
    shapes: np.ndarray, rows: Sequence[Row], columns: Columns
) -> tuple[np.ndarray, list[str | None]]:
    """The shapes, flat and valid, and a flag in place of each that is not on Earth."""
    west, south, east, north = bounds = shapely.bounds(shapes).T
    on_earth = (west >= -180) & (east <= 180) & (south > -90) & (north < 90) & bounds.any(axis=0)
    flags: list[str | None] = [None] * len(rows)
    for n in np.flatnonzero(~on_earth).tolist():
        if shapes[n] is None or shapes[n].is_empty:
            cells = (
                rows[n].cells[name] for name in (columns.wkt, columns.lon, columns.lat) if name
            )
            written = " ".join(filter(None, cells))
            flags[n] = f"Cannot read the position '{written[:60]}'" if written else NO_POSITION
        else:
            flags[n] = NOT_DEGREES if bounds[:, n].any() else NO_POSITION
    shapes[~on_earth] = None
    rough = (shapely.get_type_id(shapes) != shapely.GeometryType.POINT) | shapely.has_z(shapes)
    shapes[rough] = shapely.make_valid(shapely.force_2d(shapes[rough]), method="structure")
    return shapes, flags


@lru_cache(_CACHED)
def _amount(text: str) -> float | None:
    number = read_number(text)
    return None if number is None or number < 0 else number


@lru_cache(_CACHED)
def _count(text: str) -> float | None:
    """It has no decimals, so a mark before three digits is between thousands."""
    return _amount(re.sub(r"[,.\s'](?=\d{3}(\D|$))", "", text))


@lru_cache(_CACHED)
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
    parts = _PACKED.fullmatch(text)
    return int(parts[1]) + int(parts[2]) / 60 + int(parts[3]) / 360_000 if parts else None
