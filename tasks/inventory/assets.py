"""Turns an inventory's rows into assets. A row with a bad position is kept, and flagged."""

import math
import re
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries

from ...config.elements import FOOT_M
from .columns import Columns, plain
from .materials import material_in
from .number_parsing import read_number
from .table import Table, in_degrees

_GUAM_AND_MARIANAS = ("66", "69")  # The only NBI state codes east of Greenwich.
_MAX_SIZE = 200_000  # In metres or feet.
NO_POSITION, NOT_DEGREES = "No position", "The position is not a longitude and a latitude"
_NOT_KNOWN = re.compile(r"(?i)unknown|missing|none|null|nan|tb[acd]|#?n/?a|not .*")
_WORD = re.compile(r"\w")
_TOTAL = re.compile(r"(?i)(grand |sub-?)?(total|sum)s?:?")
_PACKED = re.compile(r"0*([1-9]\d{1,2})([0-5]\d)([0-5]\d{3})(?:[.,]0+)?")
_PART = r"(\d+(?:[.,]\d+)?)"
_ANGLE = re.compile(
    rf"([NSEW]?)\s*([-+]?){_PART}(?:[\s°º:]+{_PART}(?:[\s'\u2019\u2032:]+{_PART})?)?"
    r"[\s°º'\"\u2019\u201d\u2032\u2033]*([NSEW]?)"
)


def asset_ids(table: Table, columns: Columns) -> list[str]:
    """Return each row's asset id, which is empty for a blank cell or a rule of dashes."""
    ids = [text if _WORD.search(text) else "" for text in table.texts(columns.id)]
    if not columns.is_nbi:
        return ids
    states = table.texts(columns.state)
    return [own and f"{state.zfill(2)}-{own}" for state, own in zip(states, ids, strict=True)]


def rows_to_leave_out(table: Table, columns: Columns) -> dict[str, str]:
    """Return the reason, by place, for each row that is a heading, a total or without an id."""
    texts = map(table.texts, (columns.id, columns.name, columns.lon, columns.lat))
    rows = zip(table.cells.index.tolist(), table.shapes.to_numpy(), *texts, strict=True)
    reasons, before_first_asset = {}, True
    for place, shape, own_id, name, lon, lat in rows:
        if _TOTAL.fullmatch(own_id):  # A total's position may be a sum, so it needs a name too.
            is_heading_or_total = shape is None and not (name and (lon or lat))
        else:
            is_heading_or_total = before_first_asset and _is_heading(lon) and _is_heading(lat)
        if is_heading_or_total:
            reasons[place] = "a heading or a total"
        elif not _WORD.search(own_id):
            reasons[place] = "no id"
        else:
            before_first_asset = False
    return reasons


def _is_heading(position: str) -> bool:
    """Tell whether a cell holds a unit, or its column's name in another language."""
    has_word = re.search(r"[^\W\d]{2}|°", position) is not None
    return has_word and _degrees(position) is None and not _NOT_KNOWN.fullmatch(position)


def assets_from(table: Table, columns: Columns, crs: str | None) -> GeoDataFrame:
    """Return an asset for each row, in columns named as in the database.

    `crs` is that of the positions in the cells.
    """

    def parsed(name: str | None, parse: Callable[[str], object], dtype: str) -> pd.Series:
        if name is None:
            return pd.Series(None, table.cells.index, dtype)
        return pd.Series(table.cells[name].map(parse)).astype(dtype)

    def size_m(metres: str | None, feet: str | None) -> pd.Series:
        from_feet = parsed(feet, partial(_size, unit="ft"), "float64") * FOOT_M
        return parsed(metres, partial(_size, unit="m"), "float64").fillna(from_feet)

    def material(name: str | None) -> pd.Series:
        return parsed(name, partial(material_in, plain(name or "")), "string")

    assets = pd.DataFrame({"asset_id": asset_ids(table, columns)}, table.cells.index).assign(
        name=parsed(columns.name, lambda text: text or None, "string"),
        state=None,
        structure_number=None,
        length_m=size_m(columns.length_m, columns.length_ft),
        width_m=size_m(columns.width_m, columns.width_ft),
        traffic=parsed(columns.traffic, _count, "float64"),  # Vehicles a day.
        detour_km=parsed(columns.detour_km, _amount, "float64"),
        material=material(columns.material),  # Of the main members.
        deck_material=material(columns.deck_material),
        surface_material=material(columns.surface_material),
    )
    if columns.is_nbi:
        assets[["state", "structure_number"]] = assets["asset_id"].str.split("-", n=1, expand=True)
        # A spreadsheet keeps the NBI's single quotes as part of the text.
        assets["name"] = assets["name"].str.replace(r"^'(.+)'$", r"\1", regex=True)
    shapes = _shapes(table, columns, assets["state"].tolist(), crs)
    assets["flag"] = pd.array(_position_flags(shapes, table, columns), "string")
    shapes[assets["flag"].notna()] = None
    needs_repair = shapely.get_type_id(shapes) != shapely.GeometryType.POINT
    needs_repair |= shapely.has_z(shapes)
    flat = shapely.force_2d(shapes[needs_repair])
    shapes[needs_repair] = shapely.make_valid(flat, method="structure")
    return GeoDataFrame(assets.assign(geom=shapes), geometry="geom", crs=4326)


