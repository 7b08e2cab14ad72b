"""Windows of 8-bit RGB from any raster, with its collar marked as not valid."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from rasterio import Affine, features
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import DatasetReader

from ..models.scan import Size, resize
from ..models.windows import Box
from .orientation import upright
from .shapes import as_multipolygon

_PREVIEW_PX = 1024
_CHUNK_PIXELS = 4_000_000
_COLOURS = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
_COLLAR_TOLERANCE = 6  # JPEG leaves a black or white collar a few levels off.
_SPECK = np.ones((5, 5), np.uint8)


@dataclass(frozen=True)
class _Raw:
    """Values as the file has them."""

    bands: np.ndarray  # (row, column, band)
    mask: np.ndarray | None

    def __getitem__(self, part: tuple[slice, slice]) -> "_Raw":
        return _Raw(self.bands[part], None if self.mask is None else self.mask[part])


def _read_raw(dataset: DatasetReader, box: Box, step: int = 1, orientation: int = 1) -> _Raw:
    window = ((box.top, box.bottom), (box.left, box.right))
    shape = (-(-box.height // step), -(-box.width // step))
    # Interleaved, so that GDAL decodes a JPEG once and not once for each band.
    bands, mask = np.empty((*shape, dataset.count), dataset.dtypes[0]), None
    dataset.read(out=bands.transpose(2, 0, 1), window=window)
    if dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]:
        mask = upright(dataset.read_masks(1, None, shape, window), orientation)
    return _Raw(upright(bands, orientation), mask)


class RasterPixels:
    """With `whole`, decodes the image once; without, holds no more than a window of it."""

    def __init__(self, dataset: DatasetReader, whole: bool, orientation: int, is_map: bool) -> None:
        self._dataset, self._roles = dataset, list(dataset.colorinterp)
        self._palette = None
        if self._roles[0] == ColorInterp.palette:
            colours = dataset.colormap(1)
            self._palette = np.array([colours[index][:3] for index in sorted(colours)], np.uint8)

        stored = Box(0, 0, dataset.width, dataset.height)
        self._step = -(-max(dataset.shape) // _PREVIEW_PX)
        self._whole = _read_raw(dataset, stored, orientation=orientation) if whole else None
        if self._whole:
            rows, columns = self._whole.bands.shape[:2]
            preview = self._whole[:: self._step, :: self._step]
        else:
            rows, columns = dataset.shape
            preview = _read_raw(dataset, stored, self._step)
        self.size: Size = (columns, rows)

        # Few 16-bit files say how many of their bits are used.
        brightest = preview.bands[..., : 3 if dataset.count > 2 else 1].max()
        self._white = next(white for white in (255, 4095, 65535) if brightest <= white)
        rgb = self._rgb(preview)
        self._collar = _find_collar(rgb) if is_map else None
        self._preview_valid = self._valid(preview, rgb, self._collar)

    def valid_region(self) -> shapely.MultiPolygon:
        """In pixels, everything but the collar."""
        if self._preview_valid is None:
            return as_multipolygon(shapely.box(0, 0, *self.size))
        valid = self._preview_valid.astype(np.uint8)
        scale = Affine.scale(self.size[0] / valid.shape[1], self.size[1] / valid.shape[0])
        parts = [shapely.geometry.shape(s) for s, _ in features.shapes(valid, valid, 4, scale)]
        return as_multipolygon(shapely.union_all(parts).simplify(self._step))

    def read(self, box: Box, size: Size) -> tuple[np.ndarray, np.ndarray | None]:
        if box.width * box.height > _CHUNK_PIXELS and size[1] > 1:
            return self._read_in_halves(box, size)
        raw = self._whole[box.slices] if self._whole else _read_raw(self._dataset, box)
        rgb, collar = self._rgb(raw), self._collar
        if collar is not None:
            rows = np.arange(box.top, box.bottom) * collar.shape[0] // self.size[1]
            columns = np.arange(box.left, box.right) * collar.shape[1] // self.size[0]
            collar = collar[rows][:, columns]
        valid = self._valid(raw, rgb, collar)
        if valid is not None:
            valid = resize(valid.astype(np.uint8) * np.uint8(255), size) == 255
        return resize(rgb, size), valid

    def _read_in_halves(self, box: Box, size: Size) -> tuple[np.ndarray, np.ndarray | None]:
        rows = size[1] // 2
        cut = box.top + round(box.height * rows / size[1])
        halves = (
            self.read(Box(box.left, box.top, box.right, cut), (size[0], rows)),
            self.read(Box(box.left, cut, box.right, box.bottom), (size[0], size[1] - rows)),
        )
        valid = np.vstack([np.ones(rgb.shape[:2], bool) if v is None else v for rgb, v in halves])
        return np.vstack([rgb for rgb, _ in halves]), None if valid.all() else valid

    def _rgb(self, raw: _Raw) -> np.ndarray:
        bands = raw.bands
        if self._palette is not None:
            return self._palette.take(bands[..., 0], axis=0, mode="clip")
        if set(_COLOURS) <= set(self._roles):
            order = [self._roles.index(colour) for colour in _COLOURS]
        else:
            order = [0, 1, 2] if bands.shape[2] > 2 else [0, 0, 0]
        if bands.shape[2] != 3 or order != [0, 1, 2]:
            bands = bands.take(order, axis=2)
        if bands.dtype == np.uint8:
            return bands
        return cv2.convertScaleAbs(bands, alpha=255 / self._white)

    def _valid(self, raw: _Raw, rgb: np.ndarray, collar: np.ndarray | None) -> np.ndarray | None:
        blank = []
        if raw.mask is not None:
            blank.append(raw.mask == 0)
        if ColorInterp.alpha in self._roles:
            blank.append(raw.bands[..., self._roles.index(ColorInterp.alpha)] == 0)
        if (nodata := self._dataset.nodata) is not None:
            blank.append(_patches(raw.bands[..., :3], nodata, nodata))
        if collar is not None and collar.any():
            blank.append(collar & _black_or_white(rgb))
        invalid = np.logical_or.reduce(blank)
        return ~invalid if invalid.any() else None


def _patches(bands: np.ndarray, low: float, high: float) -> np.ndarray:
    """Where all bands are in a range, but for specks and lines: a crack's inside is black too."""
    lows, highs = (np.full(bands.shape[2], float(bound)) for bound in (low, high))
    return cv2.morphologyEx(cv2.inRange(bands, lows, highs), cv2.MORPH_OPEN, _SPECK) > 0


def _black_or_white(rgb: np.ndarray) -> np.ndarray:
    return _patches(rgb, 0, _COLLAR_TOLERANCE) | _patches(rgb, 255 - _COLLAR_TOLERANCE, 255)


def _find_collar(preview: np.ndarray) -> np.ndarray | None:
    """Where black or white is a collar: only what reaches the edge, so not glare or deep shade."""
    _, regions = cv2.connectedComponents(_black_or_white(preview).astype(np.uint8))
    at_edge = np.concatenate([regions[0], regions[-1], regions[:, 0], regions[:, -1]])
    collar = np.isin(regions, at_edge[at_edge > 0]).astype(np.uint8)
    return cv2.dilate(collar, _SPECK, iterations=2) > 0 if collar.any() else None
