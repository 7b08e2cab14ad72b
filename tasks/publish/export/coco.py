"""Findings in COCO form."""

from typing import Any

import shapely

from ....schemas.values import Finding
from ...assess.grading import Grade
from ...geometry.polygons import without_holes
from ...georeference.types import Location

_CRACK_SIZES = (
    *("width_mm", "width_low_mm", "width_high_mm"),
    *("max_width_mm", "max_width_low_mm", "max_width_high_mm"),
    *("length_m", "spacing_mm", "fly_distance_m"),
)
_CRACK_WORDS = ("severity", "severity_basis", "orientation_deg")


def _flat(shape: shapely.Geometry) -> list[float]:
    return shapely.get_coordinates(shape).round(1).ravel().tolist()


def annotation(finding: Finding, spot: Location, grade: Grade) -> dict[str, Any]:
    """Return a finding's COCO annotation, all but its ids."""
    left, top, right, bottom = finding.outline.bounds
    pieces = (piece for polygon in finding.outline.geoms for piece in without_holes(polygon))
    fields: dict[str, Any] = {
        "segmentation": [_flat(piece)[:-2] for piece in pieces],
        "bbox": [round(value, 1) for value in (left, top, right - left, bottom - top)],
        "area": round(finding.outline.area, 1),
        "iscrowd": 0,
        "score": round(finding.score, 4),
        "element": finding.element,
        "material": grade.material,
        "material_basis": grade.material_basis,
        "suspected": grade.suspected,
        "counted": grade.counted,
        "uncounted_because": grade.uncounted_because,
        "condition_state": grade.state,
        "possible_state": grade.possible_state,
        "review_because": grade.review_because,
        "unsettled_because": grade.unsettled_because,
    }
    is_crack = finding.defect_class == "crack"
    if is_crack:
        branches = finding.crack.line_px.geoms if finding.crack else []
        fields |= {name: getattr(grade, name) for name in _CRACK_WORDS}
        fields["centre_line"] = [_flat(part) for part in branches]
    for name in _CRACK_SIZES if is_crack else ("area_m2", "extent_mm"):
        value = getattr(grade, name)
        fields[name] = None if value is None else float(f"{value:.4g}")
    return fields | spot.summary()
