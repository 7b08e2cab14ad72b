"""The evaluation as one HTML file that needs no network."""

import base64
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

import cv2
import jinja2
import numpy as np

from ..bundles.manifest import BACKGROUND
from .metrics import Scores
from .scoring import Answers, Scorer

_WRONG, _RIGHT = 18, 12  # Pictures in each gallery.


@dataclass(frozen=True)
class Picture:
    file: str
    truth: str
    said: str
    score: float
    mapped: str  # The class whose activation is shown.
    plain: str  # As data URLs.
    heated: str


def _data_url(rgb: np.ndarray) -> str:
    encoded = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.tobytes()).decode()}"


def _picture(scorer: Scorer, answers: Answers, index: int) -> Picture:
    sample, said = answers.samples[index], answers.classes[answers.said[index]]
    # For "nothing here", show the defect that came nearest.
    others = [n for n, name in enumerate(answers.classes) if name != BACKGROUND]
    nearest = answers.classes[max(others, key=lambda n: answers.scores[index, n])]
    mapped = next(name for name in (said, sample.label, nearest) if name != BACKGROUND)
    rgb = sample.read()
    heat = cv2.resize(scorer.activation(sample, mapped), rgb.shape[1::-1])
    if said == BACKGROUND:  # Grad-CAM has no scale of its own.
        heat *= min(
            2 * answers.scores[index, answers.classes.index(mapped)] / (heat.max() + 1e-9), 1
        )
    colours = cv2.applyColorMap(cv2.convertScaleAbs(heat, alpha=255), cv2.COLORMAP_INFERNO)
    heated = cv2.addWeighted(rgb, 0.45, colours[..., ::-1], 0.55, 0)
    score = float(answers.scores[index, answers.said[index]])
    return Picture(
        sample.path.name, sample.label, said, score, mapped, _data_url(rgb), _data_url(heated)
    )


def _gallery(answers: Answers, chosen: np.ndarray, count: int) -> list[int]:
    """The surest first, taking each pair of true and given class in turn."""
    piles: dict[tuple[int, int], list[int]] = {}
    for index in sorted(np.flatnonzero(chosen), key=lambda i: -answers.scores[i, answers.said[i]]):
        piles.setdefault((answers.truth[index], answers.said[index]), []).append(int(index))
    turns = chain.from_iterable(zip_longest(*sorted(piles.values(), key=len, reverse=True)))
    return [index for index in turns if index is not None][:count]


def write_report(
    path: Path, about: dict[str, str], scorer: Scorer, answers: Answers, scores: Scores
) -> None:
    right = answers.truth == answers.said
    galleries = {
        name: [_picture(scorer, answers, index) for index in _gallery(answers, chosen, count)]
        for name, chosen, count in (("wrong", ~right, _WRONG), ("right", right, _RIGHT))
    }
    source = Path(__file__).with_name("report.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    page = template.render(about=about, answers=answers, scores=scores, **galleries)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, "utf-8", "replace")
