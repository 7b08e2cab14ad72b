"""Stored pictures with outlines drawn on them."""

import cv2
import numpy as np
import shapely
import sqlalchemy as sa
from shapely.geometry.base import BaseGeometry

from ....config.settings import Settings
from ....models.inference.tiling import Box
from ....schemas.tables import crops, defects, findings
from ...raster.previews import PREVIEW_PX, decode, encode, fitted
from ...store.images import load_image
from ...store.queries import MissingError
from .overlay import draw_outline, draw_scale_bar
from .source_pixels import best_pixels

_SHOWN_AT_ONCE = 3000


def _mark(
    rgb: np.ndarray, box: Box, outline: BaseGeometry, defect_class: str, dashed: bool = False
) -> None:
    factors = np.divide(rgb.shape[1::-1], (box.width, box.height))
    moved = shapely.transform(outline, lambda points: (points - (box.left, box.top)) * factors)
    draw_outline(rgb, moved, defect_class, 1 if rgb.shape[1] < 500 else 2, dashed)


def marked_crop(
    connection: sa.Connection, finding: int, width_px: int, outlined: bool = True
) -> bytes:
    query = sa.select(
        *crops.c["jpeg", "box"], *findings.c["outline_px", "defect_class", "gsd_mm"]
    ).join(findings)
    if (row := connection.execute(query.where(findings.c.id == finding)).first()) is None:
        raise MissingError("There is no such finding")
    rgb = decode(row.jpeg)
    factor = width_px / max(rgb.shape[:2])
    size = [max(round(side * factor), 1) for side in rgb.shape[1::-1]]
    rgb = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC)
    if outlined:
        _mark(rgb, Box(*row.box), row.outline_px, row.defect_class)
    if row.gsd_mm and width_px > 500:
        draw_scale_bar(rgb, 1000 * rgb.shape[1] / (Box(*row.box).width * row.gsd_mm))
    return encode(rgb, 88)


def marked_image(
    connection: sa.Connection,
    key: int,
    settings: Settings,
    box: Box | None,
    width_px: int,
    only: int | None,
) -> bytes:
    """With the outlines of its findings that stand, or with a frame around `only` one."""
    if (image := load_image(connection, key)) is None:
        raise MissingError("There is no such image")
    whole = Box(0, 0, image.width_px, image.height_px)
    box = (box or whole).within(whole.width, whole.height)
    if min(box.width, box.height) < 1:
        raise MissingError("That part is outside the image")
    size = fitted(box, min(width_px, PREVIEW_PX))
    with best_pixels(connection, image, settings, box.width / size[0]) as pixels:
        rgb = pixels.read(box, size)[0].copy()
    stands = findings.c.review.is_distinct_from("replaced") & defects.c.review.is_distinct_from(
        "rejected"
    )
    suspected = sa.func.coalesce(defects.c.suspected, findings.c.suspected)
    query = sa.select(findings.c.outline_px, findings.c.defect_class, suspected).outerjoin(
        defects, defects.c.id == findings.c.defect
    )
    query = query.where(findings.c.image == key, findings.c.id == only if only else stands)
    for outline, name, dashed in connection.execute(
        query.order_by(findings.c.score.desc()).limit(_SHOWN_AT_ONCE)
    ):
        frame = outline.envelope.buffer(box.width / 100, join_style="mitre")
        _mark(rgb, box, frame if only else outline, name, dashed=bool(dashed) and not only)
    return encode(rgb)
