"""Lengths and widths, against cracks whose size is known."""

import json

import cv2
import numpy as np
import pytest
import shapely
from known import known_crack
from support import plain, save

from soffit.config.errors import BadInputError
from soffit.models.datasets.labelled import read_rgb
from soffit.models.inference.sliding_window import ArrayPixels
from soffit.tasks.geometry.polygons import as_multipolygon
from soffit.tasks.measure.centreline import direction, steps_of
from soffit.tasks.measure.crack import measure_along, measure_crack


@pytest.fixture
def sound(data):
    return sorted((data / "labelled/sdnet_walls/test/uncracked").iterdir())


def test_predict_measures_cracks_of_2_to_14_pixels(sound, soffit, tmp_path):
    rng, truth = np.random.default_rng(1), {}
    for number, width_px in enumerate(np.repeat([2, 3, 4, 6, 8, 11, 14], 4)):
        rgb, line = known_crack(rng, sound, width_px)
        truth[save(tmp_path / f"in/{number}.png", rgb).name] = width_px, line
    soffit("predict", tmp_path / "in", "--out", tmp_path, "--gsd-mm", 1)
    coco, misses = json.loads((tmp_path / "findings.json").read_text()), []
    for image in coco["images"]:
        width_px, line = truth[image["file_name"]]
        cracks = [
            a for a in coco["annotations"] if a["image_id"] == image["id"] and "width_mm" in a
        ]
        found = max(cracks, key=lambda a: a["length_m"])
        holds = found["width_low_mm"] <= width_px <= found["width_high_mm"]
        length = 1000 * found["length_m"] / line.length
        misses.append((abs(found["width_mm"] - width_px), abs(length - 1), holds))
    width_error_px, length_error, held = np.mean(misses, axis=0)
    assert width_error_px <= 0.5
    assert length_error <= 0.05
    assert held >= 0.9


@pytest.mark.parametrize("width_px", [0.5, 1, 1.5])
def test_the_interval_holds_a_width_that_the_pixels_cannot_resolve(width_px, sound):
    rng, held = np.random.default_rng(2), []
    for _ in range(20):
        rgb, line = known_crack(rng, sound, width_px)
        size = measure_crack(as_multipolygon(line.buffer(3)), ArrayPixels(rgb))
        held.append(size.width_low_px <= width_px <= size.width_high_px < 4.5)
    assert np.mean(held) >= 0.9


def measured(lines):
    outline = as_multipolygon(shapely.MultiLineString(lines).buffer(5))
    return measure_crack(outline, ArrayPixels(plain(500, 500, lines)))


def test_a_branch_adds_its_length():
    size = measured([((50, 100), (450, 100)), ((200, 100), (260, 180))])
    assert size.line_px.length == pytest.approx(500, rel=0.02)
    assert size.spacing_px is None


def test_an_outline_that_fills_the_image_is_measured():
    size = measure_crack(as_multipolygon(shapely.box(0, 0, 300, 100)), ArrayPixels(plain(300, 100)))
    assert size.line_px.length == pytest.approx(200, abs=10)
    assert size.width_px == 0


def test_map_cracking_gives_the_side_of_its_panels():
    bars = [((at, 50), (at, 450)) for at in range(50, 451, 100)]
    size = measured([*bars, *((a[::-1], b[::-1]) for a, b in bars)])
    assert (size.spacing_px, size.line_px.length) == pytest.approx((100, 4000), rel=0.03)


@pytest.mark.parametrize(
    ("end", "degrees"), [((0, -9), 0), ((5, 5), 45), ((-9, 0), 90), ((5, -5), 135)]
)
def test_a_direction_is_clockwise_from_up(end, degrees):
    assert direction(steps_of(shapely.MultiLineString([[(0, 0), end]]))) == degrees


@pytest.mark.parametrize("clicks", [2, 6, 60])
def test_a_rough_line_gives_the_sizes_of_the_crack_that_it_follows(clicks, sound):
    rng = np.random.default_rng(3)
    for width_px in (1, 3, 8, 14, 40):
        rgb, line = known_crack(rng, sound, width_px)
        on_crack = shapely.get_coordinates(
            line.interpolate(np.linspace(0, 1, clicks), normalized=True)
        )
        size = measure_along(ArrayPixels(rgb), on_crack + rng.uniform(-3, 3, (clicks, 2)))
        assert size.width_px == pytest.approx(width_px, abs=0.5)
        assert size.width_low_px <= width_px <= size.width_high_px
        assert size.line_px.length == pytest.approx(line.length, rel=0.05)


def with_bands(*bands):
    """Even grey, with level bands from edge to edge: each one's top row, rows and tone."""
    rgb = plain(300, 200)
    for top, rows, tone in bands:
        rgb[top : top + rows] = tone
    return cv2.GaussianBlur(rgb, (0, 0), 0.8)


@pytest.mark.parametrize(("top", "y"), [(5, 0), (5, -1), (191, 199), (191, 200), (100, 105)])
@pytest.mark.parametrize("upright", [False, True])
def test_a_line_may_run_along_the_edge_of_the_image_and_up_to_it(top, y, upright):
    rgb, line = with_bands((top, 4, 50)), np.array([(0, y), (300, y)])
    if upright:
        rgb, line = rgb.swapaxes(0, 1).copy(), line[:, ::-1]
    size = measure_along(ArrayPixels(rgb), line)
    assert size.width_px == pytest.approx(4, abs=0.4)
    assert size.line_px.length == pytest.approx(300, rel=0.02)


def test_a_line_keeps_to_its_crack_beside_a_darker_joint():
    rgb = with_bands((100, 2, 90), (118, 8, 20))
    size = measure_along(ArrayPixels(rgb), np.array([(10, 103), (290, 99)]))
    assert size.line_px.bounds[3] < 104


def test_a_line_with_no_crack_under_it_has_no_width(sound):
    line = np.array([(20, 20), (220, 170)])
    sizes = [measure_along(ArrayPixels(read_rgb(path)), line) for path in sound[:20]]
    assert sum(size.max_width_px == 0 for size in sizes) >= 18  # Some have lines from formwork.
    size = measure_along(ArrayPixels(plain(300, 200)), line)
    assert (size.width_px, size.width_low_px, size.line_px.length) == (0, 0, 250)


@pytest.mark.parametrize(
    "line", [[], [(5, 5)], [(5, 5), (5, 5)], [5, 50], [(5, 5), (5, np.nan)], [(5, 5), (5, 290)]]
)
def test_a_line_that_cannot_be_followed_is_refused(line):
    with pytest.raises(BadInputError):
        measure_along(ArrayPixels(plain(300, 200)), np.array(line))
