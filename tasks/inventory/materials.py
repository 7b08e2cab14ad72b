"""What a surface is made of, which decides how a defect in it is graded."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Literal, Protocol

from ...config.elements import KINDS
from ...config.errors import BadInputError

# "concrete" may be reinforced or prestressed.
CONCRETES = ("concrete", "reinforced", "prestressed")
MATERIALS = (*CONCRETES, "steel", "asphalt", "masonry", "timber")
_NBI_CODES = {
    "structurekind043a": {
        "12": "reinforced",
        "349": "steel",  # 9 is aluminium or iron.
        "56": "prestressed",
        "7": "timber",
        "8": "masonry",
    },
    "deckstructuretype107": {"1": "reinforced", "2": "concrete", "34567": "steel", "8": "timber"},
    # Concrete and epoxy overlays are graded as the deck is. Gravel hides it as asphalt does.
    "surfacetype108a": {"68": "asphalt", "7": "timber"},
}
_WORDS = {
    "prestressed": r"pre.?stress|post.?tension|pre.?tension|\bpsc?\b",
    "reinforced": r"reinforced|\brc\b",
    "asphalt": r"asphalt|bitum|tarmac",
    "steel": r"steel|\biron\b",
    "concrete": r"concrete",
    "timber": r"timber|wood",
    "masonry": r"masonry|stone|brick",
}


@dataclass(frozen=True)
class Material:
    """What a finding's surface is made of, and how that is known."""

    name: str
    basis: Literal["user", "element_layer", "inventory", "appearance", "rebar"]


def material_of(
    recorded: Material | None, apparent: str | None, shows_rebar: bool
) -> Material | None:
    """Choose between the material on record and what the image shows.

    Rebar outranks all but the user's word: a deck on record as asphalt has concrete under it.
    """
    if recorded and (not shows_rebar or recorded.basis == "user" or recorded.name in CONCRETES):
        return recorded
    if shows_rebar:
        return Material("concrete", "rebar")
    return Material(apparent, "appearance") if apparent else None


def is_outside_concrete(defect_class: str, material: str | None) -> bool:
    """Tell a pothole, an open mortar joint or a split in timber from a defect of concrete."""
    of_concrete = defect_class in ("crack", "spalling", "delamination")
    return of_concrete and material in ("asphalt", "masonry", "timber")


def plain_word(value: object) -> object:
    """Return text in snake case, and an element's name in the singular. Other values stay."""
    if not isinstance(value, str):
        return value
    word = re.sub(r"[\s-]+", "_", value.strip(" .").casefold())
    return word.removesuffix("s") if word.removesuffix("s") in KINDS else word


def material_named(value: object) -> str:
    """Return the material that a user named, or refuse one that is unknown."""
    name = str(plain_word(value)).removesuffix("_concrete")
    if name not in MATERIALS:
        raise BadInputError(f"The material '{value}' is not one of {', '.join(MATERIALS)}")
    return name


def material_in(column: str, text: str) -> str | None:
    """Return the material in an inventory's cell, or None for an unknown one or a mix."""
    if column in _NBI_CODES:
        code = text.removesuffix(".0")  # As a spreadsheet may save it.
        return next((m for codes, m in _NBI_CODES[column].items() if code in list(codes)), None)
    text = unicodedata.normalize("NFKC", text)
    named = {name for name, words in _WORDS.items() if re.search(words, text, re.IGNORECASE)}
    if named & {"prestressed", "reinforced", "asphalt"}:
        named.discard("concrete")
    return named.pop() if len(named) == 1 else None


class InventoryMaterials(Protocol):
    """What an inventory says that an asset's main members, deck and wearing surface are made of."""

    @property
    def material(self) -> str | None: ...
    @property
    def deck_material(self) -> str | None: ...
    @property
    def surface_material(self) -> str | None: ...


def material_by_inventory(
    asset: InventoryMaterials, element: str | None, from_above: bool | None
) -> str | None:
    """Return an element's material. `from_above` is None where the direction of view is unknown."""
    # A deck is of its girders' kind only where those are of plain reinforced concrete.
    throughout = asset.material if asset.material in ("reinforced", "concrete") else None
    if element == "deck":
        surface = None if from_above is False else asset.surface_material
        return surface or asset.deck_material or throughout
    if element in ("girder", "floor_beam", "bracing"):
        return asset.material
    return throughout
