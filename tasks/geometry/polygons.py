"""Operations on polygons that several stages share."""

from collections.abc import Sequence

import numpy as np
import shapely
from shapely import Geometry, MultiPolygon, Polygon


def as_multipolygon(geometry: Geometry) -> MultiPolygon:
    """Return the areas in a geometry, without any stray points or lines."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return MultiPolygon([part for part in parts if isinstance(part, Polygon) and not part.is_empty])


def linked_groups(count: int, pairs: np.ndarray) -> list[np.ndarray]:
    """Group the indices below `count` into the connected components of the (2, n) `pairs`."""
    if not pairs.size:
        return list(np.arange(count)[:, None])
    # SciPy's `connected_components` takes 0.2 s to import, a tenth of a small `predict`.
    labels = np.arange(count)  # Each points to a lower index of its group, or to itself.
    while ((ends := labels[pairs.astype(np.intp)])[0] != ends[1]).any():
        np.minimum.at(labels, ends.max(axis=0), ends.min(axis=0))
        while (labels[labels] != labels).any():
            labels = labels[labels]
    _, sizes = np.unique(labels, return_counts=True)
    return np.split(np.argsort(labels, kind="stable"), sizes.cumsum()[:-1])


def near_pairs(geometries: Sequence[Geometry] | np.ndarray, distance: float) -> np.ndarray:
    """Return the (2, n) indices of geometries within `distance` of each other, each pair once."""
    shapes = np.asarray(geometries, object)
    pairs = shapely.STRtree(shapes).query(shapes, "dwithin", distance)
    return pairs[:, pairs[0] < pairs[1]]


def without_holes(polygon: Polygon) -> list[Polygon]:
    """Cut a polygon through each of its holes, into pieces that cover the same area."""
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
