"""Pieces of one crack are joined across faint stretches, and separate cracks are not."""

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from support import DarkIsCrack, concrete

from soffit.models.inference.sliding_window import ArrayPixels
from soffit.tasks.scan.findings import detect_and_measure

WALL = concrete(700, 700).clip(110)


def found_in(dark, faint=()):
    """The stand-in model sees only the dark lines."""
    rgb = WALL.copy()
    for lines, tone, weight in ((faint, 135, 1), (dark, 30, 3)):
        points = [np.rint(line).astype(np.int32) for line in lines]
        cv2.polylines(rgb, points, False, (tone,) * 3, weight, cv2.LINE_AA)
    return detect_and_measure(ArrayPixels(rgb), DarkIsCrack())


def turned(points, degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array(points) @ [[cos, sin], [-sin, cos]] + 350


@given(st.floats(0, 180), st.integers(40, 70))
def test_a_faint_stretch_is_followed_at_any_angle(degrees, half_gap):
    crack = turned([(-300, 0), (-half_gap, 0), (0, 14), (half_gap, 0), (300, 0)], degrees)
    (whole,) = found_in([crack[:2], crack[3:]], [crack[1:4]])
    assert whole.crack.line_px.length == pytest.approx(shapely.LineString(crack).length, rel=0.04)
    assert whole.crack.line_px.distance(shapely.Point(crack[2])) < 4


@pytest.mark.parametrize(
    "lines",
    [
        [[(-300, 0), (-50, 0)], [(50, 0), (300, 0)]],
        [[(-300, 0), (300, 0)], [(-300, 20), (300, 20)]],
        [[(-300, 0), (300, 0)], [(0, 30), (0, 300)]],
    ],
    ids=["in line", "side by side", "towards its side"],
)
@pytest.mark.parametrize("degrees", [0, 25, 70])
def test_cracks_with_sound_concrete_between_stay_apart(lines, degrees):
    assert len(found_in([turned(line, degrees) for line in lines])) == 2


def test_a_branch_is_joined_to_the_side_of_its_crack():
    trunk, branch = turned([(-300, 0), (300, 0)], 20), turned([(0, 0), (0, 40), (0, 300)], 20)
    (whole,) = found_in([trunk, branch[1:]], [branch[:2]])
    assert whole.crack.line_px.length == pytest.approx(900, rel=0.04)


def test_a_crack_that_steps_aside_is_one():
    halves = [turned([(-300, 0), (40, 0)], 35), turned([(-40, 20), (300, 20)], 35)]
    assert len(found_in(halves)) == 1
