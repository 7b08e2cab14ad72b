"""Looks at a finding's place in an image of another survey, and says what that shows there.

No model runs: two runs of a detector differ even where the surface does not.
"""

from enum import IntEnum
from itertools import product

import cv2
import numpy as np
import shapely
from shapely import MultiLineString, MultiPolygon

from ...config.thresholds import change as limits
from .registration import (
    SIDE,
    Patches,
    TwoViews,
    blurred,
    equally_sharp,
    grey,
    narrowed,
    registered,
)

_CELL = SIDE // 2  # A crack is compared in cells of this size, each in the middle of a patch.
_CRACK_WIDTH, _AREA_EXTENT = 8, 0.6 * SIDE  # The most that each takes of a patch's pixels.
_ALONG, _AROUND = 33, 65  # The windows in which a crack, and the surface beside it, are judged.
_PEAK = np.ones((7, 7), np.uint8)
_LEAST_DARKNESS = 0.03
_LEAST_AROUND = 0.25  # Of its window, that must be surface which both views show.


class Sight(IntEnum):
    """What the other image shows at a point of a finding."""

    UNKNOWN = 0
    ABSENT = 1  # Sound surface.
    NARROWER = 2
    PRESENT = 3


def crack_sights(
    views: TwoViews, line: MultiLineString, width_px: float, points: np.ndarray, step_px: float
) -> np.ndarray:
    """Return a `Sight` for each point of a crack. `step_px` is the coarser view's pixel."""
    step_px = max(step_px, width_px / _CRACK_WIDTH)
    sights = np.zeros(len(points), np.uint8)
    views = narrowed(views, points[len(points) // 2], step_px)
    cells = np.unique(
        (points - points.min(axis=0)) // (_CELL * step_px), axis=0, return_inverse=True
    )
    for cell in range(len(cells[0])):
        chosen = cells[1].ravel() == cell
        centre = np.rint((points[chosen].min(axis=0) + points[chosen].max(axis=0)) / 2)
        if patches := registered(views, centre, step_px):
            band = np.zeros((SIDE, SIDE), np.uint8)
            reach = SIDE * step_px
            near = shapely.clip_by_rect(line, *(centre - reach), *(centre + reach))
            paths = [_in_patch(part, centre, step_px) for part in shapely.get_parts(near)]
            cv2.polylines(band, paths, False, 1, round(width_px / step_px) + 8)
            x, y = _in_patch(shapely.multipoints(points[chosen]), centre, step_px).T
            sights[chosen] = _judge_crack(patches, band > 0, (y, x))
    return sights


def area_sights(
    views: TwoViews, outline: MultiPolygon, points: np.ndarray, step_px: float
) -> np.ndarray:
    """Return a `Sight` for each point of a spall, a stain or any other area."""
    low, high = np.reshape(outline.bounds, (2, 2))
    centre, step_px = np.rint((low + high) / 2), max(step_px, max(high - low) / _AREA_EXTENT)
    if (patches := registered(narrowed(views, centre, step_px), centre, step_px)) is None:
        return np.zeros(len(points), np.uint8)
    inside = np.zeros((SIDE, SIDE), np.uint8)
    rings = shapely.get_rings(shapely.get_parts(outline.buffer(2 * step_px, 2)))
    cv2.fillPoly(inside, [_in_patch(ring, centre, step_px) for ring in rings], 1)
    x, y = _in_patch(shapely.multipoints(points), centre, step_px).T
    return _judge_area(patches, inside > 0)[y, x]


def _in_patch(shape: object, centre: np.ndarray, step_px: float) -> np.ndarray:
    points = shapely.get_coordinates(shape)  # pyright: ignore[reportArgumentType, reportCallIssue]
    return np.floor((points - centre) / step_px + SIDE / 2).astype(np.int32)


def _mean(values: np.ndarray, weights: np.ndarray, side: int) -> np.ndarray:
    """Return the weighted mean in a square window around each pixel."""
    weights = weights.astype(np.float32)
    sums = (cv2.blur(each, (side, side)) for each in (values * weights, weights))
    return next(sums) / np.maximum(next(sums), 1e-6)


def _darkness(patch: np.ndarray, sound: np.ndarray, sigma: float) -> np.ndarray:
    """Return how much darker each pixel is than the sound surface near it, as a share of that."""
    weights = sound.astype(np.float32) + 1e-4
    return 1 - (patch + 4) * blurred(weights, sigma) / blurred((patch + 4) * weights, sigma)


def _surroundings(
    ours: np.ndarray, theirs: np.ndarray, sound: np.ndarray, side: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return their darkness at our contrast, where both show one surface, and their noise."""
    # From texture too coarse for noise to matter, and only as far as both show the same.
    a, b = (blurred(each * sound, 2)[sound] for each in (ours, theirs))
    aa, bb = a @ a + 1e-9, b @ b + 1e-9
    theirs = theirs / np.clip(np.sqrt(bb / aa) ** ((a @ b) ** 2 / (aa * bb)), 0.6, 1.6)
    a, b = (
        np.clip(each, *(2.5 * np.abs(each[sound]).mean() * np.array([-1, 1], "f4")))
        for each in (ours, theirs)
    )
    aa, ab, bb = (_mean(each, sound, side) for each in (a * a, a * b, b * b))
    is_alike = ab > limits.SAME_SURFACE_CORRELATION * np.sqrt(np.abs(aa * bb))
    is_alike &= cv2.blur(sound.astype(np.float32), (side, side)) > _LEAST_AROUND
    return theirs, is_alike, np.sqrt(np.abs(_mean((ours - theirs) ** 2, sound, side)))


def _judge_crack(patches: Patches, band: np.ndarray, at: tuple[np.ndarray, ...]) -> np.ndarray:
    """Return a `Sight` for some rows and columns of the band that holds our crack."""
    sound, band = patches.valid & ~band, patches.valid & band
    sights = np.zeros(len(at[0]), np.uint8)
    if sound.mean() < _LEAST_AROUND / 2:
        return sights
    pair = equally_sharp(grey(patches.ours), grey(patches.theirs), sound)
    ours, theirs = (_darkness(each, sound, 6) for each in pair)
    theirs, is_alike, noise = _surroundings(ours, theirs, sound, _AROUND)

    def mean(values: np.ndarray, where: np.ndarray, side: int) -> np.ndarray:
        return np.maximum(_mean(values, where, side)[at], 1e-6)

    # The crack itself is the darker half of its band.
    core = band * np.maximum(ours - cv2.dilate(ours * band, np.ones((15, 15))) / 2, 0)
    our_depth, their_depth = (mean(each, core, _ALONG) for each in (ours, theirs))
    is_visible = our_depth > np.maximum(limits.VISIBLE_OVER_NOISE * noise[at], _LEAST_DARKNESS)
    is_visible &= band[at]
    growth = mean(ours, band, _AROUND) / mean(theirs, band, _AROUND)
    is_darker = growth > limits.WIDER_DARKNESS
    if not (is_visible & (is_darker | (their_depth <= limits.PRESENT_CONTRAST * our_depth))).any():
        return is_visible * np.uint8(Sight.PRESENT)  # The usual case.

    aside = (np.roll(theirs, shift, (0, 1)) for shift in product((-2, 0, 2), repeat=2))
    their_depth = np.max([mean(each, core, _ALONG) for each in aside], axis=0)
    our_peak, their_peak = (mean(cv2.dilate(each, _PEAK), core, _AROUND) for each in (ours, theirs))
    is_wider = is_darker & (growth * their_peak / our_peak > limits.WIDER_SPREAD)
    # A railing or a groove shifts with the viewpoint, and then their darkness lies beside ours.
    broad = np.subtract(*(_darkness(each, sound, 16) for each in pair))
    stray = -np.min([blurred(each * sound, 1.5) for each in (ours - theirs, broad)], axis=0)
    stray = cv2.dilate(stray, np.ones((_AROUND, _AROUND)))[at]
    may_differ = is_visible & is_alike[at]
    may_differ &= our_depth - their_depth > limits.CHANGE_OVER_STRAY * stray

    sights[is_visible & (their_depth > limits.PRESENT_CONTRAST * our_depth)] = Sight.PRESENT
    sights[may_differ & is_wider] = Sight.NARROWER
    sights[may_differ & (their_depth < limits.ABSENT_CONTRAST * our_depth)] = Sight.ABSENT
    return sights


def _judge_area(patches: Patches, inside: np.ndarray) -> np.ndarray:
    """Return a `Sight` for each pixel of our area, by how it stands out in tone and in colour."""
    sound, inside = patches.valid & ~inside, patches.valid & inside
    if sound.mean() < _LEAST_AROUND / 2:
        return np.zeros(inside.shape, np.uint8)
    pair = equally_sharp(patches.ours, patches.theirs, sound)
    fine = (_darkness(grey(each), sound, 6) for each in pair)
    is_alike = _surroundings(next(fine), next(fine), sound, SIDE - 1)[1]
    ours, theirs = (
        np.dstack([_darkness(each[..., n], sound, 20) for n in range(3)]) for each in pair
    )

    def strength(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return _mean((first * second).mean(axis=2), inside, _ALONG // 2)

    own = np.maximum(strength(ours, ours), 1e-8)
    noise = np.square(ours - theirs)[sound].mean()
    is_visible = inside & (own > max(limits.VISIBLE_OVER_NOISE**2 * noise, _LEAST_DARKNESS**2))
    # In another light a spall looks different, but it is still rougher than the surface around it.
    is_plain = strength(theirs, theirs) < limits.PRESENT_CONTRAST**2 * own
    is_plain &= strength(theirs, theirs) < 4 * np.square(theirs[sound]).mean()
    contrast = strength(ours, theirs) / own

    sights = np.zeros(inside.shape, np.uint8)
    sights[inside & (contrast > limits.PRESENT_CONTRAST)] = Sight.PRESENT
    sights[is_visible & is_alike & is_plain & (contrast < limits.ABSENT_CONTRAST)] = Sight.ABSENT
    return sights
