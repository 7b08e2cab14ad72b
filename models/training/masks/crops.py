"""Turns labelled images into an endless, seeded stream of augmented training crops."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator
from torch.utils.data import Dataset

from ...drawing import (
    beside_a_line,
    crack_path,
    draw_crack,
    draw_look_alike,
    log_uniform,
    meander,
    random_chord,
    tree_against_sky,
)
from ...manifest import PATCH_PX, Manifest
from ..augment import photograph
from ..recipe import LabelledSet
from . import labels
from .labels import Example, Examples

_HINT_CELLS = slice(8, None, 16)  # The middle pixel of each cell of the pyramid's `p16`.


class Crops(Dataset[list[Example]]):
    def __init__(self, manifest: Manifest, sets: Sequence[Examples], batch: int, seed: int) -> None:
        self.manifest, self.sets, self.batch, self.seed = manifest, sets, batch, seed
        self.shares = np.array([each.about.share for each in sets])

    def __getitem__(self, index: int) -> list[Example]:
        rng = np.random.default_rng([self.seed, index])
        return [self._crop(rng) for _ in range(self.batch)]

    def _draw(self, rng: Generator, shares: np.ndarray) -> tuple[Example, LabelledSet]:
        examples = self.sets[rng.choice(len(shares), p=shares / shares.sum())]
        whole = examples.read(int(rng.integers(len(examples.images))))
        return _cut(rng, whole, examples.about, PATCH_PX), examples.about

    def _sky(self, rng: Generator) -> Example:
        shape = (PATCH_PX, PATCH_PX)
        classes = self.manifest.defect_classes
        marks = {name: np.full(shape, labels.ABSENT, np.uint8) for name in classes}
        elements = np.full(shape, labels.BACKGROUND, np.uint8)
        return Example(tree_against_sky(rng, shape[0]), marks, elements)

    def _crop(self, rng: Generator) -> Example:
        if rng.random() < 0.025:
            sky = self._sky(rng)
            return replace(sky, rgb=photograph(rng, sky.rgb))
        crop, labelled = self._draw(rng, self.shares)
        rgb = crop.rgb.astype(np.float32)
        if "crack" in crop.marks and not labelled.background and crop.severity < 0:
            sound = not (crop.marks["crack"] > labels.LIKELY_ABSENT).any()
            if rng.random() < (0.55 if labelled.close_up and sound else 0.12):
                _add_crack(rng, rgb, crop)
        for _ in range(2):
            if rng.random() < (0.4 if labelled.close_up else 0.06):
                draw_look_alike(rng, rgb)
        placed = all((marks != labels.SOMEWHERE).all() for marks in crop.marks.values())
        if placed and rng.random() < (0.25 if labelled.close_up else 0.12):
            scenery = np.array([6 if each.about.background else 1 for each in self.sets])
            other = (
                self._sky(rng) if rng.random() < 0.15 else self._draw(rng, self.shares * scenery)[0]
            )
            _abut(rng, rgb, crop, other)
        return replace(crop, rgb=photograph(rng, rgb))


def _cut(rng: Generator, whole: Example, labelled: LabelledSet, side_px: int) -> Example:
    height, width = whole.rgb.shape[:2]
    scale = log_uniform(rng, min(labelled.scale), max(labelled.scale))
    if not labelled.close_up and rng.random() < 0.1:  # Clutter as a 20 MP photo shows it.
        scale *= 2.5
    # A whole photo is never upside down, and which way is up helps to tell a leak or a deck.
    upright = not (labelled.close_up or labelled.background) and rng.random() < 0.75
    angle = (0 if upright else 90 * rng.integers(4)) + rng.normal(0, 12) * (rng.random() < 0.5)
    slack = np.abs(np.array([width, height]) - side_px / scale) / 2
    centre = np.array([width - 1, height - 1]) / 2 + rng.uniform(-slack, slack)
    matrix = cv2.getRotationMatrix2D(centre.tolist(), float(angle), scale)
    matrix[:, 2] += (side_px - 1) / 2 - centre
    if rng.random() < 0.5:
        matrix[0] = (0, 0, side_px - 1) - matrix[0]

    def warp(pixels: np.ndarray, flags: int = cv2.INTER_NEAREST) -> np.ndarray:
        size = (side_px, side_px)
        return cv2.warpAffine(pixels, matrix, size, flags=flags, borderMode=cv2.BORDER_REFLECT)

    marks = {name: warp(plane) for name, plane in whole.marks.items()}
    for name, plane in marks.items():
        somewhere = plane == labels.SOMEWHERE
        # With much of the box or tile cut away, the defect may have gone with it.
        if somewhere.sum() < 0.5 * scale**2 * (whole.marks[name] == labels.SOMEWHERE).sum():
            plane[somewhere] = labels.UNKNOWN
    hints = None if whole.hints is None else _hints_under(whole.hints, matrix, (width, height))
    rgb = warp(whole.rgb, cv2.INTER_LINEAR)
    return Example(rgb, marks, warp(whole.elements), whole.severity, hints)


def _hints_under(hints: np.ndarray, matrix: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    middles = np.arange(PATCH_PX)[_HINT_CELLS]
    points = np.dstack(np.meshgrid(middles, middles)).astype(np.float32)
    places = (cv2.transform(points, cv2.invertAffineTransform(matrix)) + 0.5) / size * len(hints)
    x, y = (places - 0.5).astype(np.float32).transpose(2, 0, 1).copy()
    return cv2.remap(hints.astype(np.float32), x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)


def _add_crack(rng: Generator, rgb: np.ndarray, crop: Example) -> None:
    marks = crop.marks["crack"]
    if (marks == labels.SOMEWHERE).any():
        return
    roughness = rng.uniform(0.09, 0.24)
    ends, smooth = random_chord(rng, len(rgb)), rng.random() < 0.4
    paths = [meander(rng, *ends) if smooth else crack_path(rng, *ends, roughness)]
    if rng.random() < 0.3:
        fork = paths[0][rng.integers(len(paths[0]))]
        paths.append(crack_path(rng, fork, fork + rng.normal(0, 70, 2), roughness))
    width_px = log_uniform(rng, 0.6, 16 if smooth else 9)
    darkness = log_uniform(rng, max(0.13, 0.24 / width_px, min(width_px / 20, 0.4)), 0.92)
    unevenness = rng.random() ** 2 if smooth else rng.uniform(0.3, 1)
    for path in paths:
        marks[draw_crack(rng, rgb, path, width_px, darkness, unevenness) > 0.3] = labels.PRESENT
        cv2.polylines(marks, [np.rint(path).astype(np.int32)], False, labels.PRESENT, 2)
    crop.elements[(crop.elements == labels.BACKGROUND) & (marks == labels.PRESENT)] = (
        labels.NO_ELEMENT
    )


def _abut(rng: Generator, rgb: np.ndarray, crop: Example, other: Example) -> None:
    """Put another scene beside this one: an edge is no crack, and a deck has ground beside it."""
    beyond = beside_a_line(rng, len(rgb)) > 0
    rgb[beyond] = other.rgb[beyond]
    if crop.hints is not None:
        crop.hints[beyond[_HINT_CELLS, _HINT_CELLS]] = 0
    crop.elements[beyond] = other.elements[beyond]
    for name, marks in crop.marks.items():
        theirs = other.marks[name][beyond]
        marks[beyond] = np.where(theirs == labels.SOMEWHERE, labels.UNKNOWN, theirs)
