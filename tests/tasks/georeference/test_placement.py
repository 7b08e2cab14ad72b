"""Placing pixels by an image's own tags or georeferencing."""

import datetime
import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
import rasterio
import rasterio.warp
import shapely
from hypothesis import given
from hypothesis import strategies as st
from rasterio.crs import CRS
from support import GEOD, metres_apart, plain, save

from soffit.schemas.values import CameraTags, Georeference, ImageMetadata, Lens
from soffit.tasks.geometry.crs import buffer_m
from soffit.tasks.geometry.polygons import as_multipolygon
from soffit.tasks.georeference.camera import Pose
from soffit.tasks.georeference.strategy import PlacementInputs, choose_placement
from soffit.tasks.raster.exif import camera_tags, read_xmp
from soffit.tasks.raster.reader import read_metadata

NADIR = CameraTags(10.0, 50.0, 120.0, 20.0, (0.0, -90.0, 0.0), lens=Lens(0.5, 0.5))
CORNERS = np.array([[0, 0], [4000, 0], [4000, 3000], [700, 2100]], float)
MIDDLE = (2000, 1500)


def photo(size=(4000, 3000), **changes):
    return ImageMetadata(*size, camera=replace(NADIR, **changes))


def locate(metadata, pixel, **inputs):
    return choose_placement(metadata, PlacementInputs(**inputs)).placement.locate(
        shapely.Point(pixel)
    )


def ground(metadata, pixels, **inputs):
    return np.array([locate(metadata, pixel, **inputs).position.coords[0] for pixel in pixels])


@given(st.floats(-180, 180), st.floats(-75, 75), st.floats(2, 120))
def test_the_top_of_a_nadir_photo_lies_along_its_yaw(yaw, lat, height_m):
    metadata = photo(angles=(yaw, -90, 0), lat=lat, above_take_off_m=height_m)
    for point, bearing in zip(
        ground(metadata, [(2000, 500), (3000, 1500)]), (yaw, yaw + 90), strict=True
    ):
        assert metres_apart(point, GEOD.fwd(10, lat, bearing, height_m / 2)[:2]) < 0.005
    assert locate(metadata, MIDDLE).scale.gsd_mm == pytest.approx(height_m / 2, rel=1e-3)


@given(
    st.floats(-180, 180),
    st.floats(-90, -50),
    st.floats(-15, 15),
    st.floats(-1, 1),
    st.floats(-0.7, 0.7),
)
def test_a_pixel_lands_on_the_point_that_opencv_projects_to_it(yaw, pitch, roll, x, y):
    lens = Lens(0.667, 0.666, 0.002, -0.004, (-0.267, 0.112, -0.033), (0.0009, -0.0005))
    metadata, ray = photo(angles=(yaw, pitch, roll), lens=lens), np.array([0.75 * x, 0.75 * y, 1])
    matrix = np.array([[2668, 0, 2008], [0, 2664, 1484], [0, 0, 1.0]])
    terms = np.array([-0.267, 0.112, 0.0009, -0.0005, -0.033])
    pixel = cv2.projectPoints(ray[None], np.zeros(3), np.zeros(3), matrix, terms)[0].ravel()
    east, north, up = Pose.from_tags(metadata.camera).rotation @ ray
    expected = GEOD.fwd(
        10, 50, math.degrees(math.atan2(east, north)), 20 * math.hypot(east, north) / -up
    )
    assert metres_apart(ground(metadata, [pixel], deck_height_m=100)[0], expected[:2]) < 0.01


def test_a_nadir_photo_written_with_roll_180_lands_where_the_plain_one_does():
    plainly, rolled = (ground(photo(angles=(30 + turn, -90, turn)), CORNERS) for turn in (0, 180))
    assert rolled == pytest.approx(plainly, abs=1e-9)


