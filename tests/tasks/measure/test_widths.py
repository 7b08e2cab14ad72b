"""Widths, against real cracks that were read from a gauge and against exact profiles."""

import math

import numpy as np
import pytest
from widths import Gauged, Layout, measure, measure_all, read_gauged, score


def band(width_px, darkness, blur_px=0.8):
    """The profile of a blurred band on even concrete."""
    scale = blur_px * math.sqrt(2)
    cover = [
        (math.erf((x + width_px / 2) / scale) - math.erf((x - width_px / 2) / scale)) / 2
        for x in range(-32, 33)
    ]
    return Gauged("drawn", 160 * (1 - darkness * np.array(cover)), width_px)


@pytest.mark.parametrize(
    "layout", [Layout(margin_px=1), Layout(margin_px=4, padding_px=40, upright=False)]
)
def test_gauged_cracks_are_measured_as_well_as_by_the_best_published_method(layout, data):
    result = score(measure_all(read_gauged(data / "labelled"), layout))
    assert result.error_px <= 0.35  # Benz and Rodehorst (MVA 2021) are off by 0.36 px.
    assert result.held >= 0.9
    assert result.interval_px <= 1.7


@pytest.mark.parametrize("blur_px", [0.6, 0.9, 1.2])
@pytest.mark.parametrize("width_px", [0.4, 0.7, 1])
def test_an_open_crack_of_up_to_a_pixel_is_not_widened_by_blur(width_px, blur_px):
    _, best, low, high = measure(band(width_px, 0.9, blur_px), Layout())
    assert best == pytest.approx(width_px, abs=0.25)
    assert low <= width_px <= high


@pytest.mark.parametrize("width_px", [4, 6.3, 9, 14, 25])
def test_a_wide_pale_crack_is_measured_by_its_edges(width_px):
    assert measure(band(width_px, 0.3), Layout())[1] == pytest.approx(width_px, abs=0.15)


def test_a_crack_that_widens_a_little_does_not_jump():
    rows = measure_all([band(width_px, 0.6) for width_px in np.arange(1, 4.5, 0.1)], Layout())
    _, best, low, high = rows.T
    assert abs(np.diff(best)).max() < 0.35
    assert ((low <= best) & (best <= high)).all()


def test_a_fine_crack_in_a_shallow_hollow_is_not_taken_for_a_wide_black_one():
    hollow = np.minimum(0.6 * np.arange(-32, 33) ** 2, 30)
    _, best, _, _ = measure(Gauged("drawn", band(0.5, 0.85).grey + hollow, 0.5), Layout())
    assert best < 2
