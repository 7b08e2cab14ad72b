"""Small geometry that several steps share."""

from collections.abc import Sequence

import numpy as np
import shapely
from shapely import Geometry, MultiPolygon, Polygon


def as_multipolygon(geometry: Geometry) -> MultiPolygon:
    """The areas in a geometry, without any stray points or lines."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return MultiPolygon([part for part in parts if isinstance(part, Polygon) and not part.is_empty])


def linked_groups(count: int, pairs: np.ndarray) -> list[np.ndarray]:
    """The indices below `count`, grouped by chains of the (2, n) `pairs`."""
    # Not SciPy's `connected_components`: importing that takes longer than scanning a photo.
    labels, ends = np.arange(count), pairs.astype(np.intp)
    while (ends := ends[:, ends[0] != ends[1]]).size:
        np.minimum.at(labels, ends.max(axis=0), ends.min(axis=0))
        while (labels != (further := labels[labels])).any():
            labels = further
        ends = labels[ends]
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if count else []


def near_pairs(geometries: Sequence[Geometry] | np.ndarray, distance: float) -> np.ndarray:
    """The (2, n) indices of geometries within `distance` of each other, each pair once."""
    shapes = np.asarray(geometries, object)
    pairs = shapely.STRtree(shapes).query(shapes, "dwithin", distance)
    return pairs[:, pairs[0] < pairs[1]]


def without_holes(polygon: Polygon) -> list[Polygon]:
    """The same area, cut through each of its holes."""
    if not polygon.interiors:
        return [polygon]
    left, top, right, bottom = polygon.bounds
    holes = sorted((ring.bounds[0] + ring.bounds[2]) / 2 for ring in polygon.interiors)
    cut = holes[len(holes) // 2]
    sides = (
        shapely.box(left - 1, top - 1, cut, bottom + 1),
        shapely.box(cut, top - 1, right + 1, bottom + 1),
    )
    parts = [part for side in sides for part in as_multipolygon(polygon & side).geoms]
    return [piece for part in parts for piece in without_holes(part)]