def test_exif_orientation_does_not_move_the_ground():
    expected = ground(photo(), CORNERS)
    clockwise = np.column_stack([3000 - CORNERS[:, 1], CORNERS[:, 0]])
    assert ground(photo((3000, 4000), orientation=6), clockwise) == pytest.approx(
        expected, abs=1e-9
    )
    # Here a program turned the pixels, and the tag turns them back.
    assert ground(photo(orientation=6), CORNERS) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("laser_m", "inputs", "method", "range_m"),
    [
        (None, {}, "tags_take_off_plane", 20),
        (None, {"distance_m": 4}, "tags_stated_range", 4),
        (None, {"distance_m": 4, "deck_height_m": 110}, "tags_deck_height", 10),
        (7, {"distance_m": 4, "deck_height_m": 110}, "tags_laser", 7),
        (7, {"deck_height_m": 110, "surface_is_named": True}, "tags_deck_height", 10),
    ],
)
def test_the_best_range_is_used_and_only_the_take_off_plane_is_a_guess(
    laser_m, inputs, method, range_m
):
    found = locate(photo(laser_m=laser_m), MIDDLE, **inputs)
    assert (found.method, found.height_m) == (method, pytest.approx(120 - range_m))
    assert found.scale.gsd_mm == pytest.approx(range_m / 2, rel=1e-3)
    assert (found.scale.error is None) == (method == "tags_take_off_plane")


def test_a_slanting_view_stretches_a_pixel_along_the_ground():
    steps_mm = locate(photo(angles=(0, -30, 0)), MIDDLE).scale.mm_per_px
    assert np.linalg.norm(steps_mm, axis=1) == pytest.approx([20, 40], rel=0.01)


def test_a_crack_on_a_pier_has_a_place_on_the_map_and_a_height():
    crack = as_multipolygon(shapely.box(1990, 500, 2010, 1500))
    found = choose_placement(
        photo(angles=(90, 0, 0)), PlacementInputs(distance_m=4)
    ).placement.locate(crack)
    assert metres_apart(found.outline.centroid.coords[0], GEOD.fwd(10, 50, 90, 4)[:2]) < 0.01
    assert found.height_m == pytest.approx(121)
    assert found.outline.is_valid and found.outline.area > 0


@pytest.mark.parametrize(
    "changes",
    [
        {"angles": (0, -5, 0)},
        {"angles": (0, 90, 0)},
        {"above_take_off_m": -6},
        {"angles": None},
        {"lens": None},
    ],
)
def test_a_photo_that_cannot_be_cast_keeps_only_its_camera_position(changes):
    found = locate(photo(**changes), MIDDLE)
    assert (found.method, found.position.coords[0], found.scale) == (
        "camera_position",
        (10, 50),
        None,
    )


@pytest.mark.parametrize(
    ("make", "xmp"),
    [
        (
            "DJI",
            '<a drone-dji:GimbalYawDegree="+90.0" drone-dji:FlightYawDegree="5" '
            'drone-dji:GimbalPitchDegree="-60"/>',
        ),
        (
            "Parrot",
            "<drone-parrot:CameraYawDegree>900/10</drone-parrot:CameraYawDegree>"
            "<drone-parrot:CameraPitchDegree>-60</drone-parrot:CameraPitchDegree>",
        ),
        ("Autel Robotics", '<a Camera:Yaw="90" Camera:Pitch="30" Camera:Roll="0"/>'),
        ("senseFly", '<a Camera:Yaw="0" Camera:Pitch="0" Camera:Roll="-30"/>'),
        ("PARROT Bebop 2", '<a Camera:Yaw="90" Camera:Pitch="-60" Camera:Roll="0"/>'),
        (
            "Skydio",
            '<drone-skydio:VehicleOrientationNED drone-skydio:Pitch="1" drone-skydio:Yaw="2"/>'
            "<drone-skydio:CameraOrientationNED><drone-skydio:Pitch>-60</drone-skydio:Pitch>"
            "<drone-skydio:Yaw>90</drone-skydio:Yaw></drone-skydio:CameraOrientationNED>",
        ),
    ],
    ids=range(6),
)
def test_each_makers_way_to_say_east_and_60_degrees_down(make, xmp):
    exif = {"EXIF_Make": make, "EXIF_GPSLatitude": "(50)", "EXIF_GPSLongitude": "(10)"}
    axis = Pose.from_tags(camera_tags(exif, read_xmp(xmp), (4000, 3000))).rotation[:, 2]
    assert axis == pytest.approx([0.5, 0, -(0.75**0.5)])


