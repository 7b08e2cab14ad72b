"""Windows of 8-bit RGB from any raster, at any reduction, with its collar marked as not valid."""

import math
from functools import lru_cache

import cv2
import numpy as np
import shapely
from rasterio import Affine, features

from ...models.inference.sliding_window import Size, resize
from ...models.inference.tiling import Box
from ..geometry.polygons import as_multipolygon
from .decode import OnAlive
from .levels import Patch, grid_over
from .nodata import find_collar
from .overviews import CHUNK_PIXELS, SAMPLES_ACROSS, Pyramid

_LEAST_STEP = 1.1  # Resampling by less than this blurs, so a finer copy is better to start from.
_MOST_BILINEAR = 1.6  # Past this, bilinear resampling breaks fine lines into beads.
_REGION_BOX_PX = 1024


class RasterPixels:
    """The `Pixels` of a file, read from its pyramid."""

    def __init__(self, pyramid: Pyramid, is_map: bool, on_alive: OnAlive) -> None:
        self._layers = pyramid.layers
        self._on_alive = on_alive
        self.size: Size = self._layers[1].size
        # Few 16-bit files say how many of their bits are used.
        self._white = next(white for white in (255, 4095, 65535) if pyramid.brightest <= white)
        self._collar = find_collar(self._rgb(pyramid.samples), pyramid.step_px) if is_map else None

    def valid_region(self) -> shapely.MultiPolygon:
        """Outline, in pixels, all but the collar and the blocks that the file leaves out."""
        factor = max(self._layers) if max(self.size) > 4 * SAMPLES_ACROSS else 1
        layer = self._layers[factor]

        def boxes(side_px: int) -> list[Box]:
            grid = grid_over(Box(0, 0, *layer.size), (side_px, side_px), layer.size)
            return list(filter(layer.holds, grid))

        # The step goes by the area that holds data, so a patch in a vast raster keeps its shape.
        area = sum(box.width * box.height for box in boxes(_REGION_BOX_PX // 4))
        step = max(math.ceil(area**0.5 / SAMPLES_ACROSS), 1)
        parts = []
        for box in boxes(-(-_REGION_BOX_PX // step) * step):
            if (valid := self._read(factor, box).valid) is None:
                parts.append(shapely.box(box.left, box.top, box.right, box.bottom))
                continue
            cells = valid[::step, ::step].astype(np.uint8)
            place = Affine(step, 0, box.left, 0, step, box.top)
            parts += [shapely.geometry.shape(s) for s, _ in features.shapes(cells, cells, 4, place)]
        region = shapely.transform(shapely.union_all(parts), lambda points: points * factor)
        return as_multipolygon((region & shapely.box(0, 0, *self.size)).simplify(step * factor))

    def read(self, box: Box, size: Size) -> tuple[np.ndarray, np.ndarray | None]:
        factor = self._factor_for(box, size)
        part = self._place(box, factor)
        if not self._layers[factor].holds(part):
            return _nothing(size)
        if part.width * part.height > CHUNK_PIXELS and size != (1, 1):
            return self._read_in_halves(box, size)
        patch = self._read(factor, part)
        while _reduction(patch.size, size) >= 4:
            patch = patch.halved()
        valid = None if patch.valid is None else resize(patch.valid * np.uint8(255), size) == 255
        return _resampled(patch.colours, size), valid

    def _factor_for(self, box: Box, size: Size) -> int:
        """Choose the reduced copy to read from."""
        reduction = _reduction((box.width, box.height), size)
        factor = max(each for each in self._layers if each == 1 or each <= 1.01 * reduction)
        part = self._place(box, factor)
        blurs = (part.width, part.height) != size and reduction < _LEAST_STEP * factor
        return factor // 2 if blurs and factor // 2 in self._layers else factor

    def _place(self, box: Box, factor: int) -> Box:
        """Convert a box to the pixels of a reduced copy."""
        columns, rows = self._layers[factor].size
        width, height = max(round(box.width / factor), 1), max(round(box.height / factor), 1)
        left = min(round(box.left / factor), columns - width)
        top = min(round(box.top / factor), rows - height)
        return Box(left, top, left + width, top + height)

    def _read(self, factor: int, box: Box) -> Patch:
        self._on_alive()
        patch = self._layers[factor].read(box)
        rgb = self._rgb(patch.colours)
        collar = self._collar.covers(rgb, box, factor) if self._collar else None
        if collar is None or not collar.any():
            return Patch(rgb, patch.valid)
        return Patch(rgb, ~collar if patch.valid is None else patch.valid & ~collar)

    def _read_in_halves(self, box: Box, size: Size) -> tuple[np.ndarray, np.ndarray | None]:
        width, height = size
        if width > height:
            cut = box.left + round(box.width * (width // 2) / width)
            first = self.read(Box(box.left, box.top, cut, box.bottom), (width // 2, height))
            second = self.read(Box(cut, box.top, box.right, box.bottom), (-(-width // 2), height))
        else:
            cut = box.top + round(box.height * (height // 2) / height)
            first = self.read(Box(box.left, box.top, box.right, cut), (width, height // 2))
            second = self.read(Box(box.left, cut, box.right, box.bottom), (width, -(-height // 2)))
        axis = 1 if width > height else 0
        halves = first, second
        rgb = np.concatenate([rgb for rgb, _ in halves], axis)
        if first[1] is None and second[1] is None:
            return rgb, None
        valid = [np.ones(rgb.shape[:2], bool) if valid is None else valid for rgb, valid in halves]
        return rgb, np.concatenate(valid, axis)

    def _rgb(self, colours: np.ndarray) -> np.ndarray:
        if colours.dtype == np.uint8:
            return colours
        return cv2.convertScaleAbs(colours, alpha=255 / self._white)


@lru_cache(4)
def _nothing(size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Return a read-only window of nodata. Its mask is a real array, so that `any` is fast."""
    valid = np.zeros(size[::-1], bool)
    valid.flags.writeable = False
    return np.broadcast_to(np.uint8(0), (*valid.shape, 3)), valid


def _reduction(before: Size, after: Size) -> float:
    """Return the reduction along the longer side, where rounding matters less."""
    return max(before) / max(after)


def _resampled(rgb: np.ndarray, size: Size) -> np.ndarray:
    """Resample almost as a mean by area, which is several times slower at a fractional factor."""
    if rgb.shape[1::-1] == size:
        return rgb
    if _reduction((rgb.shape[1], rgb.shape[0]), size) < _MOST_BILINEAR:
        return cv2.resize(rgb, size)
    doubled = (2 * size[0], 2 * size[1])
    return resize(rgb if rgb.shape[1::-1] == doubled else cv2.resize(rgb, doubled), size)
