"""AASHTO's bridge elements, as far as Soffit tells them apart."""

from dataclasses import dataclass, field

UNKNOWN = "unknown"
FOOT_M = 0.3048


@dataclass(frozen=True)
class Kind:
    """A kind of element: its unit, and its AASHTO numbers."""

    unit: str  # "ft2", "ft" or "each".
    numbers: range = range(0)
    by_material: dict[str, int] = field(default_factory=dict)
    part_of: str | None = None  # What the model calls it.


KINDS = {
    "deck": Kind("ft2", range(12, 66), {"reinforced": 12, "prestressed": 13}),
    "girder": Kind("ft", range(102, 119), {"steel": 107, "prestressed": 109, "reinforced": 110}),
    "floor_beam": Kind("ft", range(152, 159), {"steel": 152, "reinforced": 155}),
    "bracing": Kind("ft"),
    "bearing": Kind("each", range(310, 317)),
    "substructure": Kind("ft"),
    "column": Kind("each", range(202, 207), {"reinforced": 205}, "substructure"),
    "pier_wall": Kind("ft", range(210, 214), {"reinforced": 210}, "substructure"),
    "abutment": Kind("ft", range(215, 220), {"reinforced": 215}, "substructure"),
    "pile": Kind("each", range(225, 230), {"reinforced": 227}, "substructure"),
    "pier_cap": Kind("ft", range(231, 237), {"reinforced": 234}, "substructure"),
    "railing": Kind("ft", range(330, 335), {"steel": 330, "reinforced": 331}),
}
_OTHER = Kind("ft2")


def kind_of(element: str | None) -> Kind:
    """Return an element's kind. An unknown one is measured by its area."""
    return KINDS.get(element or UNKNOWN, _OTHER)


def is_under_deck(element: str | None) -> bool:
    """Tell whether the deck hides an element from above."""
    return element in KINDS and element not in ("deck", "railing")


def element_numbered(number: int) -> str | None:
    """Return the name of the element with an AASHTO number."""
    return next((name for name, kind in KINDS.items() if number in kind.numbers), None)
