"""Recognises an inventory's columns by their usual names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from ...config.errors import BadInputError
from .table import Hints, Table

# For each role, tiers of names without case, spaces or punctuation. An earlier tier wins.
_NAMES = {
    "id": (
        ("assetid", "structurenumber008"),
        (
            *("bridgeid", "structureid", "structurenumber", "bridgenumber", "assetnumber"),
            *("structureno", "bridgeno", "assetno", "brkey", "strucnum", "structnum"),
        ),
        ("id",),
        ("asset", "ref", "code", "bin", "sfn", "structure", "bridge"),
    ),
    "name": (("name", "assetname", "bridgename", "structurename"), ("facilitycarried007",)),
    "lon": (
        ("longitude", "lon", "long", "lng", "londeg", "longdd", "long017"),
        ("x", "easting", "pointx", "xcoord"),
    ),
    "lat": (
        ("latitude", "lat", "latdeg", "latdd", "lat016"),
        ("y", "northing", "pointy", "ycoord"),
    ),
    "wkt": (("wkt", "geometry", "geom"),),
    "state": (("statecode001",),),
    "length_m": (("lengthm", "structurelengthm", "structurelenmt049"),),
    "width_m": (("widthm", "deckwidthm", "deckwidthmt052"),),
    "length_ft": (("lengthft", "structurelengthft"),),
    "width_ft": (("widthft", "deckwidthft"),),
    "traffic": (("adt029", "adt", "aadt", "traffic"),),
    "detour_km": (("detourkilos019", "detourkm"),),
    "material": (("structurekind043a", "material", "mainmaterial"),),
    "deck_material": (("deckstructuretype107", "deckmaterial"),),
    "surface_material": (("surfacetype108a", "surfacematerial", "wearingsurface"),),
}
_ROLE_OF = {name: role for role, tiers in _NAMES.items() for tier in tiers for name in tier}


@lru_cache(4096)
def plain(name: str) -> str:
    """Strip a name of case, spaces, punctuation and a coordinate's note, such as `(WGS84)`."""
    name = re.sub(r"[\W_]", "", name.casefold())
    return re.sub(
        r"^(longitude|latitude|lon|long|lat)(deg(rees)?|dd|decimal|wgs84|[ne])+$", r"\1", name
    )


def header_score(cells: Sequence[str], hints: Hints) -> int:
    """Score how much a row looks like the header, by the roles that it names."""
    names = {plain(cell) for cell in cells}
    given = (hints.id_column, hints.lon_column, hints.lat_column)
    named = 2 * sum(plain(name) in names for name in given if name)
    return named + len({_ROLE_OF[name] for name in names if name in _ROLE_OF})


@dataclass(frozen=True)
class Columns:
    """The name of the column that plays each role."""

    id: str
    name: str | None
    lon: str | None
    lat: str | None
    wkt: str | None
    state: str | None
    length_m: str | None
    width_m: str | None
    length_ft: str | None
    width_ft: str | None
    traffic: str | None
    detour_km: str | None
    material: str | None
    deck_material: str | None
    surface_material: str | None

    @property
    def is_nbi(self) -> bool:
        """Tell whether ids are the NBI's, which are unique only within a state."""
        return self.state is not None and plain(self.id) == "structurenumber008"


def _candidates(names: Sequence[str], role: str, given: str | None) -> list[str]:
    if given is None:
        by_tier = ([name for name in names if plain(name) in tier] for tier in _NAMES[role])
        return next(filter(None, by_tier), [])
    matches = [given] if given in names else [name for name in names if plain(name) == plain(given)]
    if not matches:
        choices = ", ".join(names)[:400]
        raise BadInputError(
            f"No column is named '{given}': give --{role}-column with one of {choices}"
        )
    return matches


def _fit_for_id(names: list[str], table: Table) -> list[str]:
    """Narrow down id columns. Of `ref` and `REF`, one is often a copy or mostly empty."""
    if len(names) < 2 or table.cells.empty:
        return names
    name_of: dict[tuple[str, ...], str] = {}
    for name in names:
        name_of.setdefault(tuple(table.texts(name)), name)
    complete = [name for ids, name in name_of.items() if all(ids) and len(set(ids)) == len(ids)]
    return complete if len(complete) == 1 else list(name_of.values())


def recognise(table: Table, hints: Hints) -> Columns:
    """Find the column for each role, and refuse an id or a position that is ambiguous."""
    names = table.names
    ids = _fit_for_id(_candidates(names, "id", hints.id_column), table)
    if len(ids) != 1:
        problem = "Several columns could be the id" if ids else "No column looks like the id"
        raise BadInputError(
            f"{problem}: give --id-column with one of {', '.join(ids or names)[:400]}"
        )
    given = {"lon": hints.lon_column, "lat": hints.lat_column}
    found = {role: _candidates(names, role, given.get(role)) for role in _NAMES if role != "id"}
    for role in given:
        if len(found[role]) > 1:
            raise BadInputError(
                f"Both {' and '.join(found[role])} could be the position: give --{role}-column"
            )
    return Columns(ids[0], **{role: next(iter(each), None) for role, each in found.items()})
