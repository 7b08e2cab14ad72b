"""Turns labelled images into an endless, seeded stream of augmented training crops."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.random import Generator
from torch.utils.data import Dataset

from ...bundles.manifest import PATCH_PX, Manifest, Role
from ...datasets.synthetic import (
    beside_a_line,
    crack_net,
    crack_path,
    draw_cracks,
    draw_look_alike,
    log_uniform,
    meander,
    random_chord,
    smooth_noise,
    tree_against_sky,
)
from ...inference.tiling import Box
from ..augment import photograph
from ..recipe import LabelledSet
from . import labels
from .collage import lay_over, paste_spall, put_beside
from .labels import Example, Examples

T = TypeVar("T")
_FAR = 0.5  # Below this enlargement, a labelled crack may be too fine to show.
_MISTAKE_SHARE = 0.2  # Of the crops, once a model's mistakes are known.
_PASTED_SCALE = (0.12, 0.6)


class Cut(NamedTuple):
    example: Example
    mirrored: np.ndarray  # Where the crop runs past its photo.


class Crops(Dataset[list[Example]]):
    def __init__(self, manifest: Manifest, sets: Sequence[Examples], batch: int, seed: int) -> None:
        self.manifest, self.sets, self.batch, self.seed = manifest, sets, batch, seed
        self.shares = np.array([each.about.share for each in sets])
        images = [(each, index) for each in sets for index in range(len(each.images))]
        by_set = ([(s, n) for n in range(len(s.images)) if s.folder_of(n).look_alike] for s in sets)
        self.look_alikes = [each for each in by_set if each]
        self.lenders = [(each, n) for each, n in images if each.about.lends_spalls]
        self.mistakes = [(each, n) for each, n in images if each.mistakes.get(n)]

    def __getitem__(self, index: int) -> list[Example]:
        rng = np.random.default_rng([self.seed, index])
        return [self._crop(rng) for _ in range(self.batch)]

    def _draw(self, rng: Generator, shares: np.ndarray) -> tuple[Cut, LabelledSet]:
        examples = self.sets[rng.choice(len(shares), p=shares / shares.sum())]
        whole = examples.read(int(rng.choice(len(examples.images), p=examples.chances)))
        return _cut(rng, whole, examples.about), examples.about

    def _mistake(self, rng: Generator) -> tuple[Cut, LabelledSet]:
        examples, index = _one_of(rng, self.mistakes)
        around = _one_of(rng, examples.mistakes[index])
        return _cut(rng, examples.read(index), examples.about, around), examples.about

    def _sky(self, rng: Generator) -> Example:
        shape = (PATCH_PX, PATCH_PX)
        classes = self.manifest.defect_classes
        marks = {name: np.full(shape, labels.ABSENT, np.uint8) for name in classes}
        surface: dict[Role, np.ndarray] = {
            role: np.full(shape, labels.BACKGROUND, np.uint8) for role in labels.SURFACE_ROLES
        }
        return Example(tree_against_sky(rng, shape[0]), marks, surface)

    def _elsewhere(self, rng: Generator) -> Example:
        """A crop to put beside another, most often of what lies around a bridge."""
        if rng.random() < 0.12:
            return self._sky(rng)
        outdoors = [4 if each.about.background or each.about.tile_px else 1 for each in self.sets]
        return self._draw(rng, self.shares * outdoors)[0].example

    def _crop(self, rng: Generator) -> Example:
        if rng.random() < 0.015:
            sky = self._sky(rng)
            return replace(sky, rgb=photograph(rng, sky.rgb))
        again = self.mistakes and rng.random() < _MISTAKE_SHARE
        (crop, mirrored), labelled = self._mistake(rng) if again else self._draw(rng, self.shares)
        rgb, graded = crop.rgb.astype(np.float32), crop.severity >= 0
        if not labelled.close_up and mirrored.mean() > 0.25 and rng.random() < 0.7:
            put_beside(rgb, crop, self._elsewhere(rng), mirrored)
        if self.lenders and not graded and rng.random() < 0.14:
            lender, index = _one_of(rng, self.lenders)
            small = replace(lender.about, scale=_PASTED_SCALE, close_up=True)
            materials = self.manifest.role_classes("materials")
            paste_spall(rgb, crop, *_cut(rng, lender.read(index), small), materials)
        on_structure = (crop.surface["materials"] != labels.BACKGROUND).mean() > 0.5
        if "crack" in crop.marks and on_structure and not graded:
            sound = not (crop.marks["crack"] > labels.LIKELY_ABSENT).any()
            if rng.random() < (0.5 if labelled.close_up and sound else 0.22):
                add_crack(rng, rgb, crop)
        for _ in range(2):
            if rng.random() < (0.3 if labelled.close_up else 0.06):
                draw_look_alike(rng, rgb)
        if self.look_alikes and rng.random() < (0.3 if labelled.close_up else 0.05):
            examples, index = _one_of(rng, _one_of(rng, self.look_alikes))
            lay_over(rng, rgb, crop, _cut(rng, examples.read(index), examples.about).example)
        placed = all((marks != labels.SOMEWHERE).all() for marks in crop.marks.values())
        if placed and rng.random() < (0.25 if labelled.close_up else 0.1):
            put_beside(rgb, crop, self._elsewhere(rng), beside_a_line(rng, len(rgb)) > 0)
        return replace(crop, rgb=photograph(rng, rgb))


def _one_of(rng: Generator, choices: Sequence[T]) -> T:
    return choices[int(rng.integers(len(choices)))]


def _cut(rng: Generator, whole: Example, labelled: LabelledSet, around: Box | None = None) -> Cut:
    height, width = whole.rgb.shape[:2]
    scale = log_uniform(rng, min(labelled.scale), max(labelled.scale))
    if not labelled.close_up and rng.random() < 0.1:  # Clutter as a 20 MP photo shows it.
        scale *= 2.5
    # A whole photo is never upside down, and which way is up helps to tell a leak or a deck.
    upright = not (labelled.close_up or labelled.background) and rng.random() < 0.75
    angle = (0 if upright else 90 * rng.integers(4)) + rng.normal(0, 12) * (rng.random() < 0.5)
    slack = np.abs(np.array([width, height]) - PATCH_PX / scale) / 2
    middle = np.array([width - 1, height - 1]) / 2
    centre = middle + rng.uniform(-slack, slack)
    if around:
        aim = rng.uniform(around.edges[:2], around.edges[2:]) + rng.normal(0, 25 / scale, 2)
        centre = np.clip(aim, middle - slack, middle + slack)
    matrix = cv2.getRotationMatrix2D(centre.tolist(), float(angle), scale)
    matrix[:, 2] += (PATCH_PX - 1) / 2 - centre
    if rng.random() < 0.5:
        matrix[0] = (0, 0, PATCH_PX - 1) - matrix[0]

    def warp(
        pixels: np.ndarray, flags: int = cv2.INTER_NEAREST, border: int = cv2.BORDER_REFLECT
    ) -> np.ndarray:
        return cv2.warpAffine(pixels, matrix, (PATCH_PX,) * 2, flags=flags, borderMode=border)

    marks = {name: warp(plane) for name, plane in whole.marks.items()}
    for name, plane in marks.items():
        somewhere = plane == labels.SOMEWHERE
        # With much of the box or tile cut away, the defect may have gone with it.
        if somewhere.sum() < 0.5 * scale**2 * (whole.marks[name] == labels.SOMEWHERE).sum():
            plane[somewhere] = labels.UNKNOWN
    if scale < _FAR and "crack" in marks:
        marks["crack"][marks["crack"] > labels.LIKELY_ABSENT] = labels.UNKNOWN
    hints = None if whole.hints is None else _hints_under(whole.hints, matrix, (width, height))
    smooth = cv2.GaussianBlur(whole.rgb, (0, 0), 0.35 / scale) if scale < _FAR else whole.rgb
    surface: dict[Role, np.ndarray] = {role: warp(plane) for role, plane in whole.surface.items()}
    mirrored = warp(np.ones((height, width), np.uint8), border=cv2.BORDER_CONSTANT) == 0
    rgb = warp(smooth, cv2.INTER_LINEAR)
    return Cut(Example(rgb, marks, surface, whole.severity, hints), mirrored)


def _hints_under(hints: np.ndarray, matrix: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    middles = np.arange(PATCH_PX)[labels.HINT_CELLS]
    points = np.dstack(np.meshgrid(middles, middles)).astype(np.float32)
    places = (cv2.transform(points, cv2.invertAffineTransform(matrix)) + 0.5) / size * len(hints)
    x, y = (places - 0.5).astype(np.float32).transpose(2, 0, 1).copy()
    return cv2.remap(hints.astype(np.float32), x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)


def add_crack(rng: Generator, rgb: np.ndarray, crop: Example) -> None:
    """Draw a crack, or a net of them, on a crop's float pixels and in its marks."""
    marks, plain = crop.marks["crack"], rgb.copy()
    if (marks == labels.SOMEWHERE).any():
        return
    roughness = rng.uniform(0.09, 0.24)
    ends, smooth = random_chord(rng, len(rgb)), rng.random() < 0.4
    paths = [meander(rng, *ends) if smooth else crack_path(rng, *ends, roughness)]
    if rng.random() < 0.3:
        fork = paths[0][rng.integers(len(paths[0]))]
        paths.append(crack_path(rng, fork, fork + rng.normal(0, 70, 2), roughness))
    width_px = log_uniform(rng, 0.6, 16 if smooth else 9)
    if rng.random() < 0.1:
        paths, width_px = crack_net(rng, len(rgb), log_uniform(rng, 28, 120)), width_px**0.45
    darkness = log_uniform(rng, max(0.13, 0.24 / width_px, min(width_px / 20, 0.4)), 0.92)
    unevenness = rng.random() ** 2 if smooth else rng.uniform(0.3, 1)
    marks[draw_cracks(rng, rgb, paths, width_px, darkness, unevenness) > 0.3] = labels.PRESENT
    cv2.polylines(marks, [np.rint(p).astype(np.int32) for p in paths], False, labels.PRESENT, 2)
    if rng.random() < 0.3:  # A crack goes on through stretches where dirt has all but filled it.
        rgb += (plain - rgb) * np.clip(smooth_noise(rng, rgb.shape, 30), 0, 0.85)[..., None]
    for plane in crop.surface.values():
        plane[(plane == labels.BACKGROUND) & (marks == labels.PRESENT)] = labels.UNNAMED
