"""Sizes, severity and condition states. The limits expected here are AASHTO's."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from soffit.config.grading import load_profile
from soffit.schemas.values import CrackSize, Finding
from soffit.tasks.assess.grading import grade
from soffit.tasks.assess.image_grading import PlacedFinding, grade_image
from soffit.tasks.geometry.polygons import as_multipolygon
from soffit.tasks.georeference.types import Scale
from soffit.tasks.inventory.materials import Material

PROFILE = load_profile()


def crack(low_px, high_px, looks="light", box=(0, 0, 1000, 6), spacing_px=None):
    line = shapely.MultiLineString([[(0, 0), (1000, 0) if box[2] > box[3] else (0, 1000)]])
    size = CrackSize(line, *[(low_px + high_px) / 2, low_px, high_px] * 2, spacing_px)
    return Finding("crack", 0.9, as_multipolygon(shapely.box(*box)), None, looks, size)


def patch(name, radius_px):
    return Finding(name, 0.9, as_multipolygon(shapely.Point(0, 0).buffer(radius_px)))


def scale(gsd_mm, error=0.01):
    return Scale(np.eye(2) * gsd_mm, error)


@pytest.mark.parametrize(
    ("interval_mm", "looks", "states", "severity", "basis"),
    [
        ((0.05, 0.08), "severe", (1, 1), "light", "width"),
        ((0.15, 0.20), "light", (1, 2), "light", "width"),  # Fair if it is prestressed.
        ((0.5, 0.9), "medium", (2, 3), "light", "width"),
        ((0.2, 3), "medium", (1, 3), "medium", "appearance"),
        ((2, 4), "light", (3, 3), "medium", "width"),
        ((4, 9), "light", (3, 3), "medium", "appearance"),
        ((7, 9), "light", (3, 3), "severe", "width"),
    ],
)
def test_a_crack_is_graded_by_what_its_interval_settles(
    interval_mm, looks, states, severity, basis
):
    result = grade(crack(*np.multiply(interval_mm, 10), looks), scale(0.1), PROFILE)
    assert (result.state, result.possible_state) == states
    assert (result.severity, result.severity_basis) == (severity, basis)


@pytest.mark.parametrize("placement", [None, scale(2, error=None)])
def test_without_a_trusted_scale_a_crack_counts_but_gets_no_state(placement):
    result = grade(crack(5, 6, "medium"), placement, PROFILE)
    assert (result.state, result.max_width_low_mm, result.uncounted_because) == (None, None, None)
    assert (result.severity, result.severity_basis) == ("medium", "appearance")


def test_a_line_in_coarse_pixels_is_no_crack_to_count():
    result = grade(crack(2, 3), scale(300), PROFILE)
    assert result.state is None
    assert "too coarse" in result.uncounted_because


@pytest.mark.parametrize(
    ("name", "radius_mm", "state"),
    [
        ("spalling", 70, 2),
        ("spalling", 80, 3),
        ("corrosion", 500, 2),
        ("leakage", 500, None),
        ("delamination", 500, None),
    ],
)
def test_states_of_patches(name, radius_mm, state):
    assert grade(patch(name, radius_mm), scale(1), PROFILE).state == state


@given(st.floats(0.1, 9), st.floats(10, 500))
def test_area_and_extent_follow_the_scale(gsd_mm, radius_px):
    result = grade(patch("spalling", radius_px), scale(gsd_mm), PROFILE)
    assert result.area_m2 == pytest.approx(np.pi * (radius_px * gsd_mm / 1000) ** 2, rel=0.005)
    assert result.extent_mm == pytest.approx(2 * radius_px * gsd_mm, rel=0.005)


def test_pixels_that_are_not_square_on_the_ground_give_true_lengths():
    placement = Scale(np.diag([1.0, -2.0]), None)
    across, down = (
        grade(crack(4, 4, box=box), placement, PROFILE)
        for box in ((0, 0, 1000, 6), (0, 0, 6, 1000))
    )
    assert (across.length_m, across.width_mm) == pytest.approx((1, 8), rel=0.01)
    assert (down.length_m, down.width_mm) == pytest.approx((2, 4), rel=0.01)


@pytest.mark.parametrize(
    ("material", "states", "flagged"),
    [
        ("reinforced", (2, 2), False),
        ("prestressed", (3, 3), True),
        (None, (2, 3), False),
        ("asphalt", (None, None), False),
        ("steel", (None, 3), True),
    ],
)
def test_the_material_picks_the_limits(material, states, flagged):
    result = grade(crack(5, 6), scale(0.1), PROFILE, material)
    assert ((result.state, result.possible_state), bool(result.review_because)) == (states, flagged)
    assert ("material" in (result.unsettled_because or "")) == (material is None)


def test_pixels_that_cannot_settle_a_grade_say_how_close_to_fly():
    result = grade(crack(0.1, 1.1, "medium"), scale(2), PROFILE, "reinforced", focal_px=4000)
    assert (result.state, result.possible_state) == (1, 3)
    assert "cannot tell" in result.unsettled_because
    assert "looks medium" in result.review_because
    assert result.fly_distance_m == pytest.approx(1.6, abs=0.11)  # 1.2 mm across three pixels.


@pytest.mark.parametrize(("spacing_mm", "state"), [(200, 3), (600, 2), (1200, 1)])
def test_map_cracking_is_graded_by_its_spacing_however_fine(spacing_mm, state):
    finding = crack(1, 2, spacing_px=spacing_mm * 10)
    assert grade(finding, scale(0.1), PROFILE, "reinforced").state == state


@pytest.mark.parametrize("finding", [crack(20, 30), patch("spalling", 900), patch("corrosion", 9)])
def test_what_is_suspected_has_no_state_until_it_is_confirmed(finding):
    doubtful = replace(finding, doubtful=True)
    rule = PROFILE.rule(finding.defect_class).model_copy(update={"suspected": True})
    wary = PROFILE.model_copy(update={"classes": {finding.defect_class: rule}})
    for each, profile in ((doubtful, PROFILE), (finding, wary)):
        result = grade(each, scale(0.1), profile)
        assert (result.state, result.possible_state, result.counted) == (None, None, False)
        assert result.review_because
    assert grade(doubtful, scale(0.1), PROFILE, confirmed=True) == grade(
        finding, scale(0.1), PROFILE
    )


@pytest.mark.parametrize("finding", [crack(2, 3), patch("spalling", 99), patch("delamination", 99)])
@pytest.mark.parametrize("material", ["asphalt", "masonry", "timber"])
def test_outside_concrete_there_is_no_state_and_only_asphalt_is_not_left_open(finding, material):
    result = grade(finding, scale(1), PROFILE, material, confirmed=True)
    assert (result.state, result.possible_state is None) == (None, material == "asphalt")
    assert material in result.unsettled_because


@pytest.mark.parametrize(
    ("recorded", "rebar", "expected"),
    [
        (None, None, ("masonry", "appearance")),
        (None, "doubtful", ("masonry", "appearance")),
        (None, "rejected", ("masonry", "appearance")),
        (None, "sure", ("concrete", "rebar")),
        (Material("timber", "inventory"), None, ("timber", "inventory")),
        (Material("asphalt", "inventory"), "sure", ("concrete", "rebar")),
        (Material("prestressed", "inventory"), "sure", ("prestressed", "inventory")),
        (Material("asphalt", "user"), "sure", ("asphalt", "user")),
    ],
)
def test_a_spall_s_material_goes_by_the_records_its_rebar_and_its_look(recorded, rebar, expected):
    spall = replace(patch("spalling", 99), apparent_material="masonry")
    placed = [PlacedFinding(spall, material=recorded)]
    if rebar:
        bar = replace(patch("exposed_rebar", 9), doubtful=rebar == "doubtful")
        placed.append(PlacedFinding(bar, review="rejected" if rebar == "rejected" else None))
    result = grade_image(placed, PROFILE)[0]
    assert (result.material, result.material_basis) == expected


@pytest.mark.parametrize(
    ("spall", "counted"), [({}, False), ({"doubtful": True}, True), ({"from_patches": True}, True)]
)
def test_only_a_sure_and_well_outlined_spall_takes_a_crack_for_its_rim(spall, counted):
    found = (crack(2, 3), replace(patch("spalling", 1000), score=0.99, **spall))
    assert grade_image([PlacedFinding(each) for each in found], PROFILE)[0].counted == counted
