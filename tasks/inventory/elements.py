"""The elements of assets: outlines from a map layer, or quantities from the NBI's element XML."""

import math
from pathlib import Path
from xml.etree import ElementTree

import shapely

from ...config.elements import element_numbered
from ...config.errors import BadInputError, first_line
from ..geometry.polygons import as_multipolygon
from ..store.elements import Element
from ..store.elements import load_elements as load_elements
from .assets import asset_ids
from .columns import plain, recognise
from .materials import material_named, plain_word
from .readers import naming, read_table
from .table import Hints, check_size

_ELEMENT_COLUMNS = ("element", "elementname", "elementtype", "elementnumber", "en", "type")
_MAX_NUMBER_DIGITS = 6


def read_element_xml(path: Path) -> list[Element]:
    """Read the quantities in the NBI's element XML."""
    found: list[Element] = []
    with naming(path):
        check_size(path)
        try:
            for _, node in ElementTree.iterparse(path):
                if _tag(node) == "FHWAED":
                    fields = {_tag(child): (child.text or "").strip() for child in node}
                    found.append(_from_record(fields, len(found) + 1))
                    node.clear()
        except ElementTree.ParseError as error:
            raise BadInputError(f"It is damaged: {first_line(error)}") from error
        if not found:
            raise BadInputError("It is not the NBI's element XML: it has no FHWAED records")
    return found


def _tag(node: ElementTree.Element) -> str:
    return node.tag.rpartition("}")[2].upper()


def _from_record(fields: dict[str, str], count: int) -> Element:
    try:
        number = int(fields["EN"])
        parent = int(fields["EPN"]) if fields.get("EPN") else None
        amounts = [float(fields.get(tag) or 0) for tag in ("TOTALQTY", "CS1", "CS2", "CS3", "CS4")]
        in_range = math.isfinite(sum(amounts)) and 0 < number < 10**_MAX_NUMBER_DIGITS
        if not (fields["STRUCNUM"] and in_range):
            raise ValueError("no STRUCNUM, or a number out of range")
        asset_id = f"{fields['STATE'].zfill(2)[:2]}-{fields['STRUCNUM']}"
    except (KeyError, ValueError) as error:
        raise BadInputError(f"Record {count} lacks a field or has a bad one: {error}") from error
    return Element(asset_id, element_numbered(number), None, number, parent, *amounts, geom=None)


def read_outlines(source: str | Path, hints: Hints, element_column: str | None) -> list[Element]:
    """Read the outlines of elements from a layer of polygons."""
    with naming(source):
        table = read_table(source, hints)
        ids = asset_ids(table, recognise(table, hints))
        by_plain = {plain(name): name for name in table.names}
        wanted = [plain(element_column)] if element_column else _ELEMENT_COLUMNS
        if not (column := next((by_plain[name] for name in wanted if name in by_plain), None)):
            raise BadInputError(f"Give --element-column with one of {', '.join(table.names)}")
        names, materials = table.texts(column), table.texts(by_plain.get("material"))
        found = []
        for n, (place, shape) in enumerate(table.shapes.items()):
            outline = as_multipolygon(shapely.make_valid(shape)) if shape else None
            if not (ids[n] and (name := names[n]) and outline):
                raise BadInputError(f"{place} needs an asset's id, an element and a polygon")
            number = int(name) if name.isdecimal() and len(name) <= _MAX_NUMBER_DIGITS else None
            element = str(plain_word(name)) if number is None else element_numbered(number)
            material = material_named(materials[n]) if materials[n] else None
            found.append(Element(ids[n], element, material, number, geom=outline))
        if not found:
            raise BadInputError("It holds no outlines")
    return found
