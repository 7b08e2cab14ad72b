"""Gives a finding its size in millimetres, its severity and its condition state."""

import math
from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
import shapely

from ..config.profile import Profile
from ..schemas.values import CrackSize, Finding
from .measure.line import direction, steps_of
from .place.spot import Scale

SEVERITIES = ("light", "medium", "severe")
_USUAL_FOCAL_PX = 3800  # 1.3 mm a pixel at 5 m.
_MEASURED_AT_PX = 3
_WIDTHS = ("width", "width_low", "width_high", "max_width", "max_width_low", "max_width_high")
_NO_SCALE = "It has no scale: state the distance or the GSD"
_NO_MATERIAL = "Its state depends on whether the concrete is prestressed: state the material"
_GUESSED_SCALE = "Its range is a guess: state the distance or the deck's height"


@dataclass
class Grade:
    """Named as the columns of `findings`. Whatever the image cannot tell is None."""

    gsd_mm: float | None = None
    area_m2: float | None = None
    extent_mm: float | None = None
    length_m: float | None = None
    width_mm: float | None = None
    width_low_mm: float | None = None
    width_high_mm: float | None = None
    max_width_mm: float | None = None
    max_width_low_mm: float | None = None
    max_width_high_mm: float | None = None
    spacing_mm: float | None = None
    orientation_deg: float | None = None
    orientation_from: str | None = None
    severity: str | None = None
    severity_basis: str | None = None
    state: int | None = None  # It is at least this bad,
    possible_state: int | None = None  # and may be this bad.
    suspected: bool = False
    uncounted_because: str | None = None
    unsettled_because: str | None = None
    fly_distance_m: float | None = None
    review_because: str | None = None


def grade(
    finding: Finding,
    scale: Scale | None,
    profile: Profile,
    material: str | None = None,
    focal_px: float | None = None,
    confirmed: bool = False,
) -> Grade:
    rule, crack = profile.rule(finding.defect_class), finding.crack
    result = Grade(suspected=rule.suspected and not confirmed, review_because=rule.review)
    if rule.states and not result.suspected:
        result.state, result.possible_state = rule.states
    if scale:
        _size(result, finding, scale)
    error = scale.error if scale else None
    if crack:
        result.orientation_deg = direction(steps_of(crack.line_px) * (1, -1))
        result.orientation_from, result.state = "picture", None  # Only a width gives it a state.
        result.severity = finding.apparent_severity
        result.severity_basis = finding.apparent_severity and "appearance"
        if material == "asphalt" and not profile.crack_limits(material):
            result.possible_state = None  # In steel or timber it stays open, and is never good.
        if error is None:
            result.unsettled_because = _GUESSED_SCALE if scale else _NO_SCALE

    if error is not None and (result.gsd_mm or 0) > rule.max_gsd_mm and not confirmed:
        why = f"The pixels are too coarse: this class needs {rule.max_gsd_mm:g} mm or finer"
        result.state, result.possible_state, result.uncounted_because = None, None, why
        result.fly_distance_m = distance_m(rule.max_gsd_mm, focal_px)
    elif error is not None and crack:
        _grade_crack(result, error, profile, material, focal_px)
    elif error is not None and (result.extent_mm or 0) * (1 - error) > (
        rule.poor_extent_mm or 1e18
    ):
        result.state = result.possible_state
    result.review_because = result.review_because or _why_review(result, material, bool(crack))
    return result


def _size(result: Grade, finding: Finding, scale: Scale) -> None:
    matrix, error, crack = scale.mm_per_px, scale.error, finding.crack
    result.gsd_mm = scale.gsd_mm
    corners_mm = shapely.get_coordinates(finding.outline.convex_hull) @ matrix
    result.extent_mm = float(np.abs(np.subtract.outer(z := corners_mm @ (1, 1j), z)).max())
    if crack is None:
        result.area_m2 = finding.outline.area * result.gsd_mm**2 / 1e6
        return
    length_mm = float(np.hypot(*(steps_of(crack.line_px) @ matrix).T).sum())
    result.length_m = length_mm / 1000
    result.spacing_mm = crack.spacing_px and crack.spacing_px * result.gsd_mm
    # Pixels need not be square on the surface.
    _set_widths(result, crack, result.gsd_mm**2 * crack.line_px.length / length_mm, error)


def _set_widths(result: Grade, crack: CrackSize, across_mm: float, error: float | None) -> None:
    for name in _WIDTHS:
        sign = -1 if name.endswith("low") else 1 if name.endswith("high") else 0
        if error is not None or not sign:
            width_mm = getattr(crack, f"{name}_px") * across_mm * (1 + sign * (error or 0))
            setattr(result, f"{name}_mm", width_mm)


def _grade_crack(
    result: Grade, error: float, profile: Profile, material: str | None, focal_px: float | None
) -> None:
    low_mm, high_mm = result.max_width_low_mm or 0, result.max_width_high_mm or 0
    bounds = (profile.crack_severity_mm.medium, profile.crack_severity_mm.severe)
    least, most = bisect_right(bounds, low_mm), bisect_right(bounds, high_mm)
    looks = SEVERITIES.index(result.severity) if result.severity in SEVERITIES else least
    result.severity = SEVERITIES[min(max(looks, least), most)]
    result.severity_basis = "width" if least == most else "appearance"

    if materials := profile.crack_limits(material):
        lows = [1 + bisect_right(limits, low_mm) for limits in materials]
        highs = [1 + bisect_right(limits, high_mm) for limits in materials]
        spacing_mm, pattern = result.spacing_mm or math.inf, profile.crack_spacing_mm
        result.state = max(min(lows), 3 - bisect_right(pattern, spacing_mm * (1 + error)))
        result.possible_state = max(*highs, 3 - bisect_right(pattern, spacing_mm * (1 - error)))
    state_limits = materials if result.state != result.possible_state else []
    open_mm = [mm for limits in (bounds, *state_limits) for mm in limits if low_mm < mm <= high_mm]
    if open_mm:
        result.unsettled_because = (
            f"The pixels cannot tell whether it is over {max(open_mm):g} mm wide"
        )
        needed_mm = max(result.max_width_mm or 0, min(open_mm)) / _MEASURED_AT_PX
        result.fly_distance_m = distance_m(min(needed_mm, (result.gsd_mm or 0) / 2), focal_px)
    elif state_limits:
        by_material = len({1 + bisect_right(limits, low_mm) for limits in materials}) > 1
        result.unsettled_because = _NO_MATERIAL if by_material else "Its spacing is near a limit"


def distance_m(gsd_mm: float, focal_px: float | None) -> float:
    return max(math.floor(gsd_mm * (focal_px or _USUAL_FOCAL_PX) / 100) / 10, 0.1)


def _why_review(result: Grade, material: str | None, is_crack: bool) -> str | None:
    if is_crack and material == "steel":
        return "A crack in steel"
    if result.severity_basis == "appearance" and result.severity != "light":
        return f"It looks {result.severity}, and its width does not settle that"
    if result.severity == "severe" or result.state == 3:
        return "Only an engineer can tell whether it is in state 4"
    return None
