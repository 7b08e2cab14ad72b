"""Chooses which findings to look for in other surveys' pixels, and keeps what was seen."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import NamedTuple

import cv2
import numpy as np
import sqlalchemy as sa

from ...config.settings import Settings
from ...config.thresholds import change as limits
from ...models.inference.devices import core_count
from ...models.inference.sliding_window import Pixels
from ..raster.stored import UNREADABLE, Preview, best_pixels
from ..store import comparisons
from ..store.comparisons import Comparison
from .correspondence import Overlaps, warp_between
from .deduplicate import Merged
from .point_set import PointSet
from .registration import TwoViews
from .surface_change import Sight, area_sights, crack_sights


class Evidence(NamedTuple):
    """The shares of a finding at which another survey shows each thing. The rest is unknown."""

    absent: float = 0
    narrower: float = 0
    present: float = 0  # Whether narrower or not.


Evidences = Mapping[tuple[int, int], Evidence]  # By the indices of a finding and of a survey.


def compare_surveys(
    connection: sa.Connection,
    points: PointSet,
    merged: Merged,
    overlaps: Overlaps,
    settings: Settings,
) -> Evidences:
    """Return what other surveys show of each finding. Only new pairs are read, and then stored."""
    findings = points.findings
    wanted = [
        (index, survey, image)
        for index, survey in _worth_comparing(points, merged)
        for image in set(merged.best_view[survey, points.of_finding(index)].tolist()) - {0}
    ]
    known = comparisons.load_comparisons(connection, {findings[index].id for index, _, _ in wanted})
    by_pair: dict[tuple[int, int], list[int]] = defaultdict(list)
    for index, _, image in wanted:
        if (findings[index].id, image) not in known:
            by_pair[findings[index].image, image].append(index)
    for ours, pairs in groupby(sorted(by_pair), key=lambda pair: pair[0]):
        others = {theirs: by_pair[ours, theirs] for _, theirs in pairs}
        seen = dict.fromkeys(
            ((findings[n].id, key) for key in others for n in others[key]), Comparison()
        )
        with suppress(*UNREADABLE):
            seen.update(_look(connection, points, overlaps, settings, ours, others))
        comparisons.add_comparisons(connection, seen)
        known |= seen

    sights: dict[tuple[int, int], np.ndarray] = {}
    for index, survey, image in wanted:
        if stored := known[findings[index].id, image].sights:
            # One view that shows it outranks the rest.
            each = np.frombuffer(stored, np.uint8)
            sights[index, survey] = np.maximum(each, sights.get((index, survey), 0))
    return {key: _shares(each) for key, each in sights.items()}


def _shares(sights: np.ndarray) -> Evidence:
    shares = (np.bincount(sights, minlength=len(Sight)) / len(sights)).tolist()
    narrower = shares[Sight.NARROWER]
    return Evidence(shares[Sight.ABSENT], narrower, narrower + shares[Sight.PRESENT])


def _worth_comparing(points: PointSet, merged: Merged) -> Iterator[tuple[int, int]]:
    """Pair each finding with the last surveys before it, and with later ones that miss it."""
    for index, finding in enumerate(points.findings if len(points.surveys) > 1 else ()):
        if merged.own_share[index] <= limits.PART_SHARE and not finding.review:
            continue
        own = points.images[finding.image].survey
        earlier = [survey for survey in range(own) if merged.in_view[survey][index]]
        yield from ((index, survey) for survey in earlier[-limits.EARLIER_SURVEYS :])
        for survey in range(own + 1, len(points.surveys)):
            if merged.found_share[survey][index] >= limits.WHOLE_SHARE:
                break
            yield index, survey


def _look(
    connection: sa.Connection,
    points: PointSet,
    overlaps: Overlaps,
    settings: Settings,
    ours: int,
    others: Mapping[int, list[int]],
) -> Iterator[tuple[tuple[int, int], Comparison]]:
    """Yield what each of some other images shows of some findings of ours."""
    with (
        best_pixels(connection, points.images[ours].image, settings) as our_pixels,
        ThreadPoolExecutor(settings.cores or core_count()) as pool,
    ):
        for theirs, indices in others.items():
            if (way := warp_between(points, overlaps, ours, theirs)) is None:
                continue
            with best_pixels(connection, points.images[theirs].image, settings) as their_pixels:
                look = partial(_compare, points, TwoViews(our_pixels, their_pixels, *way))
                for index, seen in zip(indices, list(pool.map(look, indices)), strict=True):
                    yield (points.findings[index].id, theirs), seen


def _compare(points: PointSet, views: TwoViews, index: int) -> Comparison:
    sights = _sights(points, index, views)
    box = _box_around(views.warp(points.px[points.of_finding(index)]))
    return Comparison(sights.tobytes() if sights.any() else b"", box)


def _box_around(warped: np.ndarray) -> list[int] | None:
    """Return a box of 4:3 around points, like the crop of a finding."""
    if not len(warped := warped[np.isfinite(warped).all(axis=1)]):
        return None
    low, high = warped.min(axis=0), warped.max(axis=0)
    half = max(0.6 * max((high - low) / (1, 0.75)), 240) * np.array([1, 0.75])
    middle = (low + high) / 2
    return np.clip([*(middle - half), *(middle + half)], 0, 10**6).astype(int).tolist()


def _sights(points: PointSet, index: int, views: TwoViews) -> np.ndarray:
    finding, samples = points.findings[index], points.px[points.of_finding(index)]
    middle = samples[len(samples) // 2]
    origin, right, down = views.warp(middle + np.array([(0, 0), (8, 0), (0, 8)]))
    if not np.isfinite(steps := np.array([right - origin, down - origin]) / 8).all():
        return np.zeros(len(samples), np.uint8)
    ratio = max(float(cv2.SVDecomp(steps)[0].min()), 0.01)  # Their pixels to one of ours.
    step_px = max(_pixel_px(views.ours), _pixel_px(views.theirs) / ratio)
    if finding.line_px is None:
        return area_sights(views, finding.outline_px, samples, step_px)
    return crack_sights(views, finding.line_px, finding.max_width_px or 0, samples, step_px)


def _pixel_px(pixels: Pixels) -> float:
    """Return how many of an image's own pixels the finest that can still be read spans."""
    return pixels.reduction if isinstance(pixels, Preview) else 1
