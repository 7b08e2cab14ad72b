"""Placing pixels on the ground."""

import csv
import datetime
import math
from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from rasterio.crs import CRS
from support import GEOD, plain, save

from soffit.schemas.values import CameraTags, Georeference, ImageFacts, Stated
from soffit.tasks.ground import grown
from soffit.tasks.place import cast_onto_plane, place
from soffit.tasks.read import open_image

NADIR = CameraTags(10.0, 50.0, 20.0, 0.0, -90.0, 0.0, 2000.0)
CORNERS = np.array([[0, 0], [4000, 0], [4000, 3000], [700, 2100]], float)


def facts_of(path):
    with open_image(path, path.name) as image:
        return image.facts


def photo(**changes):
    return ImageFacts(4000, 3000, camera=replace(NADIR, **changes))


@given(st.floats(-180, 180), st.floats(-75, 75), st.floats(2, 120))
def test_the_top_of_a_nadir_photo_lies_along_its_yaw(yaw, lat, height_m):
    placement = place(photo(yaw=yaw, lat=lat, above_take_off_m=height_m), Stated())
    top, right = placement.to_ground(np.array([[2000, 500], [3000, 1500]]))
    for point, bearing in ((top, yaw), (right, yaw + 90)):
        lon, lat_there, _ = GEOD.fwd(10, lat, bearing, height_m / 2)
        assert GEOD.inv(*point, lon, lat_there)[2] < 0.005
    assert placement.gsd_at(shapely.Point(2000, 1500)) == pytest.approx(height_m / 2, rel=1e-3)


def test_a_nadir_photo_written_with_roll_180_lands_where_the_plain_one_does():
    plainly, rolled = (place(photo(yaw=30 + turn, roll=turn), Stated()) for turn in (0, 180))
    assert rolled.to_ground(CORNERS) == pytest.approx(plainly.to_ground(CORNERS), abs=1e-9)


def test_exif_orientation_does_not_move_the_ground():
    turned = ImageFacts(3000, 4000, camera=replace(NADIR, orientation=6))
    clockwise = np.column_stack([3000 - CORNERS[:, 1], CORNERS[:, 0]])
    expected = place(photo(), Stated()).to_ground(CORNERS)
    assert place(turned, Stated()).to_ground(clockwise) == pytest.approx(expected, abs=1e-9)


def test_a_stated_distance_outranks_the_take_off_plane_and_makes_the_scale_trusted():
    guessed, stated = place(photo(), Stated()), place(photo(), Stated(distance_m=4))
    assert (guessed.method, guessed.scale_error) == ("tags_take_off_plane", None)
    assert stated.gsd_at(shapely.Point(0, 0)) == pytest.approx(2, rel=1e-3)
    assert stated.scale_error and stated.error_m < guessed.error_m


@pytest.mark.parametrize(
    "changes",
    [{"pitch": -45}, {"pitch": 90}, {"above_take_off_m": -6}, {"yaw": None}, {"focal_px": 50}],
)
def test_a_photo_that_cannot_be_cast_keeps_only_its_camera_position(changes):
    placement = place(photo(**changes), Stated())
    assert (placement.method, placement.to_ground) == ("camera_position", None)


def test_rays_agree_with_other_software_on_a_real_lens(data):
    folder = data / "survey/odm_tuniu"
    truth = [
        row
        for row in csv.DictReader((folder / "truth.csv").open())
        if row["method"] == "exif_plane"
    ]
    heights = {"100_0005_0018.tif": 186.57}
    checked = [row for row in truth if row["image"] in heights]
    assert len(checked) == 9
    for row in checked:
        to_ground = cast_onto_plane(facts_of(folder / "images" / row["image"]), 186.57 - 86.6)
        (point,) = to_ground(np.array([[float(row["col"]), float(row["row"])]]) + 0.5)
        assert GEOD.inv(*point, float(row["lon"]), float(row["lat"]))[2] < 0.15


def test_a_real_dji_photo_is_placed_from_its_tags(data):
    facts = facts_of(data / "survey/brighton/images/DJI_0018.JPG")
    placement = place(facts, Stated())
    (centre,) = placement.to_ground(np.array([[2000, 1125]]))
    assert facts.captured_on == datetime.date(2016, 6, 23)
    assert GEOD.inv(*centre, -91.994560, 46.842607)[2] < 0.2
    # OpenDroneMap solves this camera's focal length as 0.558 of its width; it flew at 39.8 m.
    gsd_mm = placement.gsd_at(shapely.Point(2000, 1125))
    assert gsd_mm == pytest.approx(39_800 / (0.558 * 4000), rel=0.05)


def test_a_gps_position_of_zero_is_no_position(data):
    assert place(facts_of(data / "survey/makers_tinyexif/Anafi.jpg"), Stated()).method == "none"


def test_a_hundred_pixels_of_a_foot_are_30_48_metres(data):
    placement = place(facts_of(data / "survey/ortho_autzen_feet/autzen.jpg"), Stated(gsd_mm=1))
    start, end = placement.to_ground(np.array([[1000, 2000], [1100, 2000]]))
    assert GEOD.inv(*start, *end)[2] == pytest.approx(30.48, abs=0.02)
    assert placement.gsd_at(shapely.Point(1000, 2000)) == pytest.approx(304.8, abs=0.2)


def test_web_mercator_metres_are_not_taken_for_true_ones():
    y = 6378137 * math.log(math.tan(math.radians(45 + 60 / 2)))
    georeference = Georeference(CRS.from_epsg(3857).to_wkt(), (0.01, 0, 0, 0, -0.01, y))
    placement = place(ImageFacts(100, 100, None, georeference), Stated())
    assert placement.gsd_at(shapely.Point(50, 50)) == pytest.approx(5, rel=0.005)


def test_a_world_file_needs_a_crs_and_a_prj_file_gives_one(tmp_path):
    path = save(tmp_path / "a.png", plain(50, 50))
    (tmp_path / "a.pgw").write_text("0.01\n0\n0\n-0.01\n500000\n5000000\n")
    assert place(facts_of(path), Stated()).method == "none"
    (tmp_path / "a.prj").write_text(CRS.from_epsg(32615).to_wkt(version="WKT1_ESRI"))
    (corner,) = place(facts_of(path), Stated()).to_ground(np.array([[0.5, 0.5]]))
    assert corner == pytest.approx((-93, 45.153477), abs=1e-6)


@given(st.floats(-170, 170), st.floats(-80, 80), st.floats(1, 500))
def test_a_grown_point_reaches_as_far_in_every_direction(lon, lat, by_m):
    (circle,) = grown(np.array([shapely.Point(lon, lat)]), by_m)
    distances = [GEOD.inv(lon, lat, *point)[2] for point in circle.exterior.coords]
    assert distances == pytest.approx([by_m] * len(distances), rel=1e-3)
