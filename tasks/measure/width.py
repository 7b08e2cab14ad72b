"""A crack's width, from the darkness across it.

A crack is taken for a dark band that the camera has blurred. Each stretch has its own width and
darkness, and all share one blur. A fine black crack and a wider grey one can look the same, so the
interval spans every blur that fits.
"""

import math
from functools import cache

import cv2
import numpy as np

Interval = tuple[float, float, float]  # The best value, the least and the most.

REACH_PX = 64  # How far a profile runs to each side.
_STEP_PX = 0.5
_OFFSETS = np.arange(0, REACH_PX + _STEP_PX, _STEP_PX, dtype=np.float32)
_STRETCH_PX = 24
_WIDTHS = np.geomspace(0.25, 1.5 * REACH_PX, 160, dtype=np.float32)
_BLURS = np.geomspace(0.55, 4, 15, dtype=np.float32)

# Chosen on cracks drawn on the sound tiles of a training set.
_USUAL_DARKNESS, _LEAST_DARKNESS, _DARKNESS_PULL = 0.6, 0.45, 2.0
_RESOLVED_PX = 3.2
_NOISE = 0.012  # Of a profile's depth: no real one fits better.
_AS_GOOD = 0.45  # In the mean logarithm of the misfit.
_SLACK_PX, _SLACK_SHARE = 0.2, 0.04
_MOST_STRETCHES, _PAGE = 1000, 50  # More tell nothing new; and a page's arrays fit in the cache.
_GREATEST_PERCENTILE = 90  # The very widest places are pores and chipped edges.


@cache
def _bands() -> np.ndarray:
    """How much of a band lies at each offset: by blur, width and offset."""
    # A table of the normal distribution, since importing SciPy's takes longer than a scan.
    scores = np.linspace(-6, 6, 6001)
    shares = [(1 + math.erf(score / math.sqrt(2))) / 2 for score in scores.tolist()]
    near, far = (
        np.interp((edges[:, None] - _OFFSETS) / _BLURS[:, None, None], scores, shares)
        for edges in (_WIDTHS / 2, -_WIDTHS / 2)
    )
    return (near - far).astype(np.float32)