@pytest.mark.parametrize(
    ("name", "bearing", "dip", "focal"),
    [
        ("makers_openathena/skydio-catilina.jpg", 127.4, 7.5, 2378.5 / 4056),
        ("makers_tinyexif/calib.jpg", 48.8, 33.6, 3666.7 / 5472),
        ("makers_tinyexif/dji_phantom4.jpg", 51.7, 89.9, 3654.5 / 5472),
        ("makers_tinyexif/sensefly.jpg", -57.9, 79.5, 10.2 / 13.13),
        ("makers_tinyexif/Bebop_2.jpg", -112.3, 2.2, None),  # A fisheye with no calibration.
    ],
)
def test_real_photos_of_each_maker(name, bearing, dip, focal, data):
    pose = Pose.from_tags(read_metadata(data / "survey" / name).camera)
    east, north, up = pose.rotation[:, 2]
    assert np.degrees([math.atan2(east, north), -math.asin(up)]) == pytest.approx(
        [bearing, dip], abs=0.3
    )
    assert (pose.lens and pose.lens.fx) == (focal and pytest.approx(focal, rel=0.01))


def test_a_laser_photos_middle_lands_on_its_own_target(data):
    found = locate(read_metadata(data / "survey/dji_thermal/H20N_DJI_0006_R.JPG"), (320, 256))
    assert metres_apart(found.position.coords[0], (114.0066452, 22.5960255)) < 0.5
    assert (found.method, found.height_m) == ("tags_laser", pytest.approx(47, abs=0.5))


def test_a_real_dji_photo_is_placed_from_its_tags(data):
    metadata = read_metadata(data / "survey/brighton/images/DJI_0018.JPG")
    found = locate(metadata, (2000, 1125))
    assert metadata.captured_on == datetime.date(2016, 6, 23)
    assert metres_apart(found.position.coords[0], (-91.994560, 46.842607)) < 0.2
    # OpenDroneMap solves this camera's focal length as 0.558 of its width; it flew at 39.8 m.
    assert found.scale.gsd_mm == pytest.approx(39_800 / (0.558 * 4000), rel=0.05)


def test_a_gps_position_of_zero_is_no_position(data):
    assert locate(read_metadata(data / "survey/makers_tinyexif/Anafi.jpg"), (5, 5)).method == "none"


@pytest.mark.parametrize("crs", [None, "EPSG:4326", "EPSG:3857"])
def test_a_hundred_pixels_of_a_foot_are_30_48_metres_in_any_crs(crs, data):
    path = data / "survey/ortho_autzen_feet/autzen.jpg"
    metadata, ends = read_metadata(path), np.array([[1000, 2000], [1100, 2000]])
    if crs:
        with rasterio.open(path) as source:
            warped, *size = rasterio.warp.calculate_default_transform(
                source.crs, crs, source.width, source.height, *source.bounds
            )
            xy = rasterio.warp.transform(
                source.crs, crs, *rasterio.transform.xy(source.transform, *ends.T[::-1])
            )
        ends = np.column_stack(rasterio.transform.rowcol(warped, *xy, op=float)[::-1])
        metadata = ImageMetadata(
            *size, None, Georeference(CRS.from_user_input(crs).to_wkt(), tuple(warped)[:6])
        )
    assert metres_apart(*ground(metadata, ends, gsd_mm=1)) == pytest.approx(30.48, abs=0.02)
    length_mm = np.linalg.norm((ends[1] - ends[0]) @ locate(metadata, ends[0]).scale.mm_per_px)
    assert length_mm == pytest.approx(30_480, abs=20)


def test_a_world_file_needs_a_crs_and_a_prj_file_gives_one(tmp_path):
    path = save(tmp_path / "a.png", plain(50, 50))
    (tmp_path / "a.pgw").write_text("0.01\n0\n0\n-0.01\n500000\n5000000\n")
    assert "CRS is missing" in choose_placement(read_metadata(path), PlacementInputs()).remarks[0]
    (tmp_path / "a.prj").write_text(CRS.from_epsg(32615).to_wkt(version="WKT1_ESRI"))
    assert ground(read_metadata(path), [(0.5, 0.5)])[0] == pytest.approx((-93, 45.153477), abs=1e-6)


@given(st.floats(-170, 170), st.floats(-80, 80), st.floats(1, 500))
def test_a_grown_point_reaches_as_far_in_every_direction(lon, lat, by_m):
    (circle,) = buffer_m(np.array([shapely.Point(lon, lat)]), by_m)
    distances = [metres_apart((lon, lat), point) for point in circle.exterior.coords]
    assert distances == pytest.approx([by_m] * len(distances), rel=1e-3)
