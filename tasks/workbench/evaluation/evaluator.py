"""Scans a set's images as `soffit predict` does, and scores each as soon as it is scanned."""

import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ....config.errors import BadInputError, describe
from ....config.grading import Profile
from ....config.progress import FileProgress, Progress
from ....infra.storage import Folder
from ....models.inference.devices import core_count, files_at_once
from ....models.inference.runtime import Runtime
from ....models.inference.sliding_window import ArrayPixels, Pixels
from ....schemas.values import Finding, ImageMetadata, Outcome, Overrides, SourceFile
from ...assess.image_grading import PlacedFinding, grade_image
from ...georeference.ancillary.local import local_resolver
from ...georeference.ancillary.resolver import Resolver
from ...ingest.discovery import discover, download
from ...inventory.materials import Material
from ...raster.reader import open_image
from ...scan.findings import detect_and_measure
from .counting import count_elements
from .elements import element_map
from .figures import Figures, Tally
from .gallery import MOST_PICTURES, Galleries, Picture, cut_pictures
from .labels import Labels
from .scoring import score_image
from .sets import Case, ImageSet
from .verdicts import Graded, ImageScore

_LEAST_PICTURES_EACH = 3


@dataclass(frozen=True)
class Scored:
    """One image, with all its findings, of scored classes or not."""

    case: Case
    labels: Labels
    graded: list[Graded]
    score: ImageScore


@dataclass(frozen=True)
class Evaluation:
    """What a bundle scored on a set."""

    bundle: str
    images: ImageSet
    figures: Figures
    galleries: Galleries
    failed: dict[str, str]  # Images that are in no figure, with the reason.


@dataclass(frozen=True)
class _Files:
    """A set's folder as `soffit predict` sees it."""

    folder: Folder
    by_uri: dict[str, SourceFile]
    context: Resolver


@dataclass(frozen=True)
class Evaluator:
    """`gsd_mm` and `material` outrank what the images and the files beside them tell."""

    runtime: Runtime
    profile: Profile
    gsd_mm: float | None = None
    material: str | None = None

    def evaluate(
        self,
        images: ImageSet,
        progress: Progress,
        on_image: Callable[[Scored], None] | None = None,
    ) -> Evaluation:
        """Scan and score a set. `on_image` is called for each image, in order, in this thread."""
        progress.stage(f"Scanning with {self.runtime.name}", len(images.cases))
        tally, galleries, failed = Tally(), Galleries(), {}
        for case, result in self._results(images, progress):
            if isinstance(result, str):
                failed[case.name] = result
                continue
            scored, pictures = result
            tally.add(scored.score)
            galleries.add(pictures)
            if on_image:
                on_image(scored)
        if len(failed) == len(images.cases):
            name, reason = next(iter(failed.items()))
            raise BadInputError(f"No image of {images.folder} could be scored. {name}: {reason}")
        return Evaluation(self.runtime.bundle.id, images, tally.figures(), galleries, failed)

    def _results(
        self, images: ImageSet, progress: Progress
    ) -> Iterator[tuple[Case, tuple[Scored, list[Picture]] | str]]:
        folder, workers = Folder(images.folder), files_at_once(core_count())
        listed = {file.uri: file for file in discover(folder.entries())}
        with (
            local_resolver([folder], list(listed.values())) as context,
            ThreadPoolExecutor(workers) as pool,
        ):
            files, running = _Files(folder, listed, context), []
            for case in images.cases:
                share = FileProgress(progress)
                running.append((case, pool.submit(self._attempt, case, images, files, share)))
                if len(running) > 2 * workers:  # Finished images hold their masks until taken.
                    done, future = running.pop(0)
                    yield done, future.result()
            yield from ((case, future.result()) for case, future in running)

    def _attempt(
        self, case: Case, images: ImageSet, files: _Files, progress: FileProgress
    ) -> tuple[Scored, list[Picture]] | str:
        try:
            return self._score(case, images, files, progress)
        except Exception as error:  # noqa: BLE001 - One bad file never stops the rest.
            return describe(error)
        finally:
            progress.finish()

    def _score(
        self, case: Case, images: ImageSet, files: _Files, progress: FileProgress
    ) -> tuple[Scored, list[Picture]]:
        labels, uri = case.labels(), str(files.folder.path / case.name)
        with _opened(case, labels, files.folder, files.by_uri.get(uri)) as (pixels, metadata):
            graded = self._grade(
                detect_and_measure(pixels, self.runtime, progress), uri, metadata, files.context
            )
            score = score_image(labels, graded)
            if images.elements:
                names = self.runtime.bundle.manifest.role_classes("elements")
                score.counts.update(
                    count_elements(labels, names, element_map(pixels, self.runtime))
                )
            most = max(2 * MOST_PICTURES // len(images.cases), _LEAST_PICTURES_EACH)
            pictures = cut_pictures(case.name, pixels, labels, score, most)
        return Scored(case, labels, graded, score), pictures

    def _grade(
        self, found: list[Finding], uri: str, metadata: ImageMetadata, context: Resolver
    ) -> list[Graded]:
        with context.lock:
            georeferenced = context.georeference(uri, metadata, Overrides(gsd_mm=self.gsd_mm))
            spots = [georeferenced.placement.locate(each.outline) for each in found]
        if georeferenced.unread_notes:
            raise BadInputError(georeferenced.unread_notes)
        name = self.material or georeferenced.notes.material
        material = Material(name, "user") if name else None
        placed = [
            PlacedFinding(each, spot.scale, material)
            for each, spot in zip(found, spots, strict=True)
        ]
        return list(map(Graded, found, grade_image(placed, self.profile, metadata.focal_px)))


@contextmanager
def _opened(
    case: Case, labels: Labels, folder: Folder, file: SourceFile | None
) -> Iterator[tuple[Pixels, ImageMetadata]]:
    """As `soffit predict` reads it. Failing that, as its labels were drawn.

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
