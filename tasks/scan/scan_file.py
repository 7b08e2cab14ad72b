"""All that a run keeps of an image, from one opening of its pixels."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from shapely import MultiPolygon

from ...infra.worker_process import report
from ...models.inference.runtime import Runtime
from ...schemas.values import Finding, ImageFacts
from ..merge.keypoints import Landmarks, find_landmarks
from ..raster.previews import Crop, crop_of, encode, preview_of
from ..raster.reader import open_image
from .findings import examine

_PIXELS_PER_WAIT = 200_000_000  # Tracing a large mosaic has no steps to report.


@dataclass(frozen=True)
class Scanned:
    facts: ImageFacts
    valid_px: MultiPolygon
    found: list[Finding]
    preview: bytes
    landmarks: Landmarks | None
    crop_file: Path  # A mosaic's crops would not fit in memory.

    def crops(self) -> Iterator[Crop]:
        with self.crop_file.open("rb") as stream:
            while stream.peek(1):
                yield pickle.load(stream)


def scan_file(runtime: Runtime, path: Path, name: str) -> Scanned:
    with open_image(path, name, report) as image:
        pixels = image.pixels
        report(slowness=1 + pixels.size[0] * pixels.size[1] / _PIXELS_PER_WAIT)
        found = examine(pixels, runtime, report)
        with (crop_file := path.with_name("crops")).open("wb") as stream:
            for each in found:
                pickle.dump(crop_of(each.outline, pixels), stream)
        rgb, valid = preview_of(pixels)
        marks = find_landmarks(pixels.size, rgb, valid)
        return Scanned(image.facts, pixels.valid_region(), found, encode(rgb, 75), marks, crop_file)
