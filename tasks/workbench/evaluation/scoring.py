"""Scores one image. It reads no file and runs no model, so stored findings will do."""

from collections.abc import Sequence
from dataclasses import replace

from .counting import count_image
from .labels import Labels
from .matching import match
from .verdicts import Graded, ImageScore


def score_image(labels: Labels, graded: Sequence[Graded]) -> ImageScore:
    """Judge an image's findings against its labels, and count what the other measures need.

    `match` alone gives the figures by finding, in less time.
    """
    sure = [each for each in graded if not each.suspected]
    return replace(match(labels, graded), counts=count_image(labels, sure))
