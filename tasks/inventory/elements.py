"""The elements of assets: outlines from a map layer, or quantities from the NBI's element XML."""

import math
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import shapely
import sqlalchemy as sa
from shapely import MultiPolygon
from sqlalchemy.dialects.postgresql import insert

from ...config.elements import element_numbered
from ...config.errors import BadInputError, first_line
from ...schemas.locks import Lock, hold
from ...schemas.tables import assets, elements, images, sightings
from ..geometry.polygons import as_multipolygon
from .assets import asset_id_of
from .columns import plain, recognise
from .materials import material_named, plain_word
from .readers import naming, read_table
from .table import Hints, check_size

_ELEMENT_COLUMNS = ("element", "elementname", "elementtype", "elementnumber", "en", "type")


@dataclass(frozen=True)
class Element:
    asset_id: str
    element: str | None
    material: str | None = None
    number: int | None = None
    parent_number: int | None = None
    total_quantity: float | None = None  # In the NBI's units: feet, square feet or each.
    cs1: float | None = None
    cs2: float | None = None
    cs3: float | None = None
    cs4: float | None = None
    geom: MultiPolygon | None = None


def read_element_xml(path: Path) -> list[Element]:
    found: list[Element] = []
    with naming(path):
        check_size(path)
        try:
            for _, node in ElementTree.iterparse(path):
                if node.tag.rpartition("}")[2].upper() == "FHWAED":
                    fields = {
                        c.tag.rpartition("}")[2].upper(): (c.text or "").strip() for c in node
                    }
                    found.append(_from_record(fields, len(found) + 1))
                    node.clear()
        except ElementTree.ParseError as error:
            raise BadInputError(f"It is damaged: {first_line(error)}") from error
        if not found:
            raise BadInputError("It is not the NBI's element XML: it has no FHWAED records")
    return found


def _from_record(fields: dict[str, str], count: int) -> Element:
    try:
        number, parent = int(fields["EN"]), int(fields["EPN"]) if fields.get("EPN") else None
        total, *states = (
            float(fields.get(n) or 0) for n in ("TOTALQTY", "CS1", "CS2", "CS3", "CS4")
        )
        cs1, cs2, cs3, cs4 = states
        if not (fields["STRUCNUM"] and math.isfinite(total + sum(states)) and 0 < number < 10**6):
            raise ValueError("no STRUCNUM, or a number out of range")
        asset_id = f"{fields['STATE'].zfill(2)[:2]}-{fields['STRUCNUM']}"
    except (KeyError, ValueError) as error:
        raise BadInputError(f"Record {count} lacks a field or has a bad one: {error}") from error
    return Element(
        asset_id, element_numbered(number), None, number, parent, total, cs1, cs2, cs3, cs4
    )


def read_outlines(source: str | Path, hints: Hints, element_column: str | None) -> list[Element]:
    with naming(source):
        table = read_table(source, hints)
        rows = list(table.rows)
        columns, by_plain = recognise(table.names, hints, rows), {plain(n): n for n in table.names}
        wanted = [plain(element_column)] if element_column else _ELEMENT_COLUMNS
        if not (column := next((by_plain[name] for name in wanted if name in by_plain), None)):
            raise BadInputError(f"Give --element-column with one of {', '.join(table.names)}")
        found = []
        for row in rows:
            asset_id, name = asset_id_of(row, columns), row.cells[column]
            outline = as_multipolygon(shapely.make_valid(row.shape)) if row.shape else None
            if not (asset_id and name and outline):
                raise BadInputError(f"{row.place} needs an asset's id, an element and a polygon")
            number = int(name) if name.isdecimal() and len(name) < 7 else None
            element = str(plain_word(name)) if number is None else element_numbered(number)
            material = row.cells[by_plain["material"]] if "material" in by_plain else None
            found.append(
                Element(
                    asset_id,
                    element,
                    (material and material_named(material)) or None,
                    number,
                    geom=outline,
                )
            )
        if not found:
            raise BadInputError("It holds no outlines")
    return found


def load_elements(connection: sa.Connection, found: list[Element]) -> list[str]:
    """Replaces these assets' outlines, or their quantities. Returns the assets that it created."""
    hold(connection, Lock.ASSESS)
    names = sa.literal(sorted({each.asset_id for each in found}), sa.ARRAY(sa.Text))
    stubs = sa.select(sa.func.unnest(names), sa.literal("Known only from its elements"))
    create = insert(assets).from_select(["asset_id", "flag"], stubs).on_conflict_do_nothing()
    created = list(connection.scalars(create.returning(assets.c.asset_id)))
    theirs = sa.select(assets.c.id).where(assets.c.asset_id == sa.any_(names))
    ids = dict(connection.execute(theirs.with_only_columns(assets.c.asset_id, assets.c.id)).all())

    same_kind = elements.c.geom.is_not(None) if found[0].geom else elements.c.geom.is_(None)
    connection.execute(elements.delete().where(elements.c.asset.in_(theirs), same_kind))
    rows = [vars(each) | {"asset": ids[each.asset_id]} for each in found]
    connection.execute(
        elements.insert(), [{k: v for k, v in r.items() if k != "asset_id"} for r in rows]
    )
    shown = sa.select(sightings.c.image).where(sightings.c.asset.in_(theirs))
    connection.execute(images.update().where(images.c.id.in_(shown)).values(stale=True))
    return created
