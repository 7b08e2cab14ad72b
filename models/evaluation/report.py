"""Writes the HTML report of an evaluation on patches."""

from itertools import chain, zip_longest
from pathlib import Path

import cv2
import numpy as np
from markupsafe import Markup

from ..bundles.manifest import BACKGROUND
from .html_page import Picture, data_url, write_page
from .metrics import Scores
from .scoring import Answers, Scorer

_WRONG, _RIGHT = 18, 12  # Pictures in each gallery.
_CAPTION = Markup("Labelled <b>{}</b>, answered <b>{}</b> ({:.2f})")


def _picture(scorer: Scorer, answers: Answers, index: int) -> Picture:
    sample, predicted = answers.samples[index], answers.classes[answers.predicted[index]]
    # For "nothing here", show the defect that came nearest.
    others = [n for n, name in enumerate(answers.classes) if name != BACKGROUND]
    nearest = answers.classes[max(others, key=lambda n: answers.scores[index, n])]
    mapped = next(name for name in (predicted, sample.label, nearest) if name != BACKGROUND)
    rgb = sample.read()
    heat = cv2.resize(scorer.activation(sample, mapped), rgb.shape[1::-1])
    if predicted == BACKGROUND:  # Grad-CAM has no scale of its own.
        score = answers.scores[index, answers.classes.index(mapped)]
        heat *= min(2 * score / (heat.max() + 1e-9), 1)
    colours = cv2.applyColorMap(cv2.convertScaleAbs(heat, alpha=255), cv2.COLORMAP_INFERNO)
    heated = cv2.addWeighted(rgb, 0.45, colours[..., ::-1], 0.55, 0)
    caption = _CAPTION.format(sample.label, predicted, float(answers.confidence[index]))
    return Picture(caption, f"Map: {mapped} · {sample.path.name}", data_url(rgb), data_url(heated))


def _gallery(answers: Answers, chosen: np.ndarray, count: int) -> list[int]:
    """Choose the most confident patches, taking each pair of true and predicted class in turn."""
    by_pair: dict[tuple[int, int], list[int]] = {}
    for index in sorted(np.flatnonzero(chosen), key=lambda i: -answers.confidence[i]):
        by_pair.setdefault((answers.truth[index], answers.predicted[index]), []).append(int(index))
    turns = chain.from_iterable(zip_longest(*sorted(by_pair.values(), key=len, reverse=True)))
    return [index for index in turns if index is not None][:count]


def write_report(
    path: Path, about: dict[str, str], scorer: Scorer, answers: Answers, scores: Scores
) -> None:
    """Write the scores, with galleries of wrong and right answers, as HTML."""
    right = answers.truth == answers.predicted
    galleries = {
        name: [_picture(scorer, answers, index) for index in _gallery(answers, chosen, count)]
        for name, chosen, count in (("wrong", ~right, _WRONG), ("right", right, _RIGHT))
    }
    template = Path(__file__).with_name("report.html")
    write_page(path, template, about=about, answers=answers, scores=scores, **galleries)
