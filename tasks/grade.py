"""Gives a finding its size in millimetres, its severity and its condition state."""

from bisect import bisect_right
from dataclasses import dataclass, replace

import numpy as np
import shapely

from ..config.profile import Profile
from ..schemas.values import CrackSize, Finding
from .place.spot import Scale

SEVERITIES = ("light", "medium", "severe")


@dataclass(frozen=True)
class Grade:
    """Named as the columns of `findings`. Whatever the image cannot tell is None."""

    gsd_mm: float | None = None
    area_m2: float | None = None
    extent_mm: float | None = None
    length_m: float | None = None
    width_mm: float | None = None
    max_width_mm: float | None = None
    max_width_low_mm: float | None = None
    max_width_high_mm: float | None = None
    severity: str | None = None
    severity_basis: str | None = None
    state: int | None = None  # It is at least this bad,
    possible_state: int | None = None  # and may be this bad.
    suspected: bool = False
    uncounted_because: str | None = None


def grade(
    finding: Finding, scale: Scale | None, profile: Profile, material: str | None = None
) -> Grade:
    rule = profile.rule(finding.defect_class)
    state, possible_state = rule.states or (None, None)
    result = Grade(
        severity=finding.apparent_severity,
        severity_basis=finding.apparent_severity and "appearance",
        state=None if finding.crack else state,  # Only a width gives a crack a state.
        possible_state=possible_state,
        suspected=rule.suspected,
    )
    limits = profile.crack_limits(material)
    if finding.crack and not limits:
        result = replace(result, possible_state=None)
    if scale is None:
        return result

    matrix, error = scale.mm_per_px, scale.error
    area_mm2_per_px = abs(float(np.linalg.det(matrix)))
    hull_px = finding.outline.convex_hull
    hull_mm = shapely.transform(hull_px, lambda points: points @ matrix)
    extent_mm = 2 * float(shapely.minimum_bounding_radius(hull_mm))
    result = replace(result, gsd_mm=area_mm2_per_px**0.5, extent_mm=extent_mm)
    if finding.crack:
        along_mm = hull_mm.length / hull_px.length  # Pixels need not be square on the ground.
        result = _size_crack(result, finding.crack, along_mm, area_mm2_per_px / along_mm, error)
    else:
        result = replace(result, area_m2=finding.outline.area * area_mm2_per_px / 1e6)
    if error is None:
        return result
    if area_mm2_per_px**0.5 > rule.max_gsd_mm:
        why = f"The pixels are too coarse: this class needs {rule.max_gsd_mm:g} mm or finer"
        return replace(result, state=None, possible_state=None, uncounted_because=why)
    if result.max_width_low_mm is not None and result.max_width_high_mm is not None:
        return _grade_crack(
            result, result.max_width_low_mm, result.max_width_high_mm, profile, limits
        )
    if rule.poor_extent_mm and extent_mm * (1 - error) > rule.poor_extent_mm:
        return replace(result, state=possible_state)
    return result


def _size_crack(
    result: Grade, crack: CrackSize, along_mm: float, across_mm: float, error: float | None
) -> Grade:
    return replace(
        result,
        length_m=crack.length_px * along_mm / 1000,
        width_mm=crack.width_px * across_mm,
        max_width_mm=crack.max_width_px * across_mm,
        max_width_low_mm=error and crack.max_width_low_px * across_mm * (1 - error),
        max_width_high_mm=error and crack.max_width_high_px * across_mm * (1 + error),
    )


def _grade_crack(
    result: Grade,
    low_mm: float,
    high_mm: float,
    profile: Profile,
    materials: list[tuple[float, float]],
) -> Grade:
    limits = (profile.crack_severity_mm.medium, profile.crack_severity_mm.severe)
    least, most = bisect_right(limits, low_mm), bisect_right(limits, high_mm)
    looks = SEVERITIES.index(result.severity) if result.severity in SEVERITIES else least
    result = replace(
        result,
        severity=SEVERITIES[min(max(looks, least), most)],
        severity_basis="width" if least == most else "appearance",
    )
    if not materials:
        return result
    return replace(
        result,
        state=1 + min(bisect_right(starts, low_mm) for starts in materials),
        possible_state=1 + max(bisect_right(starts, high_mm) for starts in materials),
    )
