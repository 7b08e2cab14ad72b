"""Scans a set's images as `soffit predict` does, and scores each as soon as it is scanned."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ....config.errors import BadInputError, describe
from ....config.grading import Profile
from ....config.progress import FileProgress, Progress
from ....infra.storage import Folder
from ....models.datasets.labelled import LabelledImage
from ....models.inference.devices import core_count, files_at_once
from ....models.inference.runtime import Runtime
from ....models.inference.sliding_window import ArrayPixels, Pixels, scan
from ....schemas.values import ImageMetadata, Outcome, Overrides, SourceFile
from ...georeference.ancillary.local import local_resolver
from ...ingest.discovery import discover, download
from ...raster.reader import open_image
from ...scan.findings import detect_and_measure
from ...services.local_grading import grade_local_image
from .counting import count_elements, count_image
from .figures import Figures, Tally
from .gallery import Galleries, cut_pictures, keep_highest
from .labels import Labels
from .matching import match
from .sets import ImageSet
from .verdicts import Graded, ImageScore


@dataclass(frozen=True)
class Evaluation:
    """A bundle's figures and galleries on one set."""

    bundle: str
    images: ImageSet
    figures: Figures
    galleries: Galleries
    failed: dict[str, str]  # Images that are in no figure, with the reason.


@dataclass(frozen=True)
class Evaluator:
    """Scores a runtime's bundle. `gsd_mm` and `material` outrank what the images' files tell."""

    runtime: Runtime
    profile: Profile
    gsd_mm: float | None = None
    material: str | None = None
    cores: int | None = None

    def evaluate(self, images: ImageSet, progress: Progress) -> Evaluation:
        """Scan and score a set. An image that fails is listed, and left out of the figures."""
        runtime, folder = self.runtime, Folder(images.folder)
        progress.stage(f"Scanning with {runtime.name}", len(images.cases))
        files = {file.uri: file for file in discover(folder.entries())}
        overrides = Overrides(gsd_mm=self.gsd_mm)

        def score_case(case: LabelledImage, share: FileProgress) -> tuple[ImageScore, Galleries]:
            labels, uri = images.read_labels(case), str(folder.path / case.name)
            with _opened(case, labels, folder, files.get(uri)) as (pixels, metadata):
                findings = detect_and_measure(pixels, runtime, share)
                results = grade_local_image(
                    resolver, uri, metadata, findings, overrides, self.profile, self.material
                )
                score = score_image(labels, [Graded(each.finding, each.grade) for each in results])
                if images.elements:
                    names = runtime.bundle.manifest.role_classes("elements")
                    score.counts.update(count_elements(labels, names, element_map(pixels, runtime)))
                return score, cut_pictures(case.name, pixels, labels, score, len(images.cases))

        def attempt(case: LabelledImage) -> tuple[ImageScore, Galleries] | str:
            share = FileProgress(progress)
            try:
                return score_case(case, share)
            except Exception as error:  # noqa: BLE001 - One bad file never stops the rest.
                return describe(error)
            finally:
                share.finish()

        tally, galleries, failed = Tally(), defaultdict(list), {}
        with (
            local_resolver([folder], list(files.values())) as resolver,
            ThreadPoolExecutor(files_at_once(self.cores or core_count())) as pool,
        ):
            for case, result in zip(images.cases, pool.map(attempt, images.cases), strict=True):
                if isinstance(result, str):
                    failed[case.name] = result
                else:
                    score, pictures = result
                    tally.add(score)
                    keep_highest(galleries, pictures)
        if len(failed) == len(images.cases):
            name, reason = next(iter(failed.items()))
            raise BadInputError(f"No image of {images.folder} could be scored. {name}: {reason}")
        return Evaluation(runtime.bundle.id, images, tally.figures(), galleries, failed)


def score_image(labels: Labels, graded: list[Graded]) -> ImageScore:
    """Match an image's findings with its labels, and count what the other measures need."""
    score = match(labels, graded)
    score.counts.update(count_image(labels, [each for each in graded if not each.suspected]))
    return score


def element_map(pixels: Pixels, runtime: Runtime) -> np.ndarray:
    """Return each pixel's likeliest element, as an index into the element head's classes.

    No finding holds this map, so the coarsest level at which the head runs is scanned again.
    """
    heads = runtime.bundle.manifest.heads
    tiles = (tile for tile in scan(pixels, runtime) if heads[tile.head].role == "elements")
    first = next(tiles)
    columns, rows = np.ceil(np.divide(pixels.size, first.cell_px) - 1e-6).astype(int)
    scores = np.zeros((len(first.scores), rows, columns), np.float32)
    tile, cells_left = first, rows * columns
    while tile and tile.cell_px == first.cell_px:
        scores[:, *tile.cells.slices] = tile.scores
        cells_left -= tile.scores[0].size
        tile = next(tiles, None) if cells_left > 0 else None

    width, height = pixels.size
    predicted, best = np.zeros((height, width), np.uint8), np.zeros((height, width), np.float32)
    for index, plane in enumerate(scores):
        enlarged = cv2.resize(plane, None, None, *first.cell_px)[:height, :width]
        predicted[enlarged > best] = index
        np.maximum(best, enlarged, out=best)
    return predicted


@contextmanager
def _opened(
    case: LabelledImage, labels: Labels, folder: Folder, file: SourceFile | None
) -> Iterator[tuple[Pixels, ImageMetadata]]:
    """Open an image as `soffit predict` does, or failing that as its labels were drawn.

    A set may hold WebP or BMP files, or labels that were drawn on a photo lying on its side.
    """
    if file and file.outcome == Outcome.PENDING:
        with (
            tempfile.TemporaryDirectory(prefix="soffit-") as scratch,
            open_image(download(folder, file, Path(scratch)), Path(case.name).name) as image,
        ):
            if labels.size in ((0, 0), image.pixels.size):
                yield image.pixels, image.metadata
                return
    pixels = ArrayPixels(case.load().rgb)
    yield pixels, ImageMetadata(*pixels.size)
