"""How large an image may be. Each limit is checked before anything is decoded."""

from pathlib import Path

import numpy as np
from rasterio.io import DatasetReader

from ...config.errors import BadInputError
from ...models.inference.tiling import Box
from .levels import cells_under

MAX_TIFF_PIXELS = 50_000_000_000
MAX_JPEG_OR_PNG_PIXELS = 2_000_000_000
MAX_TURNED_PIXELS = 250_000_000  # Such an image is decoded whole.
MAX_INTERLACED_PIXELS = 250_000_000  # Such a PNG is decoded from its start for every 100 MB.
MAX_SIDE_PX = 5_000_000
MAX_BLOCK_BYTES = 512 * 2**20
MAX_BLOCKS = 4_000_000
# Real imagery needs a byte for every few pixels, or for every few hundred with a wide collar.
MAX_PIXELS_PER_BYTE, PIXELS_AT_ANY_SIZE = 1000, 2_000_000_000
_PNG_INTERLACE_BYTE = 28


def check_layout(dataset: DatasetReader, orientation: int) -> None:
    """Refuse an image whose pixels, sides or blocks are past a limit."""
    width, height = dataset.width, dataset.height
    limit, kind = _pixel_limit(dataset, orientation)
    if width * height > limit:
        raise BadInputError(f"{width} x {height} pixels is past the limit of {limit:,} for {kind}")
    if max(width, height) > MAX_SIDE_PX:
        raise BadInputError(
            f"{width} x {height} pixels is past the limit of {MAX_SIDE_PX:,} on a side"
        )
    rows, columns = dataset.block_shapes[0]
    blocks = f"blocks of {columns} x {rows} pixels"
    remedy = "save it with tiles of 512 pixels"
    if rows * columns * dataset.count * np.dtype(dataset.dtypes[0]).itemsize > MAX_BLOCK_BYTES:
        raise BadInputError(
            f"Its {blocks} are past the limit of {MAX_BLOCK_BYTES >> 20} MiB each: {remedy}"
        )
    grid = cells_under(Box(0, 0, width, height), (columns, rows))
    if (count := grid.width * grid.height) > MAX_BLOCKS:
        raise BadInputError(
            f"Its {count:,} {blocks} are past the limit of {MAX_BLOCKS:,}: {remedy}"
        )


def _pixel_limit(dataset: DatasetReader, orientation: int) -> tuple[int, str]:
    if orientation != 1:
        return MAX_TURNED_PIXELS, "an image that an EXIF tag turns"
    if dataset.driver == "GTiff":
        return MAX_TIFF_PIXELS, "a TIFF"
    with Path(dataset.name).open("rb") as file:
        if dataset.driver == "PNG" and file.read(_PNG_INTERLACE_BYTE + 1)[-1]:
            return MAX_INTERLACED_PIXELS, "an interlaced PNG"
    return MAX_JPEG_OR_PNG_PIXELS, f"a {dataset.driver}"


def check_work(chunks: list[Box], file_bytes: int) -> None:
    """Refuse a small file that would take hours to scan."""
    pixels = sum(box.width * box.height for box in chunks)
    if pixels > max(PIXELS_AT_ANY_SIZE, MAX_PIXELS_PER_BYTE * file_bytes):
        raise BadInputError(
            f"{pixels:,} pixels in {file_bytes:,} bytes is past the limit of "
            f"{MAX_PIXELS_PER_BYTE:,} to a byte: crop it, or save it as a sparse TIFF"
        )
