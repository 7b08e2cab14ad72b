"""Scores two heads for severity or elements on the same patches."""

from collections import Counter
from pathlib import Path

from ...config.progress import Progress
from ..bundles.bundle import Bundle
from ..datasets.dataset import open_dataset
from ..datasets.formats import read_labelled
from .evidence import require_enough
from .metrics import measure
from .scoring import Scorer


def compare_heads(
    in_use: tuple[Bundle, str], new: tuple[Bundle, str], data: Path, progress: Progress
) -> tuple[int, float, float]:
    """Return how many test patches both heads know, and the balanced accuracy of each.

    Raises BadInputError if those patches are too few to go by.
    """
    samples = open_dataset(data).split("test")
    labels = {sample.label for sample in samples}
    scorers = [Scorer(bundle, labels, head) for bundle, head in (in_use, new)]
    samples = [each for each in samples if all(each.label in scorer.classes for scorer in scorers)]
    photos = {data.resolve() / image.name: image.group for image in read_labelled(data)[1]}
    commonest = max(Counter(each.label for each in samples).values(), default=0)
    require_enough(
        data,
        ("patches", len(samples)),
        ("patches not of the commonest class", len(samples) - commonest),
        len({photos[each.path] for each in samples}),
    )
    old, newer = (measure(each.answer(samples, progress)).balanced_accuracy for each in scorers)
    return len(samples), old, newer
