"""Judges whether one bundle may take the place of another, by finding, on held-out images."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ....config.errors import BadInputError, describe
from ....config.grading import load_profile
from ....config.progress import Progress
from ....config.settings import Settings
from ....config.text import WIDE, plural, table_lines
from ....models.bundles.bundle import Bundle
from ....models.evaluation.evidence import require_enough
from ....models.inference.runtime import open_runtime
from .evaluator import Evaluator
from .figures import ByFinding, Figures
from .matching import match
from .sets import ImageSet, NoSharedClassError, holds_patches, open_set

_OVERRIDE = "--force swaps it anyway"


@dataclass(frozen=True)
class Comparison:
    """Two bundles' figures on the same images."""

    in_use: Figures
    new: Figures
    classes: tuple[str, ...]
    unjudged: tuple[str, ...]  # Classes concerned that the set does not label.

    def lines(self) -> list[str]:
        """Return both bundles' figures as lines of text."""

        def row(name: str, total: ByFinding) -> tuple[object, ...]:
            found = f"{total.found} of {total.defects}"
            return name, found, total.false, total.errors, total.suspected

        rows = [row("In use", self.in_use.total), row("New", self.new.total)]
        lines = [
            f"By finding, for {', '.join(self.classes)}, "
            f"on {plural(self.new.images, 'held-out image')}:",
            *table_lines(("Bundle", "Found", "False", "Errors", "Suspected"), rows, WIDE),
        ]
        if self.unjudged:
            lines.append(f"Not judged, for want of labels: {', '.join(self.unjudged)}")
        return lines

    def require_no_worse(self) -> None:
        """Refuse a new bundle that finds fewer real defects, or makes more errors in all."""
        old, new = self.in_use.total, self.new.total
        if new.found < old.found:
            why = f"finds fewer real defects ({new.found} against {old.found})"
        elif new.errors > old.errors:
            why = f"makes more errors ({new.errors} missed or false, against {old.errors})"
        else:
            return
        raise BadInputError(f"The new bundle {why}, so the one in use stays. {_OVERRIDE}")


def compare_bundles(
    in_use: Bundle,
    new: Bundle,
    data: Path | None,
    classes: Collection[str],
    settings: Settings,
    progress: Progress,
) -> Comparison:
    """Score both bundles for these classes on the `test` images of `data`.

    Before any scan, it raises BadInputError if there are no whole images, or too few.
    """
    images = _held_out(data, classes, new)
    _require_evidence(images)
    profile, figures = load_profile(settings.profile), []
    for bundle in (in_use, new):
        progress.stage("Loading the model")
        runtime = open_runtime(
            bundle, settings.device, settings.cache, settings.cores, settings.exact
        )
        evaluation = Evaluator(runtime, profile, cores=settings.cores).evaluate(images, progress)
        for name, reason in evaluation.failed.items():  # Both must be scored on every image.
            raise BadInputError(f"Cannot score {images.folder / name}: {reason}")
        figures.append(evaluation.figures)
    unjudged = tuple(sorted(set(classes) - images.classes))
    return Comparison(figures[0], figures[1], tuple(sorted(images.classes)), unjudged)


def _held_out(data: Path | None, classes: Collection[str], new: Bundle) -> ImageSet:
    def refusal(why: str) -> BadInputError:
        return BadInputError(
            f"A swap for {', '.join(classes)} is judged on whole images, and {why}. Give --data "
            f"with outlines, boxes or reviews. {_OVERRIDE}"
        )

    if data is None:
        raise refusal("the new head names no dataset")
    if not data.is_dir():
        raise refusal(f"there is no folder {data}")
    if holds_patches(data):
        raise refusal(f"{data} holds only patches, which say nothing of outlines")
    try:
        images = open_set(data, classes)
    except NoSharedClassError as error:
        raise refusal(f"{data} labels no such defect") from error
    parts = (*new.manifest.heads.values(), new.manifest.second_look)
    learned = {part.training.get("dataset") for part in parts if part}
    if images.split is None and str(data.resolve()) in learned:
        raise refusal(f"{data} has no 'test' images that training did not see")
    return images


def _require_evidence(images: ImageSet) -> None:
    defects, others, photos = 0, 0, set()
    for case in images.cases:
        try:
            score = match(images.read_labels(case), [])
        except (BadInputError, OSError) as error:
            raise BadInputError(f"{images.folder / case.name}: {describe(error)}") from error
        defects += len(score.defects)
        others += score.rejected + score.is_sound
        if score.defects or score.rejected or score.is_sound:
            photos.add(case.group)
    require_enough(
        images.folder,
        ("labelled things (defects, rejections, sound images)", defects + others),
        ("real defects", defects),
        len(photos),
    )
