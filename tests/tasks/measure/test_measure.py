"""Lengths and widths, against cracks whose size is known."""

import json

import numpy as np
import pytest
import shapely
from known import known_crack
from support import plain, save

from soffit.models.inference.sliding_window import ArrayPixels
from soffit.tasks.geometry.polygons import as_multipolygon
from soffit.tasks.measure.centreline import direction, steps_of
from soffit.tasks.measure.crack import measure_crack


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
