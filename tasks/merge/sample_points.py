"""Evenly spaced points of a finding, by which it is compared with what other images show."""

import numpy as np
import shapely

from ...schemas.values import Finding

_LEAST_SPACING_PX = 8.0
_MOST_ON_A_LINE, _MOST_IN_AN_AREA = 4000, 300


def samples_of(finding: Finding) -> tuple[np.ndarray, float]:
    """(x, y) points that each stand for the same share of it, and their spacing."""
    if finding.crack:
        line = finding.crack.line_px
        spacing = max(_LEAST_SPACING_PX, line.length / _MOST_ON_A_LINE)
        points, parts = shapely.get_coordinates(shapely.get_parts(line), return_index=True)
        steps = np.hypot(*np.diff(points, axis=0).T) * (np.diff(parts) == 0)
        along, count = np.r_[0, steps.cumsum()], max(round(line.length / spacing), 1)
        places = (np.arange(count) + 0.5) * along[-1] / count
        return np.column_stack([np.interp(places, along, axis) for axis in points.T]), spacing
    outline = finding.outline
    spacing = max(_LEAST_SPACING_PX, (outline.area / _MOST_IN_AN_AREA) ** 0.5)
    left, top, right, bottom = outline.bounds
    x, y = np.mgrid[left + spacing / 2 : right : spacing, top + spacing / 2 : bottom : spacing]
    points = np.dstack([x, y])[shapely.contains_xy(outline, x, y)]
    return points if len(points) else shapely.get_coordinates(outline.point_on_surface()), spacing
