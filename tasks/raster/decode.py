"""Decodes an image file, whole or by the window, to RGB and where that is valid."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from rasterio.enums import ColorInterp, Interleaving, MaskFlags
from rasterio.io import DatasetReader

from ...config.errors import BadInputError
from ...models.inference.sliding_window import Size
from ...models.inference.tiling import Box
from .levels import Patch, cells_under
from .nodata import areas_in_range
from .orientation import upright

OnAlive = Callable[[], None]
_COLOURS = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
_JPEG_SCAN, _JPEG_END = b"\xff\xda", b"\xff\xd9"


class FileLevel:
    """The level of the pixels as the file has them."""

    def __init__(self, dataset: DatasetReader) -> None:
        self._dataset = dataset
        roles = list(dataset.colorinterp)
        self.size: Size = (dataset.width, dataset.height)
        self.block: Size = dataset.block_shapes[0][::-1]
        self._stored: np.ndarray | None = None  # Which blocks the file has. None for all.
        self._palette = None
        if roles[0] == ColorInterp.palette:
            colours = dataset.colormap(1)
            self._palette = np.array([colours[index][:3] for index in sorted(colours)], np.uint8)
        self.dtype = np.dtype(dataset.dtypes[0] if self._palette is None else np.uint8)

        if set(_COLOURS) <= set(roles):
            self._bands = [roles.index(colour) + 1 for colour in _COLOURS]
        else:
            self._bands = [1, 2, 3] if dataset.count > 2 and self._palette is None else [1]
        self._alpha = [roles.index(ColorInterp.alpha) + 1] if ColorInterp.alpha in roles else []

    def find_absent_blocks(self, on_alive: OnAlive) -> None:
        """Find the blocks that a sparse TIFF leaves out, and treat them as nodata from now on."""
        dataset = self._dataset
        if dataset.driver != "GTiff":
            return
        grid = cells_under(Box(0, 0, *self.size), self.block)
        stored = np.zeros((grid.height, grid.width), bool)
        for band in self._bands if dataset.interleaving == Interleaving.band else [1]:
            for y, row in enumerate(stored):
                on_alive()
                names = (f"BLOCK_OFFSET_{x}_{y}" for x in range(grid.width))
                row |= [dataset.get_tag_item(name, "TIFF", band) is not None for name in names]
        # GDAL serves one great strip as blocks of a row each, and knows only the first one's place.
        if stored.all() or (self.block[1] == 1 and stored[0, 0] and stored.sum() == 1):
            return
        # A table of blocks that is cut short looks the same. Only a first read of it says so.
        y, x = divmod(stored.size - 1 - int(stored.ravel()[::-1].argmin()), grid.width)
        left, top = x * self.block[0], y * self.block[1]
        with type(dataset)(dataset.name, driver=[dataset.driver]) as afresh:
            afresh.read(window=_window(Box(left, top, left + 1, top + 1)))
        self._stored = stored

    def holds(self, box: Box) -> bool:
        """Tell whether the file has any of the blocks under a box."""
        return self._stored is None or bool(self._stored[cells_under(box, self.block).slices].any())

    def read(self, box: Box) -> Patch:
        """Decode the pixels in a box."""
        indexes = self._bands + self._alpha
        # Interleaved, so that GDAL decodes a JPEG once and not once for each band.
        bands = np.empty((box.height, box.width, len(indexes)), self._dataset.dtypes[0])
        self._dataset.read(indexes, bands.transpose(2, 0, 1), _window(box))
        return self._patch(bands, box)

    def whole(self, orientation: int) -> Patch:
        """Decode the whole image, and turn it upright by its EXIF orientation."""
        box, bands = Box(0, 0, *self.size), None
        if self._dataset.driver == "JPEG" and self._bands == [1, 2, 3] and self.dtype == np.uint8:
            bands = _decode_jpeg(Path(self._dataset.name).read_bytes())
        patch = self.read(box) if bands is None or self._alpha else self._patch(bands, box)
        valid = None if patch.valid is None else upright(patch.valid, orientation)
        return Patch(upright(patch.colours, orientation), valid)

    def _patch(self, bands: np.ndarray, box: Box) -> Patch:
        dataset = self._dataset
        blank = []
        if self._alpha:
            blank.append(bands[..., -1] == 0)
            has_colour = len(self._bands) == 3
            bands = cv2.cvtColor(bands, cv2.COLOR_RGBA2RGB) if has_colour else bands[..., :1]
        if dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]:
            blank.append(dataset.read_masks(1, window=_window(box)) == 0)
        if dataset.nodata is not None:
            blank.append(areas_in_range(bands, dataset.nodata, dataset.nodata))
        if self._stored is not None and not self._stored[cells_under(box, self.block).slices].all():
            rows, columns = (np.r_[part] for part in box.slices)
            blank.append(~self._stored[rows // self.block[1]].take(columns // self.block[0], 1))

        if self._palette is not None:
            bands = self._palette.take(bands[..., 0].astype(np.intp), axis=0, mode="clip")
        elif bands.shape[2] == 1:
            bands = cv2.cvtColor(bands, cv2.COLOR_GRAY2RGB)
        invalid = np.logical_or.reduce(blank)
        return Patch(bands, ~invalid if invalid.any() else None)


def _window(box: Box) -> tuple[tuple[int, int], tuple[int, int]]:
    return (box.top, box.bottom), (box.left, box.right)


def _decode_jpeg(jpeg: bytes) -> np.ndarray | None:
    """Decode a JPEG in half of GDAL's time. Return None if in doubt: GDAL says what is wrong."""
    if _JPEG_SCAN in jpeg[jpeg.rfind(_JPEG_END) + 1 :]:
        if jpeg.endswith(bytes(256)):  # Zeros decode without complaint, to a smear.
            raise BadInputError("The file is cut short or damaged: its end is all zeros")
        return None  # It is cut short, and OpenCV may fill the rest with grey.
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), flags)
