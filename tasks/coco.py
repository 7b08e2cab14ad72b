"""Findings in COCO form."""

from typing import Any

import shapely

from ..schemas.values import Finding
from .grade import Grade
from .place.spot import Spot
from .shapes import without_holes

_CRACK_SIZES = ("width_mm", "max_width_mm", "max_width_low_mm", "max_width_high_mm", "length_m")


def annotation(finding: Finding, spot: Spot, grade: Grade) -> dict[str, Any]:
    """All but its ids."""
    left, top, right, bottom = finding.outline.bounds
    pieces = (piece for polygon in finding.outline.geoms for piece in without_holes(polygon))
    fields: dict[str, Any] = {
        "segmentation": [
            shapely.get_coordinates(piece)[:-1].round(1).ravel().tolist() for piece in pieces
        ],
        "bbox": [round(value, 1) for value in (left, top, right - left, bottom - top)],
        "area": round(finding.outline.area, 1),
        "iscrowd": 0,
        "score": round(finding.score, 4),
        "element": finding.element,
        "suspected": grade.suspected,
    }
    if finding.crack:
        fields |= {"severity": grade.severity, "severity_basis": grade.severity_basis}
    for name in _CRACK_SIZES if finding.crack else ("area_m2", "extent_mm"):
        value = getattr(grade, name)
        fields[name] = None if value is None else float(f"{value:.3g}")
    return fields | spot.summary()
