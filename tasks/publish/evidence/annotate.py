"""Stored pictures with outlines drawn on them."""

import cv2
import numpy as np
import shapely
import sqlalchemy as sa
from shapely.geometry.base import BaseGeometry

from ....config.errors import MissingError
from ....config.settings import Settings
from ....models.inference.tiling import Box
from ...raster.previews import PREVIEW_PX, decode, encode, fitted
from ...raster.stored import best_pixels
from ...store.images import load_image
from ...store.pictures import load_crop, outlines_in
from .overlay import draw_outline, draw_scale_bar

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
    """Return a finding's crop as a JPEG `width_px` across, with a scale bar if there is room."""
    crop = load_crop(connection, finding)
    rgb = decode(crop.jpeg)
    factor = width_px / max(rgb.shape[:2])
    size = [max(round(side * factor), 1) for side in rgb.shape[1::-1]]
    rgb = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC)
    if outlined:
        _mark(rgb, Box(*crop.box), crop.outline_px, crop.defect_class)
    if crop.gsd_mm and width_px > 500:
        draw_scale_bar(rgb, 1000 * rgb.shape[1] / (Box(*crop.box).width * crop.gsd_mm))
    return encode(rgb, 88)


def marked_image(
    connection: sa.Connection,
    key: int,
    settings: Settings,
    box: Box | None,
    width_px: int,
    only: int | None,
) -> bytes:
    """Return an image or a box of it as a JPEG, with its findings outlined or `only` one framed."""
    if (image := load_image(connection, key)) is None:
        raise MissingError("There is no such image")
    whole = Box(0, 0, image.width_px, image.height_px)
    box = (box or whole).within(whole.width, whole.height)
    if min(box.width, box.height) < 1:
        raise MissingError("That part is outside the image")
    size = fitted(box, min(width_px, PREVIEW_PX))
    with best_pixels(connection, image, settings, box.width / size[0]) as pixels:
        rgb = pixels.read(box, size)[0].copy()
    for each in outlines_in(connection, key, _SHOWN_AT_ONCE, only):
        if only:
            frame = each.outline_px.envelope.buffer(box.width / 100, join_style="mitre")
            _mark(rgb, box, frame, each.defect_class)
        else:
            _mark(rgb, box, each.outline_px, each.defect_class, dashed=bool(each.suspected))
    return encode(rgb)