def merge_repeats(assets: GeoDataFrame, cells: pd.DataFrame) -> GeoDataFrame:
    """Keep the first row of each id, or its first with a position, and flag it if others differ."""
    codes = {name: column.cat.codes.to_numpy() for name, column in cells.items()}
    shapes, flags = assets.geometry.to_numpy(), assets["flag"].tolist()
    kept: dict[str, int] = {}
    for row, asset_id in enumerate(assets["asset_id"].tolist()):
        first = kept.setdefault(asset_id, row)
        if first == row:
            continue
        differing = [str(name) for name, column in codes.items() if column[first] != column[row]]
        if differing or shapes[first] != shapes[row]:
            if shapes[row] and not shapes[first]:
                kept[asset_id] = row
            place, what = assets.index[row], ", ".join(differing[:5]) or "shape"
            flags[kept[asset_id]] = f"Its id is repeated on {place}, with another {what}"
    return assets.assign(flag=pd.array(flags, "string")).iloc[list(kept.values())]


def _shapes(
    table: Table, columns: Columns, states: list[str | None], crs: str | None
) -> np.ndarray:
    """Return each row's own shape, else that of its WKT, else its point."""
    shapes = table.shapes.to_numpy(copy=True)
    from_cells = shapely.is_missing(shapes)
    if columns.wkt:
        texts = np.array([text or None for text in table.texts(columns.wkt)], object)
        shapes[from_cells] = shapely.from_wkt(texts[from_cells], on_invalid="ignore")
    if columns.lon and columns.lat:
        lons, lats = table.texts(columns.lon), table.texts(columns.lat)
        packed = plain(columns.lon) == "long017"
        missing = np.flatnonzero(shapely.is_missing(shapes))
        points = [_point(lons[n], lats[n], packed, states[n]) for n in missing.tolist()]
        points = np.array(points).reshape(-1, 2)
        readable = ~np.isnan(points[:, 0])
        shapes[missing[readable]] = shapely.points(points[readable])
    from_cells &= shapely.bounds(shapes).any(axis=1)  # (0, 0) means no position in any CRS.
    if crs and from_cells.any():
        shapes[from_cells] = in_degrees(GeoSeries(shapes[from_cells]), crs).to_numpy()
    return shapes


def _point(lon_text: str, lat_text: str, packed: bool, state: str | None) -> tuple[float, float]:
    """Return the longitude and the latitude, or NaN if either cannot be read."""
    if lon_text.upper().endswith(("N", "S")) and lat_text.upper().endswith(("E", "W")):
        lon_text, lat_text = lat_text, lon_text  # The cells themselves say which is which.
    read = _packed if packed else _degrees
    if (lon := read(lon_text)) is None or (lat := read(lat_text)) is None:
        return math.nan, math.nan
    return -lon if packed and state not in _GUAM_AND_MARIANAS else lon, lat


def _position_flags(shapes: np.ndarray, table: Table, columns: Columns) -> list[str | None]:
    """Say what is wrong with each shape that is not on Earth."""
    west, south, east, north = bounds = shapely.bounds(shapes).T
    on_earth = (west >= -180) & (east <= 180) & (south > -90) & (north < 90) & bounds.any(axis=0)
    positions = [table.texts(name) for name in (columns.wkt, columns.lon, columns.lat)]
    flags: list[str | None] = [None] * len(shapes)
    for n in np.flatnonzero(~on_earth).tolist():
        if shapes[n] is None or shapes[n].is_empty:
            written = " ".join(texts[n] for texts in positions if texts[n])
            flags[n] = f"Cannot read the position '{written[:60]}'" if written else NO_POSITION
        else:
            flags[n] = NOT_DEGREES if bounds[:, n].any() else NO_POSITION
    return flags


def _amount(text: str) -> float | None:
    number = read_number(text)
    return None if number is None or number < 0 else number


def _count(text: str) -> float | None:
    """Read a count. It has no decimals, so a mark before three digits is between thousands."""
    return _amount(re.sub(r"[,.\s'](?=\d{3}(\D|$))", "", text))


def _size(text: str, unit: str) -> float | None:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):  # Thousands or decimals: leave it unknown.
        return None
    size = read_number(text.removesuffix(unit))
    return size if size and 0 < size < _MAX_SIZE else None


def _degrees(text: str) -> float | None:
    """Read decimal degrees, or degrees, minutes and seconds, with a sign or a hemisphere."""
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
    """Read the NBI's DDDMMSSss. Fewer than eight digits means that some were lost."""
    parts = _PACKED.fullmatch(text)
    return int(parts[1]) + int(parts[2]) / 60 + int(parts[3]) / 360_000 if parts else None
