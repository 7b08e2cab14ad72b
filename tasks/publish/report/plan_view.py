"""An asset from above: its orthomosaic if there is one, its outline, and its defects."""

import cv2
import numpy as np
import shapely
import sqlalchemy as sa

from ....config.settings import Settings
from ....schemas.styles import STATE_COLOURS
from ....schemas.tables import assets, defects, findings, images, sightings
from ...geometry.crs import LocalFrame
from ...raster.previews import encode
from ...store.images import load_image
from .. import formatting
from ..evidence.overlay import draw_scale_bar
from ..evidence.raster_tiles import paint_mosaic

_SIZE, _MOSAICS, _DEFECTS = np.array([1500, 800]), 8, 5000
_PAPER, _INK = (238, 241, 244), (40, 48, 60)
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def plan_view(
    connection: sa.Connection, key: int, numbered: list[int], settings: Settings
) -> bytes | None:
    """None if nothing of it is on the map. The defects `numbered` get 1, 2 and so on."""
    outline = connection.scalar(sa.select(assets.c.geom).filter_by(id=key))
    stands = defects.c.gone_date.is_(None) & defects.c.review.is_distinct_from("rejected")
    query = sa.select(*defects.c["id", "state", "possible_state", "suspected"], findings.c.geom)
    query = query.join(findings, findings.c.id == defects.c.best_finding)
    query = query.where(defects.c.asset == key, stands, findings.c.geom.is_not(None))
    found = connection.execute(query.order_by(defects.c.consequence.desc()).limit(_DEFECTS)).all()
    shapes = [row.geom for row in found] + [outline] * bool(outline and outline.length)
    if not shapes:
        return None

    # Turned so that its long side lies across the page.
    frame = LocalFrame.around(shapes[0])
    hull = frame.metres(shapely.GeometryCollection(shapes).convex_hull).buffer(0.3, 2)
    a, b, c = shapely.get_coordinates(shapely.oriented_envelope(hull))[:3] @ (1, 1j)
    along, across = sorted((b - a, c - b), key=abs, reverse=True)
    px_per_m = 0.88 * min(_SIZE / (abs(along), abs(across)))
    turn, middle = px_per_m * abs(along) / (along if along.real > 0 else -along), (a + c) / 2

    def on_page(shape: shapely.Geometry) -> np.ndarray:
        placed = (shapely.get_coordinates(frame.metres(shape)) @ (1, 1j) - middle) * turn  # pyright: ignore
        return np.rint(np.column_stack([placed.real, -placed.imag]) + _SIZE / 2).astype(np.int32)

    corners = np.array([(-1, 1), (1, 1), (1, -1), (-1, -1)]) * _SIZE / 2 @ (1, 1j) / turn + middle
    degrees, canvas = (
        frame.degrees(np.column_stack([corners.real, corners.imag])),
        np.zeros((*_SIZE[::-1], 4), np.uint8),
    )
    mosaics = (
        sa.select(images)
        .join(sightings)
        .where(sightings.c.asset == key, images.c.method == "georeferenced")
    )
    for image in connection.execute(mosaics.order_by(images.c.date.desc()).limit(_MOSAICS)).all():
        paint_mosaic(connection, load_image(connection, image.id), settings, degrees, canvas)
    page = np.where(canvas[..., 3:] > 0, canvas[..., :3], np.array(_PAPER, np.uint8))

    def draw(shape: shapely.Geometry, colour: tuple[int, ...], weight: int) -> None:
        lines = shapely.get_parts(shapely.boundary(shape) if shapely.area(shape) else shape)
        cv2.polylines(page, [on_page(line) for line in lines], False, colour, weight, cv2.LINE_AA)

    if outline and outline.length:
        draw(outline, _INK, 2)
    colours = {
        row.id: tuple(bytes.fromhex(STATE_COLOURS[formatting.colour_state(row._asdict())][1:]))
        for row in found
    }
    for row in reversed(found):
        draw(row.geom, colours[row.id], 3)
    for row in (row for row in found if row.id in numbered):
        points = on_page(row.geom)
        x, y = (points[points[:, 1].argmin()] - (0, 22)).tolist()
        label = str(numbered.index(row.id) + 1)
        cv2.circle(page, (x, y), 18, _INK, -1, cv2.LINE_AA)
        cv2.putText(
            page, label, (x - 6 * len(label), y + 7), _FONT, 0.65, (255, 255, 255), 2, cv2.LINE_AA
        )
    _bar_and_north(page, px_per_m, 1j * turn / abs(turn))
    return encode(page, 88)


def _bar_and_north(page: np.ndarray, px_per_m: float, north: complex) -> None:
    end, y = draw_scale_bar(page, px_per_m)
    cv2.rectangle(page, (end, y - 20), (end + 75, y + 20), (255, 255, 255), -1)
    dx, dy = round(15 * north.real), round(-15 * north.imag)
    cv2.arrowedLine(
        page, (end + 20 - dx, y - dy), (end + 20 + dx, y + dy), _INK, 2, cv2.LINE_AA, 0, 0.35
    )
    cv2.putText(page, "N", (end + 46, y + 7), _FONT, 0.65, _INK, 1, cv2.LINE_AA)
