"""Lays one image's findings over another's: by their content if they are tied, else by the map."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import shapely
from scipy.spatial import KDTree

from ...models.inference.devices import core_count
from ..geometry.polygons import near_pairs
from .coregistration import find_shift
from .pair_selection import slack_px
from .point_set import Picture, PointSet
from .tie_points import TiePoints

# How far from the nearest tie a point is still trusted, as shares of the image's long side.
_MATCHED_WITHIN, _SHOWN_WITHIN = 0.35, 0.15
_LINE_SLACK_PX = 3  # Between two centre lines of one crack.
_MAP_SLACK_M, _DRIFT_M = 0.05, 0.3
_NEAREST_ON_THE_MAP = 4
_CLASSES_APART = 1e7


@dataclass(frozen=True)
class Comparison:
    """The arrays have an entry for each point of `here`."""

    here: Picture
    there: Picture
    twin: np.ndarray  # The point there at its place and of its class, or -1.
    inside: np.ndarray  # Whether its place is in that image,
    shown: np.ndarray  # and surely so, in pixels fine enough to show it.


def comparisons(
    evidence: PointSet, ties: Mapping[tuple[int, int], TiePoints]
) -> Iterator[Comparison]:
    for (first, second), shared in ties.items():
        a, b = evidence.pictures[first], evidence.pictures[second]
        for here, there, way in ((a, b, shared), (b, a, shared.reversed())):
            if here.points.stop > here.points.start:
                yield _by_content(evidence, here, there, way)
    pairs = _pairs_on_the_map(evidence, ties)
    with ThreadPoolExecutor(core_count()) as pool:
        for both_ways in pool.map(lambda pair: list(_by_map(evidence, *pair)), pairs):
            yield from both_ways


def _twins(
    evidence: PointSet,
    here: Picture,
    there: Picture,
    places: tuple[np.ndarray, np.ndarray],
    reach: np.ndarray,
) -> np.ndarray:
    """`places` are the points of both in one frame, and `reach` is that of each point there."""
    ours, theirs = (
        np.column_stack([points, evidence.kind[picture.points] * _CLASSES_APART])
        for points, picture in zip(places, (here, there), strict=True)
    )
    asked, known = (np.flatnonzero(np.isfinite(each).all(axis=1)) for each in (ours, theirs))
    twin = np.full(len(ours), -1)
    if len(asked) and len(known):
        tree = KDTree(theirs[known], balanced_tree=False)
        distances, nearest = tree.query(ours[asked], distance_upper_bound=reach[known].max())
        nearest = known[np.minimum(nearest, len(known) - 1)]
        twin[asked] = np.where(distances <= reach[nearest], nearest + there.points.start, -1)
    return twin


def _by_content(evidence: PointSet, here: Picture, there: Picture, ties: TiePoints) -> Comparison:
    placed, ratios, away_px = ties.warp(evidence.px[here.points])
    away = away_px / max(here.row.width_px, here.row.height_px)
    inside = shapely.contains_xy(there.row.valid_px, *placed.T) & (away <= _MATCHED_WITHIN)
    placed[~inside] = np.nan
    slack = max(slack_px(there.row), slack_px(here.row) * float(np.median(ratios)))
    reach = slack + _LINE_SLACK_PX + 0.6 * evidence.spacing_px[there.points]
    twin = _twins(evidence, here, there, (placed, evidence.px[there.points]), reach)
    fine = _fine_enough(evidence, here, there, ratios)
    return Comparison(here, there, twin, inside, inside & fine & (away <= _SHOWN_WITHIN))


def _fine_enough(
    evidence: PointSet, here: Picture, there: Picture, ratios: np.ndarray
) -> np.ndarray:
    counted = (there.row.gsd_mm or 0) <= evidence.max_gsd_mm[here.points]
    return counted & (ratios >= evidence.needed_ratio[here.points])


def _is_solved(picture: Picture) -> bool:
    return picture.row.method in ("georeferenced", "poses_mesh", "poses_dsm", "poses_deck_height")


def _pairs_on_the_map(
    evidence: PointSet, ties: Mapping[tuple[int, int], TiePoints]
) -> Iterator[tuple[Picture, Picture]]:
    """For each image: its nearest in each survey, unless its content has tied it to that survey."""
    pictures = evidence.pictures
    tied = {(a, pictures[b].survey) for pair in ties for a, b in (pair, pair[::-1])}
    placed = [each for each in pictures.values() if each.row.footprint]
    reaches = [each.row.reach for each in placed]
    near: dict[tuple[int, int], list[tuple[float, int]]] = {}
    for pair in near_pairs(reaches, 0).T.tolist() if placed else []:
        a, b = (placed[index] for index in pair)
        mosaics = [each.row.method == "georeferenced" for each in (a, b)]
        if a.survey == b.survey:  # Photos that overlap would be tied.
            comparable = any(mosaics) or (_is_solved(a) and _is_solved(b))
        else:
            comparable = a.row.from_above and b.row.from_above
        if not comparable or (min(a.row.id, b.row.id), max(a.row.id, b.row.id)) in ties:
            continue
        for here, there, mosaic in ((a, b, mosaics[1]), (b, a, mosaics[0])):
            if mosaic or (here.row.id, there.survey) not in tied:
                apart = here.row.aim.centroid.distance(there.row.footprint)
                near.setdefault((here.row.id, there.survey), []).append((apart, there.row.id))
    chosen = {
        (min(image, other), max(image, other))
        for (image, _), others in near.items()
        for _, other in sorted(others)[:_NEAREST_ON_THE_MAP]
    }
    return ((pictures[a], pictures[b]) for a, b in sorted(chosen))


def _by_map(evidence: PointSet, a: Picture, b: Picture) -> Iterator[Comparison]:
    from_above = a.row.from_above and b.row.from_above
    if not from_above and "georeferenced" in (a.row.method, b.row.method):
        return  # On the map, a soffit lies under its deck.
    axes, shift, doubt_m = 2 if from_above else 3, np.zeros(3), 0.0
    if a.survey != b.survey or not (_is_solved(a) and _is_solved(b)):
        found = find_shift(evidence, a.points, b.points, a.row.error_m + b.row.error_m)
        if found is None:
            doubt_m = float(np.hypot(a.row.error_m, b.row.error_m))
        else:
            shift[:2] = found
    places = {
        a.row.id: (evidence.world[a.points] + shift)[:, :axes],
        b.row.id: evidence.world[b.points, :axes],
    }
    twins, lone = {}, {}
    for here, there in ((a, b), (b, a)):
        reach = _MAP_SLACK_M + 0.6 * (evidence.spacing_px * evidence.gsd_m)[there.points]
        twin = _twins(evidence, here, there, (places[here.row.id], places[there.row.id]), reach)
        owners = evidence.owner[here.points]
        matched = np.isin(owners, owners[twin >= 0])
        twins[here.row.id], lone[here.row.id] = (
            twin,
            np.where(matched[:, None], np.nan, places[here.row.id]),
        )
    for here, there, offset in ((a, b, shift), (b, a, -shift)):
        ours, twin = evidence.world[here.points] + offset, twins[here.row.id]
        unsure = np.zeros(len(twin), bool)
        if a.survey != b.survey:
            # One shift does not fit all of a long mosaic, so what is left over may be a little off.
            # With no shift at all, it may be too far off to tell, and then neither is new or gone.
            reach = np.full(len(lone[there.row.id]), 2**0.5 * doubt_m or _DRIFT_M)
            near = _twins(evidence, here, there, (lone[here.row.id], lone[there.row.id]), reach)
            twin, unsure = twin if doubt_m else np.maximum(twin, near), near >= 0
        inside, shown = np.ones(len(twin), bool), np.zeros(len(twin), bool)
        if from_above and len(twin):
            ground = shapely.transform(there.row.footprint, evidence.metres)
            inside = shapely.contains_xy(ground, *ours[:, :2].T) | (twin >= 0)
            ratios = 1000 * evidence.gsd_m[here.points] / there.row.gsd_mm
            sure = shapely.contains_xy(ground.buffer(-doubt_m), *ours[:, :2].T)
            trusted = None not in (here.row.scale_error, there.row.scale_error)
            shown = (
                sure
                & _fine_enough(evidence, here, there, ratios)
                & trusted
                & ~(unsure & bool(doubt_m))
            )
        yield Comparison(here, there, twin, inside, shown)
