"""Surveys of any size for the benchmarks, cut from real photos."""

import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import rasterio
from PIL import Image
from rasterio.windows import Window

DATA = Path(os.getenv("SOFFIT_TEST_DATA", Path(__file__).parents[2] / "shared/data"))
_BLOCK_PX = 2048


def real_photos(folder: Path | None = None) -> list[Path]:
    """Of 12 MP or more. By default, of bridges that the model was not trained on."""
    usual = [DATA / "labelled/field_cracks/test/images", DATA / "survey/ponti_bridge/images"]
    paths = (path for each in ([folder] if folder else usual) for path in each.glob("*.[jJ][pP]*"))
    sizes = {path: Image.open(path).size for path in sorted(paths)}
    if not (large := [path for path, (w, h) in sizes.items() if w >= 4000 and h >= 3000]):
        raise SystemExit("This needs photos of 4000 x 3000 or more: give --photos FOLDER")
    return large


def write_photos(folder: Path, sources: Sequence[Path], count: int, size: tuple[int, int]) -> Path:
    """Each is another cut, so that none is a duplicate and many overlap."""
    folder.mkdir(parents=True)
    rng, (width, height) = np.random.default_rng(count), size
    for index, source in enumerate(sources):
        bgr = cv2.imread(str(source))
        for number in range(index, count, len(sources)):
            top, left = rng.integers(np.subtract(bgr.shape[:2], (height, width)) + 1)
            cv2.imwrite(
                str(folder / f"{number:05}.jpg"), bgr[top : top + height, left : left + width]
            )
    return folder


def write_mosaic(
    path: Path, sources: Sequence[Path], side_px: int, filled_px: int = 0, tiled: bool = True
) -> Path:
    """A square at 1 mm a pixel. With `filled_px`, all but that corner is absent."""
    path.parent.mkdir(parents=True)
    cuts = [cv2.imread(str(each), cv2.IMREAD_COLOR_RGB)[700:, 1000:] for each in sources]
    # Mirrored, so that no seam looks like a crack.
    row = np.hstack([np.hstack([c := cut[:_BLOCK_PX, :_BLOCK_PX], c[:, ::-1]]) for cut in cuts])
    filled_px = filled_px or side_px
    row = row.take(np.arange(filled_px), axis=1, mode="wrap").transpose(2, 0, 1)
    place = {"crs": "EPSG:32615", "transform": rasterio.Affine(1e-3, 0, 5e5, 0, -1e-3, 5e6)}
    layout = {
        "tiled": tiled,
        "sparse_ok": True,
        "bigtiff": "yes",
        "compress": "zstd",
        "zstd_level": 1,
    }
    with rasterio.open(
        path, "w", "GTiff", side_px, side_px, 3, dtype="uint8", **place, **layout
    ) as out:
        for top in range(0, filled_px, _BLOCK_PX):
            part = row[:, :: -1 if top // _BLOCK_PX % 2 else 1][:, : filled_px - top]
            out.write(part, window=Window(0, top, filled_px, part.shape[1]))
    return path
