"""Windows, seams, outlines and crack sizes."""

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from support import DarkIsCrack, plain

from soffit.models.inference.sliding_window import ArrayPixels
from soffit.models.inference.tiling import MAX_WINDOW_PX, plan_windows
from soffit.tasks.geometry.polygons import as_multipolygon, without_holes
from soffit.tasks.measure.crack import measure_crack
from soffit.tasks.scan.findings import detect_and_measure

sides = st.integers(1, 3500)


def found_in(rgb, **options):
    return detect_and_measure(ArrayPixels(rgb), DarkIsCrack(**options))


@given(sides, sides)
def test_cores_cover_every_pixel_once_and_keep_clear_of_inner_window_edges(width, height):
    covered = np.zeros((height, width), np.uint8)
    windows = plan_windows(width, height)
    for window in windows:
        box, core = window.box, window.core
        covered[core.slices] += 1
        assert core.left == 0 or core.left - box.left >= 32
        assert core.top == 0 or core.top - box.top >= 32
        assert box.right - core.right >= (0 if core.right == width else 32)
        assert box.bottom - core.bottom >= (0 if core.bottom == height else 32)
    assert (covered == 1).all()
    ((window_width, window_height),) = {(w.box.width, w.box.height) for w in windows}
    assert window_width % 64 == window_height % 64 == 0
    assert max(window_width, window_height) <= MAX_WINDOW_PX


@pytest.mark.parametrize("side", [60, 212, 600, 833, 1701])
def test_a_defect_in_the_last_corner_is_found(side):
    (finding,) = found_in(plain(side, side, [((side - 40, side - 40), (side, side))]))
    assert finding.outline.contains(shapely.Point(side - 10, side - 10))
    assert finding.outline.within(shapely.box(0, 0, side, side))


@pytest.mark.parametrize("shape", [(1, 1), (3, 2000), (2000, 1)])
def test_a_sliver_of_an_image_is_scanned(shape, runtime):
    assert detect_and_measure(ArrayPixels(plain(*shape)), runtime) == []


@pytest.mark.parametrize("levels", [("full",), ("full", "reduced")])
def test_a_crack_across_windows_is_one_finding_and_its_neighbour_another(levels):
    lines = [((100, 100), (2100, 1600)), ((1500, 300), (1600, 300))]
    found = found_in(plain(2200, 1700, lines, thickness=6), levels=levels)
    short, long = sorted(finding.crack.line_px.length for finding in found)
    assert long == pytest.approx(2500, rel=0.02)
    assert short == pytest.approx(100, abs=8)


@given(st.floats(0, 180), st.integers(3, 14))
def test_length_and_width_of_a_drawn_line_at_any_angle(angle, width_px):
    step = 150 * np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
    line = shapely.LineString([200 - step, 200 + step])
    corners = shapely.get_coordinates(line.buffer(width_px / 2, cap_style="flat"))
    fine = np.full((3200, 3200), 170, np.uint8)
    cv2.fillPoly(fine, [np.rint(corners * 8).astype(np.int32)], 50)
    grey = cv2.GaussianBlur(cv2.resize(fine, (400, 400), interpolation=cv2.INTER_AREA), (0, 0), 0.7)
    # The outline is wider than the crack, as a model's is.
    outline = as_multipolygon(line.buffer(width_px / 2 + 3))
    size = measure_crack(outline, ArrayPixels(cv2.merge([grey] * 3)))
    assert size.line_px.length == pytest.approx(300, rel=0.04)
    assert size.width_px == pytest.approx(width_px, abs=0.4)
    assert size.max_width_low_px <= width_px <= size.max_width_high_px


def test_a_crack_finer_than_a_pixel_gets_an_interval_that_holds_it():
    grey = np.full((100, 300), 170, np.float32)
    grey[50] *= 1 - 0.4 * 0.8  # 0.4 px wide, and 80% dark.
    rgb = cv2.merge([cv2.GaussianBlur(grey, (0, 0), 0.7).round().astype(np.uint8)] * 3)
    size = measure_crack(as_multipolygon(shapely.box(10, 48, 290, 53)), ArrayPixels(rgb))
    assert 0 < size.max_width_low_px < 0.4 < size.max_width_high_px


@given(st.sets(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=8))
def test_cutting_through_holes_keeps_the_area(cells):
    holes = shapely.union_all([shapely.Point(10 * x + 5, 10 * y + 5).buffer(3) for x, y in cells])
    polygon = shapely.box(0, 0, 60, 60) - holes
    pieces = without_holes(polygon)
    assert not any(piece.interiors for piece in pieces)
    assert sum(piece.area for piece in pieces) == pytest.approx(3600 - holes.area)
