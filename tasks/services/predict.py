"""Scans files into `findings.json`, with no database and no Prefect."""

import json
import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...config.errors import BadInputError, describe
from ...config.grading import Profile
from ...config.progress import FileProgress, Progress
from ...config.text import counts_text
from ...infra.storage import Folder
from ...models.inference.devices import core_count, files_at_once
from ...models.inference.runtime import Runtime
from ...schemas.values import Outcome, Overrides, SourceFile
from ..assess.image_grading import PlacedFinding, grade_image
from ..georeference.ancillary.local import local_resolver
from ..georeference.ancillary.resolver import Resolver
from ..ingest.discovery import discover, download
from ..inventory.materials import Material
from ..publish.evidence.overlay import reduced_copy, write_overlay
from ..publish.export import coco
from ..publish.formatting import uncounted_lines
from ..raster.reader import NotImageryError, open_image
from ..scan.findings import detect_and_measure


@dataclass(frozen=True)
class Input:
    name: str  # From the folder that all the paths share.
    folder: Folder
    file: SourceFile


@dataclass(frozen=True)
class Prediction:
    name: str
    outcome: Outcome
    reason: str | None = None
    size: tuple[int, int] = (0, 0)
    annotations: list[tuple[str, dict[str, Any]]] = field(default_factory=list)  # With their class.


def list_inputs(paths: Sequence[Path], out: Path) -> list[Input]:
    folders = [Folder(path, ignore=out.resolve() / "overlays") for path in paths]
    for folder in folders:
        folder.check()
    root = os.path.commonpath([f.path if f.path.is_dir() else f.path.parent for f in folders])
    inputs = {
        file.uri: Input(Path(os.path.relpath(file.uri, root)).as_posix(), folder, file)
        for folder in folders
        for file in discover(folder.entries())
    }
    if all(each.file.outcome == Outcome.SKIPPED for each in inputs.values()):
        why = "".join(f". {each.name}: {each.file.reason}" for each in list(inputs.values())[:1])
        raise BadInputError(
            f"No JPEG, PNG or TIFF image to scan in {', '.join(map(str, paths))}{why}"
        )
    return list(inputs.values())


@dataclass(frozen=True)
class Predictor:
    runtime: Runtime
    profile: Profile
    stated: Overrides
    out: Path
    overlays: bool

    def predict(self, inputs: Sequence[Input], progress: Progress) -> list[Prediction]:
        self.out.mkdir(parents=True, exist_ok=True)
        count = sum(each.file.outcome == Outcome.PENDING for each in inputs)
        progress.stage(f"Scanning with {self.runtime.name}", count)
        folders = list(dict.fromkeys(each.folder for each in inputs))
        with (
            local_resolver(folders, [each.file for each in inputs]) as context,
            ThreadPoolExecutor(files_at_once(core_count())) as pool,
        ):
            results = list(
                pool.map(lambda i: self._attempt(i, context, FileProgress(progress)), inputs)
            )
        draft = self.out / "findings.json.part"
        draft.write_text(json.dumps(self._document(results), allow_nan=False))
        draft.replace(draft.with_suffix(""))
        return results

    def _attempt(self, source: Input, context: Resolver, progress: FileProgress) -> Prediction:
        if source.file.outcome != Outcome.PENDING:
            return Prediction(source.name, source.file.outcome, source.file.reason)
        try:
            return self._scan(source, context, progress)
        except NotImageryError as error:
            return Prediction(source.name, Outcome.SKIPPED, str(error))
        except Exception as error:  # noqa: BLE001 - One bad file never stops the rest.
            return Prediction(source.name, Outcome.FAILED, describe(error))
        finally:
            progress.finish()

    def _scan(self, source: Input, context: Resolver, progress: FileProgress) -> Prediction:
        with (
            tempfile.TemporaryDirectory(prefix=".soffit-", dir=self.out) as scratch,
            open_image(
                download(source.folder, source.file, Path(scratch)), Path(source.name).name
            ) as image,
        ):
            found = detect_and_measure(image.pixels, self.runtime, progress)
            picture = reduced_copy(image.pixels) if self.overlays else None
        with context.lock:
            georeferenced = context.georeference(source.file.uri, image.metadata, self.stated)
            spots = [georeferenced.placement.locate(each.outline) for each in found]
        if georeferenced.unread_notes:
            raise BadInputError(georeferenced.unread_notes)
        notes = georeferenced.notes
        material = Material(notes.material, "user") if notes.material else None
        placed = [
            PlacedFinding(each, spot.scale, material)
            for each, spot in zip(found, spots, strict=True)
        ]
        grades = grade_image(placed, self.profile, image.metadata.focal_px)
        if picture is not None:
            path = self.out / "overlays" / f"{source.name}.jpg"
            write_overlay(picture, image.pixels.size, found, grades, path)
        annotations = []
        for each, spot, graded in zip(found, spots, grades, strict=True):
            named = replace(each, element=notes.element or each.element)
            annotations.append((each.defect_class, coco.annotation(named, spot, graded)))
        return Prediction(source.name, Outcome.DONE, None, image.pixels.size, annotations)

    def _document(self, results: Sequence[Prediction]) -> dict[str, Any]:
        classes = {name: n for n, name in enumerate(self.runtime.bundle.manifest.defect_classes, 1)}
        done = dict(enumerate((each for each in results if each.outcome == Outcome.DONE), 1))
        found = ((image, *each) for image, result in done.items() for each in result.annotations)
        return {
            "info": {"description": "Soffit findings", "bundle": self.runtime.bundle.id},
            "categories": [{"id": number, "name": name} for name, number in classes.items()],
            "images": [
                {"id": image, "file_name": each.name, "width": each.size[0], "height": each.size[1]}
                for image, each in done.items()
            ],
            "annotations": [
                {"id": number, "image_id": image, "category_id": classes[name], **fields}
                for number, (image, name, fields) in enumerate(found, 1)
            ],
            "not_scanned": [
                {"file_name": each.name, "outcome": each.outcome, "reason": each.reason}
                for each in results
                if each.outcome != Outcome.DONE
            ],
        }


def finding_lines(results: Sequence[Prediction]) -> Iterator[str]:
    """Say how many findings count, by class, and how many do not, as a run's summary does."""
    found = [annotation for each in results for annotation in each.annotations]
    counted = Counter(name for name, fields in found if fields["counted"])
    uncounted = sum(bool(fields["uncounted_because"]) for _, fields in found)
    yield f"Findings: {counts_text(dict(counted.most_common()))}"
    yield from uncounted_lines(
        len(found) - counted.total() - uncounted, "finding", uncounted, "findings.json"
    )
