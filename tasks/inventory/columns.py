"""Recognises an inventory's columns by their usual names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...config.errors import BadInputError

# For each role, tiers of names without case, spaces or punctuation. An earlier tier wins.
_NAMES = {
    "id": (
        ("assetid", "structurenumber008"),
        (
            *("bridgeid", "structureid", "structurenumber", "bridgenumber", "assetnumber"),
            *("structureno", "bridgeno", "assetno", "brkey"),
        ),
        ("id",),
        ("asset", "ref", "code"),
    ),
    "name": (("name", "assetname", "bridgename", "structurename"), ("facilitycarried007",)),
    "lon": (("longitude", "lon", "long", "lng", "londeg", "longdd", "long017"), ("x",)),
    "lat": (("latitude", "lat", "latdeg", "latdd", "lat016"), ("y",)),
    "wkt": (("wkt", "geometry", "geom"),),
    "state": (("statecode001",),),
    "length_m": (("lengthm", "structurelenmt049"),),
    "width_m": (("widthm", "deckwidthmt052"),),
}
_ROLE_OF = {name: role for role, tiers in _NAMES.items() for tier in tiers for name in tier}


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def header_score(cells: Sequence[str], id_column: str | None) -> int:
    """How much a row looks like the header: the roles that it names."""
    names = {plain(cell) for cell in cells}
    named = 2 if id_column and plain(id_column) in names else 0
    return named + len({_ROLE_OF[name] for name in names if name in _ROLE_OF})


@dataclass(frozen=True)
class Columns:
    id: str
    name: str | None
    lon: str | None
    lat: str | None
    wkt: str | None
    state: str | None
    length_m: str | None
    width_m: str | None

    @property
    def is_nbi(self) -> bool:
        return self.state is not None and plain(self.id) == "structurenumber008"


def _matches(names: Sequence[str], role: str) -> list[str]:
    by_tier = ([name for name in names if plain(name) in tier] for tier in _NAMES[role])
    return next(filter(None, by_tier), [])


def recognise(names: Sequence[str], id_column: str | None) -> Columns:
    if id_column is None:
        ids = _matches(names, "id")
    else:
        ids = (
            [id_column]
            if id_column in names
            else [n for n in names if plain(n) == plain(id_column)]
        )
    if len(ids) != 1:
        problem = (
            f"No column is named '{id_column}'" if id_column else "No column looks like the id"
        )
        problem = "Several columns could be the id" if ids else problem
        choices = ", ".join(ids or names)[:400]
        raise BadInputError(f"{problem}: give --id-column with one of {choices}")
    found = {role: _matches(names, role) for role in _NAMES if role != "id"}
    for role in ("lon", "lat"):
        if len(found[role]) > 1:
            raise BadInputError(f"Both {' and '.join(found[role])} give the position: rename one")
    return Columns(ids[0], **{role: next(iter(each), None) for role, each in found.items()})