def _sample(
    grey: np.ndarray, points: np.ndarray, tangents: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    (x, y), (dx, dy) = (each.T[..., None].astype(np.float32) for each in (points, tangents))
    across = x - dy * offsets, y + dx * offsets
    return cv2.remap(grey, *across, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)


def _row_medians(values: np.ndarray) -> np.ndarray:
    """As `np.median`, which is slow on short rows."""
    ordered, count = np.sort(values, axis=1), values.shape[1]
    return (ordered[:, count // 2] + ordered[:, (count - 1) // 2]) / 2


def profiles_across(
    grey: np.ndarray, points: np.ndarray, tangents: np.ndarray, half_px: np.ndarray
) -> np.ndarray:
    """For each stretch: its brightness from the crack's middle outwards, NaN once well clear."""
    grey = grey.astype(np.float32)
    outwards = _OFFSETS[: int(np.percentile(half_px, 90) * 1.5 / _STEP_PX) + 14]
    offsets, each = np.r_[-outwards[:0:-1], outwards], np.arange(len(points))
    rough = _sample(cv2.GaussianBlur(grey, (0, 0), 0.8), points, tangents, offsets)
    # The darker side, so that the edge of a shadow is not taken for a wide crack.
    ends = len(offsets) // 5
    sound = np.minimum(_row_medians(rough[:, :ends]), _row_medians(rough[:, -ends:]))
    darkness = 1 - rough / np.maximum(sound, 1)[:, None]
    darkest = np.where(np.abs(offsets) <= half_px[:, None] + 1, darkness, -np.inf).argmax(axis=1)
    contrast = darkness[each, darkest]
    depth = darkness - contrast[:, None] / 2
    runs = np.cumsum(depth <= 0, axis=1, dtype=np.int16)
    valley = (depth > 0) & (runs == runs[each, darkest][:, None])
    depth *= valley
    shift = depth @ offsets / np.maximum(depth.sum(axis=1), 1e-9)

    middles = points + shift[:, None] * tangents[:, ::-1] * (-1, 1)
    centred = _sample(grey, middles, tangents, offsets)
    # Folding takes out a slope or a step in the light.
    folded = (centred + centred[:, ::-1])[:, len(outwards) - 1 :] / 2
    on_crack = contrast >= max(0.6 * np.median(contrast), 0.02)
    return _by_stretch(points[on_crack], folded[on_crack], valley.sum(axis=1)[on_crack])


def _by_stretch(points: np.ndarray, profiles: np.ndarray, valleys: np.ndarray) -> np.ndarray:
    """The mean profile of each stretch that has enough, out to a little past its median valley."""
    stretches = (points // _STRETCH_PX) @ (1, 2**16)
    order = np.lexsort((valleys, stretches))
    _, starts, counts = np.unique(stretches[order], return_index=True, return_counts=True)
    means = np.full((len(starts), len(_OFFSETS)), np.nan, np.float32)
    means[:, : profiles.shape[1]] = np.add.reduceat(profiles[order], starts) / counts[:, None]
    valley = valleys[order[starts + (counts - [[0], [1]]) // 2]].mean(axis=0)
    means[np.arange(len(_OFFSETS)) >= (valley * 0.8).astype(int)[:, None] + 7] = np.nan
    return means[3 * counts >= counts.max(initial=0)]


def widths(profiles: list[np.ndarray]) -> tuple[Interval, Interval] | None:
    """The typical width and the greatest, from the profiles of each window."""
    if not (count := sum(map(len, profiles))):
        return None
    some = np.concatenate(profiles)[:: -(-count // _MOST_STRETCHES)]
    pages = [_fit(some[n : n + _PAGE]) for n in range(0, len(some), _PAGE)]
    width, misfit, darkness = np.concatenate(pages, axis=2)
    misfit, oddness = misfit.mean(axis=1), ((darkness - _USUAL_DARKNESS) ** 2).mean(axis=1)
    best = int((misfit + _DARKNESS_PULL * oddness).argmin())
    fitting = misfit <= misfit[best] + _AS_GOOD

    def interval(percentile: float) -> Interval:
        by_blur = np.percentile(width, percentile, axis=1)
        value, low, high = by_blur[best], by_blur[fitting].min(), by_blur[fitting].max()
        if value < max(_RESOLVED_PX, 2 * _BLURS[best]):
            # Its edges cannot be seen, but it is no narrower than a black line as dark in sum.
            ink_px, sure_px = np.percentile(width[best] * darkness[best], [percentile, 50])
            value, low = min(value, ink_px / _LEAST_DARKNESS), min(low, 0.85 * sure_px)
        slack = _SLACK_PX + _SLACK_SHARE * value
        return float(value), max(float(low - slack), 0.0), float(high + slack)

    return interval(50), interval(_GREATEST_PERCENTILE)


def _fit(profiles: np.ndarray) -> np.ndarray:
    """By blur and stretch: the best width, its log misfit, and its darkness."""
    known = np.isfinite(profiles)
    reach = int(known.sum(axis=1).max())
    shares = (known / known.sum(axis=1, keepdims=True))[:, :reach].astype(np.float32)
    seen, bands = np.nan_to_num(profiles[:, :reach]), _bands()[..., :reach]
    level = (seen * shares).sum(axis=1)
    seen = seen / np.maximum(level, 1)[:, None] - 1

    # Least squares of "sound, less a depth times the band", for every blur and width at once.
    mean = bands @ shares.T
    spread = np.maximum(bands**2 @ shares.T - mean**2, 1e-7)
    together, whole = -bands @ (seen * shares).T, (seen**2 * shares).sum(axis=1)
    depth = np.clip(together / spread, 0, 1 / np.maximum(1 - mean, 1e-3))  # No darker than black.
    left = np.maximum(whole - 2 * depth * together + depth**2 * spread, 0)

    best = left.argmin(axis=1)
    left, depth, mean = (np.take_along_axis(a, best[:, None], 1)[:, 0] for a in (left, depth, mean))
    misfit = np.log(left + _NOISE**2 * 8 * whole + 1e-9)
    return np.stack([_WIDTHS[best], misfit, depth / (1 + depth * mean)])
