"""Cuts the same patch of surface out of two images, in register and equally sharp."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from ...models.inference.sliding_window import Pixels
from ...models.inference.tiling import Box

SIDE = 160  # Of a patch, in its own pixels.
_MAX_SEARCH = 40  # In those pixels. A larger error is first sought in a coarser patch.
_COARSE_SEARCH = 96
_BLURS = (0.6, 0.9, 1.2, 1.6, 2.2, 3.0, 4.2)
_one_reader = threading.Lock()  # An open raster serves one thread at a time.
Warp = Callable[[np.ndarray], np.ndarray]  # From (x, y) in one image to the other.


@dataclass(frozen=True)
class TwoViews:
    """Two images, and roughly where the pixels of ours lie in theirs."""

    ours: Pixels
    theirs: Pixels
    warp: Warp
    error_px: float  # Of the warp, in our pixels.


@dataclass(frozen=True)
class Patches:
    """One square of surface as each image shows it, in float RGB."""

    ours: np.ndarray
    theirs: np.ndarray
    valid: np.ndarray  # Where both have pixels.


def blurred(pixels: np.ndarray, sigma: float) -> np.ndarray:
    """Return an array under a Gaussian blur."""
    return cv2.GaussianBlur(pixels, (0, 0), sigma)


def grey(rgb: np.ndarray) -> np.ndarray:
    """Return the brightness of float RGB."""
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def narrowed(views: TwoViews, centre: np.ndarray, step_px: float) -> TwoViews:
    """Correct a warp around a point, if its error is too large to search at this step."""
    if views.error_px <= _MAX_SEARCH * step_px:
        return views
    coarse_px = max(views.error_px / _COARSE_SEARCH, 2 * step_px)
    if (found := _search(views, centre, coarse_px)) is None:
        return TwoViews(views.ours, views.theirs, views.warp, _MAX_SEARCH * step_px)
    offset = found[-1] * coarse_px
    error_px = min(2 * coarse_px + 8 * step_px, _MAX_SEARCH * step_px)
    return TwoViews(views.ours, views.theirs, lambda points: views.warp(points + offset), error_px)


def registered(views: TwoViews, centre: np.ndarray, step_px: float) -> Patches | None:
    """Return the patch around a point, with `step_px` of our pixels to each of its own."""
    if (found := _search(views, centre, step_px)) is None:
        return None
    ours, our_valid, theirs, their_valid, offset = found
    move = np.column_stack([np.eye(2), offset + (len(theirs) - SIDE) / 2])
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC
    theirs = cv2.warpAffine(theirs, move, (SIDE, SIDE), None, flags, cv2.BORDER_REPLICATE)
    their_valid = cv2.warpAffine(their_valid, move, (SIDE, SIDE), None, cv2.WARP_INVERSE_MAP)
    return Patches(ours, theirs, (our_valid & their_valid) > 0)


def equally_sharp(ours: np.ndarray, theirs: np.ndarray, where: np.ndarray) -> list[np.ndarray]:
    """Blur the sharper of two patches until their fine texture, in a mask, is most alike."""
    pair = [blurred(each, 0.6) for each in (ours, theirs)]
    logs = [np.log(np.maximum(grey(each) if each.ndim == 3 else each, 0) + 8) for each in pair]
    details = [blurred(each, 1) - blurred(each, 4) for each in logs]  # Noise must not decide.
    details = [_clipped(each, where) for each in details]

    def likeness(choice: tuple[int, float]) -> float:
        which, sigma = choice
        changed = (blurred(details[which], sigma) if sigma else details[which])[where]
        other = details[1 - which][where]
        return float(changed @ other / np.sqrt((changed @ changed) * (other @ other) + 1e-12))

    which, sigma = max([(0, 0.0), *((n, s) for s in _BLURS for n in (0, 1))], key=likeness)
    if sigma:
        pair[which] = blurred(pair[which], sigma)
    return pair


def _search(views: TwoViews, centre: np.ndarray, step_px: float) -> tuple[np.ndarray, ...] | None:
    """Return our patch and a larger one of theirs, each with its mask, and the offset that fits."""
    margin = int(np.ceil(views.error_px / step_px)) + 2
    reach = SIDE / 2 * step_px
    around = centre + reach * np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])
    if not np.isfinite(there := views.warp(around)).all():
        return None
    axes = np.column_stack([there[2] - there[1], there[4] - there[3]]) / SIDE
    ours = _cut(views.ours, centre, step_px * np.eye(2), SIDE)
    theirs = _cut(views.theirs, there[0], axes, SIDE + 2 * margin)
    if ours is None or theirs is None:
        return None
    scores = cv2.matchTemplate(_texture(*theirs), _texture(*ours), cv2.TM_CCORR)
    x, y = np.clip(cv2.minMaxLoc(scores)[3], 1, 2 * margin - 1)
    peak = _vertex(scores[y, x - 1 : x + 2]) + x, _vertex(scores[y - 1 : y + 2, x]) + y
    return *ours, *theirs, np.array(peak) - margin


def _vertex(three: np.ndarray) -> float:
    """Return how far from the middle of three values the parabola through them peaks."""
    before, at, after = three.tolist()
    return float(np.clip((after - before) / max(2 * (2 * at - before - after), 1e-9), -1, 1))


def _texture(rgb: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return a patch's detail, whatever its light."""
    log = np.log(grey(rgb) + 8)
    return _clipped(blurred(log, 1.2) - blurred(log, 5), valid > 0) * valid


def _clipped(detail: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Clip detail, so that no one edge or defect outweighs the grain of the surface."""
    limit = 3 * np.median(np.abs(detail[where][::3])) + 1e-3
    return np.clip(detail, -limit, limit)


def _cut(
    pixels: Pixels, centre: np.ndarray, axes: np.ndarray, side: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Resample a square and its mask. The columns of `axes` are its pixel's sides in the image."""
    reach = np.abs(axes).sum(axis=1) * (side / 2 + 2)
    edges = np.concatenate([np.floor(centre - reach), np.ceil(centre + reach)]).astype(int)
    box = Box(*edges.tolist()).within(*pixels.size)
    step = max(float(np.linalg.svd(axes, compute_uv=False).min()), 1)
    if min(box.width, box.height) < 8 * step:
        return None
    size = round(box.width / step), round(box.height / step)
    with _one_reader:
        rgb, valid = pixels.read(box, size)
    scale = np.divide(size, (box.width, box.height))
    first = centre + axes @ np.full(2, 0.5 - side / 2)
    move = np.column_stack([axes * scale[:, None], (first - box.edges[:2]) * scale - 0.5])
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC
    patch = cv2.warpAffine(rgb, move, (side, side), None, flags, cv2.BORDER_REPLICATE)
    mask = np.ones(size[::-1], np.uint8) if valid is None else valid.astype(np.uint8)
    mask = cv2.warpAffine(mask, move, (side, side), None, cv2.WARP_INVERSE_MAP)
    return (patch.astype(np.float32), mask) if mask.any() else None
