"""Evenly spaced points of a finding, by which it is compared with what other images show."""

import numpy as np
import shapely

from ...schemas.values import Finding

_LEAST_SPACING_PX = 8.0
_MOST_ON_A_LINE, _MOST_IN_AN_AREA = 4000, 300


def samples_of(finding: Finding) -> tuple[np.ndarray, float]:
    """Return (x, y) points that each stand for an equal share of a finding, and their spacing."""
    if finding.crack:
        line = finding.crack.line_px
        spacing = max(_LEAST_SPACING_PX, line.length / _MOST_ON_A_LINE)
        count = max(round(line.length / spacing), 1)
        along_px = (np.arange(count) + 0.5) * line.length / count
        return shapely.get_coordinates(shapely.line_interpolate_point(line, along_px)), spacing
    outline = finding.outline
    spacing = max(_LEAST_SPACING_PX, (outline.area / _MOST_IN_AN_AREA) ** 0.5)
    left, top, right, bottom = outline.bounds
    x, y = np.mgrid[left + spacing / 2 : right : spacing, top + spacing / 2 : bottom : spacing]
    points = np.dstack([x, y])[shapely.contains_xy(outline, x, y)]
    return points if len(points) else shapely.get_coordinates(outline.point_on_surface()), spacing
