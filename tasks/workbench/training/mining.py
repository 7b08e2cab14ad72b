"""Scans labelled images, and keeps each proposal's features with what the labels say of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import shapely
from numpy.random import Generator
from shapely import MultiPolygon

from ....config.progress import Progress
from ....models.datasets.labelled import resize_labels
from ....models.datasets.synthetic import crack_path, log_uniform, random_chord
from ....models.inference.runtime import Runtime
from ....models.inference.sliding_window import ArrayPixels, resize, scan
from ....models.inference.tiling import Box
from ....models.training.augment import vary_camera
from ....models.training.second_look import Mined
from ....models.training.segmentation import labels
from ....models.training.segmentation.crops import Crops
from ....models.training.segmentation.labels import Example, Examples
from ...detect.second_look import evidence_of
from ...detect.vectorize import Proposal, vectorize
from ...detect.views import cover_of, features_of, views_of
from ...geometry.polygons import as_multipolygon

_MOST_IN_AN_IMAGE = 4
_COLLAGE_SHARE = 0.2  # Of the pictures: training crops, with drawn cracks and pasted spalls.
_SCALES = (0.35, 2.0)
_NEAR_CRACK_PX, _NEAR_AREA_PX = 12, 4  # How far a label reaches.
_REAL, _FALSE = 0.5, 0.15  # Shares of a proposal that are near a label.


@dataclass(frozen=True)
class _Picture:
    example: Example
    source: tuple[int, int] | None = None  # Its set and its image, unless it is a collage.
    scale: float = 1.0
    outdoors: bool = False


def mine_varied(
    runtime: Runtime, sets: Sequence[Examples], count: int, seed: int, progress: Progress
) -> list[Mined]:
    """Mine `count` pictures, drawn at many scales and exposures, for the second look to learn."""
    progress.stage("Mining the scan's findings", count)
    collages = Crops(sets[0].manifest, sets, 1, seed)
    # The scan errs outdoors, and every close-up is much like the next.
    shares = np.array([s.config.share * (1 if s.config.close_up else 2) for s in sets])
    mined = []
    for number in range(count):
        rng = np.random.default_rng([seed, number, 1])
        if rng.random() < _COLLAGE_SHARE:
            picture = _Picture(collages.batch(number)[0])
        else:
            picture = _varied(rng, sets, int(rng.choice(len(sets), p=shares / shares.sum())))
        mined += _mine(runtime, picture, rng)
        progress.advance(1)
    return mined


def mine_plain(runtime: Runtime, sets: Sequence[Examples], progress: Progress) -> list[Mined]:
    """Mine every image as it is, to calibrate on."""
    progress.stage("Scanning the validation images", sum(len(each.images) for each in sets))
    mined = []
    for number, examples in enumerate(sets):
        for index in range(len(examples.images)):
            mined += _mine(runtime, _Picture(examples.read(index), (number, index)), None)
            progress.advance(1)
    return mined


def _varied(rng: Generator, sets: Sequence[Examples], number: int) -> _Picture:
    examples, config = sets[number], sets[number].config
    index = int(rng.choice(len(examples.images), p=examples.chances))
    example, scale = examples.read(index), 1.0
    if rng.random() < 0.5:
        scale = float(np.clip(log_uniform(rng, min(config.scale), max(config.scale)), *_SCALES))
    if not config.close_up and rng.random() < 0.2:  # As a frame of 20 MP shows it at full size.
        scale = _SCALES[1]
    size = (round(example.rgb.shape[1] * scale), round(example.rgb.shape[0] * scale))
    rgb = resize(example.rgb, size) if scale < 1 else cv2.resize(example.rgb, size)
    if rng.random() < 0.5:
        rgb = vary_camera(rng, rgb.astype(np.float32))
    example = example.with_planes(rgb, partial(resize_labels, size=size))
    return _Picture(example, (number, index), scale, outdoors=not config.close_up)


def _mine(runtime: Runtime, picture: _Picture, rng: Generator | None) -> Iterator[Mined]:
    """Mine every proposal; or with `rng` only a few, and at times a place not proposed."""
    pixels = ArrayPixels(picture.example.rgb)
    proposals = vectorize(scan(pixels, runtime), runtime.bundle.manifest, pixels)
    strongest = {each.finding.defect_class: each for each in reversed(proposals)}
    places: list[tuple[MultiPolygon, bool, Proposal | None]] = [
        (each.finding.outline, each.finding.defect_class == "crack", each) for each in proposals
    ]
    if rng:
        places = [places[n] for n in rng.permutation(len(places))[:_MOST_IN_AN_IMAGE]]
        if picture.outdoors and len(places) < 2:
            places += [(*_random_place(rng, pixels.size), None)]

    kept, views = [], []
    for outline, is_crack, proposal in places:
        name = proposal.finding.defect_class if proposal else None
        mask = cover_of(outline, Box(0, 0, *pixels.size), pixels.size) > 0
        if not mask.any():
            continue
        boxed = {name} if name and strongest[name] is proposal else set()
        truth = _truth(picture.example, mask, boxed)
        if name is None or name in truth:
            kept.append((proposal, mask, truth))
            views.append(views_of(outline, is_crack, pixels.size)[0])
    for (proposal, mask, truth), row in zip(kept, features_of(views, pixels, runtime), strict=True):
        left, top, width, height = np.divide(cv2.boundingRect(mask.view(np.uint8)), picture.scale)
        yield Mined(
            row.astype(np.float16),
            proposal and evidence_of(proposal.finding, proposal.reduction, pixels.size),
            truth,
            picture.example.severity,
            picture.source,
            Box(int(left), int(top), int(left + width) + 1, int(top + height) + 1),
        )


def _random_place(rng: Generator, size: tuple[int, int]) -> tuple[MultiPolygon, bool]:
    """Return a random line or blob, and whether it is a line."""
    is_line = rng.random() < 0.3
    if is_line:
        path = crack_path(rng, *random_chord(rng, min(size)), 0.15)
        shape = shapely.LineString(path).buffer(rng.uniform(2, 6), 2)
    else:
        centre = rng.uniform(0.25, 0.75, 2) * size
        corners = centre + rng.normal(0, log_uniform(rng, 15, 90), (6, 2))
        shape = shapely.MultiPoint(corners).convex_hull
    return as_multipolygon(shape & shapely.box(0, 0, *size)), is_line


def _truth(example: Example, mask: np.ndarray, boxed: set[str]) -> dict[str, tuple[bool, float]]:
    """Return, for each class that the labels settle, whether it is there and how far to trust it.

    A box or a tile vouches only for the classes in `boxed`, of which this is the best proposal.
    """
    truth = {}
    for name, marks in example.marks.items():
        side = 2 * (_NEAR_CRACK_PX if name == "crack" else _NEAR_AREA_PX) + 1
        reach = np.ones((side, side), np.uint8)
        near, outlined = (
            cv2.dilate(where.view(np.uint8), reach)[mask].mean()
            for where in (marks >= labels.PRESENT, marks == labels.PRESENT)
        )
        if outlined >= _REAL or (near >= _REAL and name in boxed):
            truth[name] = True, 1.0
        elif near <= _FALSE and (marks[mask] != labels.UNKNOWN).mean() > 1 - _FALSE:
            truth[name] = False, float(np.take(labels.WEIGHTS, marks[mask]).mean())
    return truth
