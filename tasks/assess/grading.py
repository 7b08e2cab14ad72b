"""Gives a finding its size in millimetres, its severity and its condition state."""

import math
from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
import shapely

from ...config.grading import ClassRule, Profile
from ...schemas.values import CrackSize, Finding
from ..georeference.types import Scale
from ..inventory.materials import is_outside_concrete
from ..measure.centreline import direction, steps_of

SEVERITIES = ("light", "medium", "severe")
_USUAL_FOCAL_PX = 3800  # 1.3 mm a pixel at 5 m.
_MEASURED_AT_PX = 3
_WIDTHS = ("width", "width_low", "width_high", "max_width", "max_width_low", "max_width_high")
_NO_SCALE = "It has no scale: state the distance or the GSD"
_NO_MATERIAL = "Its state depends on whether the concrete is prestressed: state the material"
_GUESSED_SCALE = "Its range is a guess: state the distance or the deck's height"
_FROM_PATCHES = "A patch head found it, and its outline is too rough to measure or grade"
_NO_WIDTH = "Its width was not measured"
_DOUBTFUL = "The model is not sure that it is a defect"
_SUSPECTED_CLASS = "A photo cannot confirm this kind of defect"


@dataclass
class Grade:
    """Named as the columns of `findings`. Whatever the image cannot tell is None."""

    material: str | None = None
    material_basis: str | None = None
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

    @property
    def counted(self) -> bool:
        """Whether it goes into states, quantities and costs."""
        return not (self.suspected or self.uncounted_because)


def grade(
    finding: Finding,
    scale: Scale | None,
    profile: Profile,
    material: str | None = None,
    focal_px: float | None = None,
    confirmed: bool = False,
) -> Grade:
    """Size and grade one finding by itself. `confirmed` says that a person has judged it."""
    rule, is_crack = profile.rule(finding.defect_class), finding.defect_class == "crack"
    crack = None if finding.from_patches else finding.crack
    result = Grade(suspected=(rule.suspected or finding.doubtful) and not confirmed)
    if scale:
        _size(result, finding, crack, scale)
    if crack:
        result.orientation_deg = direction(steps_of(crack.line_px) * (1, -1))
        result.orientation_from = "picture"
    if is_crack:
        result.severity = finding.apparent_severity
        result.severity_basis = finding.apparent_severity and "appearance"

    error = scale.error if scale else None
    if error is not None and (result.gsd_mm or 0) > rule.max_gsd_mm and not confirmed:
        why = f"The pixels are too coarse: this class needs {rule.max_gsd_mm:g} mm or finer"
        result.uncounted_because = why
        result.fly_distance_m = distance_m(rule.max_gsd_mm, focal_px)
    else:
        result.state, result.possible_state = rule.states or (None, None)
        if finding.from_patches or (is_crack and not crack):
            _leave_open(result, _FROM_PATCHES if finding.from_patches else _NO_WIDTH)
        elif crack and error is None:
            _leave_open(result, _GUESSED_SCALE if scale else _NO_SCALE)
        elif crack and error is not None:
            _grade_crack(result, error, profile, material, focal_px)
        elif error is not None and _is_surely_large(result, error, rule):
            result.state = result.possible_state
        _withhold_state(result, finding.defect_class, material, profile)

    if result.suspected:
        result.review_because = _why_suspected(finding, rule)
    else:
        result.review_because = rule.review or _why_review(result, material, is_crack)
    return result


def _is_surely_large(result: Grade, error: float, rule: ClassRule) -> bool:
    return (result.extent_mm or 0) * (1 - error) > (rule.poor_extent_mm or math.inf)


def _leave_open(result: Grade, why: str | None) -> None:
    """Give it no state. Its possible state keeps its surface from counting as good."""
    result.state, result.unsettled_because, result.fly_distance_m = None, why, None


def _withhold_state(
    result: Grade, defect_class: str, material: str | None, profile: Profile
) -> None:
    """Take the state from what is not in concrete or is only suspected, however it got one."""
    if defect_class == "crack":
        has_no_limits = not profile.crack_limits(material)
    else:
        has_no_limits = is_outside_concrete(defect_class, material)
    if result.suspected:
        _leave_open(result, None)
        result.possible_state = None
    elif has_no_limits:
        _leave_open(result, f"It is in {material}, which the profile has no limits for")
        if material == "asphalt":  # It is only a covering. The others bear load, so they stay open.
            result.possible_state = None


def _size(result: Grade, finding: Finding, crack: CrackSize | None, scale: Scale) -> None:
    matrix, error = scale.mm_per_px, scale.error
    result.gsd_mm = scale.gsd_mm
    corners_mm = shapely.get_coordinates(finding.outline.convex_hull) @ matrix
    result.extent_mm = float(np.abs(np.subtract.outer(z := corners_mm @ (1, 1j), z)).max())
    if finding.defect_class != "crack":
        result.area_m2 = finding.outline.area * result.gsd_mm**2 / 1e6
    if crack is None:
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


def _why_suspected(finding: Finding, rule: ClassRule) -> str:
    reasons = [_DOUBTFUL] if finding.doubtful else []
    if rule.suspected:
        reasons.append(rule.review or _SUSPECTED_CLASS)
    return ". ".join(reasons)


def _why_review(result: Grade, material: str | None, is_crack: bool) -> str | None:
    if is_crack and material == "steel":
        return "A crack in steel"
    if result.severity_basis == "appearance" and result.severity != "light":
        return f"It looks {result.severity}, and its width does not settle that"
    if result.severity == "severe" or result.state == 3:
        return "Only an engineer can tell whether it is in state 4"
    return None
