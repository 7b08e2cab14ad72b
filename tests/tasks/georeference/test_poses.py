"""Solved poses, DSMs and meshes, against other software's answers."""

import csv
import json
import shutil

import cv2
import numpy as np
import pyproj
import pytest
import rasterio
import shapely
import trimesh
from support import EAST, NORTH, UTM, metres_apart, plain, save, to_degrees, write_pier

from soffit.config.errors import BadInputError
from soffit.schemas.values import Overrides
from soffit.tasks.georeference.ancillary.local import local_file, local_resolver
from soffit.tasks.raster.reader import read_metadata
from soffit.tasks.services.locate import locate

PLANE_M = 86.6


def at(image, col, row, poses=None, surface=None, height_m=None):
    return locate(image, (col, row), Overrides(), poses, surface, height_m)


def off_m(location, row):
    return metres_apart(location.position.coords[0], (float(row["lon"]), float(row["lat"])))


@pytest.fixture
def tuniu(data):
    return data / "survey/odm_tuniu"


@pytest.fixture
def alone(tuniu, tmp_path):
    """The photos with nothing around them."""
    return shutil.copytree(tuniu / "images", tmp_path / "flight", copy_function=shutil.copyfile)


def truth(tuniu, method):
    with (tuniu / "truth.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["method"] == method and not row["note"]]
    assert len(rows) >= 12
    return rows


def locations(folder, rows, **options):
    return [
        (at(folder / r["image"], float(r["col"]), float(r["row"]), **options).location, r)
        for r in rows
    ]


def test_tags_on_a_plane_meet_the_truth(tuniu, alone):
    assert (
        max(off_m(*pair) for pair in locations(alone, truth(tuniu, "exif_plane"), height_m=PLANE_M))
        < 0.15
    )


@pytest.mark.parametrize(
    ("method", "height_m", "tolerance_m"), [("sfm_plane", PLANE_M, 0.15), ("sfm_dsm", None, 0.5)]
)
def test_poses_and_a_dsm_are_found_beside_the_photos_and_meet_the_truth(
    method, height_m, tolerance_m, tuniu
):
    for location, row in locations(tuniu / "images", truth(tuniu, method), height_m=height_m):
        assert off_m(location, row) < tolerance_m
        assert location.height_m == pytest.approx(float(row["z_m"]), abs=tolerance_m)


@pytest.mark.parametrize("camera", ["tags", "poses"])
@pytest.mark.parametrize("surface", ["take_off_plane", "deck_height", "dsm"])
def test_the_stated_error_covers_the_real_one(camera, surface, tuniu, alone):
    found = locations(
        alone,
        truth(tuniu, "sfm_dsm"),
        poses=tuniu / "opensfm/reconstruction.json" if camera == "poses" else None,
        surface=tuniu / "odm_dem/dsm.tif" if surface == "dsm" else None,
        height_m=PLANE_M if surface == "deck_height" else None,
    )
    assert {location.method for location, _ in found} == {f"{camera}_{surface}"}
    assert np.mean([off_m(location, row) <= location.error_m for location, row in found]) >= 0.9
    assert np.median([location.error_m for location, _ in found]) < (
        3 if (camera, surface) == ("poses", "dsm") else 40
    )


def metashape_xml(tuniu):
    """The project's own poses, in Metashape's geocentric form, in a turned and scaled chunk."""
    (project,) = json.loads((tuniu / "opensfm/reconstruction.json").read_text())
    (lens,), reference = project["cameras"].values(), project["reference_lla"]
    origin = (
        *pyproj.Transformer.from_crs(4326, 32651, always_xy=True).transform(
            reference["longitude"], reference["latitude"]
        ),
        0,
    )
    to_earth = pyproj.Transformer.from_crs(
        pyproj.CRS(32651).to_3d(), 4978, always_xy=True
    ).transform
    turn, shift, cameras = (
        cv2.Rodrigues(np.array([0.3, 1.0, -2.0]))[0],
        np.array(to_earth(*origin)),
        "",
    )
    for label, shot in project["shots"].items():
        axes = cv2.Rodrigues(np.array(shot["rotation"]))[0]
        centre = origin - axes.T @ shot["translation"]
        here, *ends = (np.array(to_earth(*point)) for point in (centre, *(centre + axes)))
        matrix = np.eye(4)
        matrix[:3] = turn.T @ np.column_stack([*(end - here for end in ends), (here - shift) / 7])
        transform = f"<transform>{' '.join(map(str, matrix.ravel()))}</transform>"
        cameras += f'<camera label="{label}" sensor_id="0">{transform}</camera>'
    terms = {"f": lens["focal_x"] * 5472, "cx": lens["c_x"] * 5472, "cy": lens["c_y"] * 5472}
    terms |= {"p1": lens["p2"], "p2": lens["p1"]} | {k: lens[k] for k in ("k1", "k2", "k3")}
    calibration = "".join(f"<{name}>{value}</{name}>" for name, value in terms.items())
    return (
        '<document><chunk><sensors><sensor id="0" type="frame">'
        '<resolution width="5472" height="3648"/>'
        f'<calibration class="adjusted">{calibration}</calibration></sensor></sensors>'
        f'<cameras><group>{cameras}</group><camera label="lost" sensor_id="0"/></cameras>'
        f"<transform><rotation>{' '.join(map(str, turn.ravel()))}</rotation><scale>7</scale>"
        f"<translation>{' '.join(map(str, shift))}</translation></transform>"
        f"<reference>{pyproj.CRS(32651).to_wkt('WKT1_GDAL')}</reference></chunk></document>"
    )


def test_metashapes_cameras_give_what_the_same_poses_from_odm_give(tuniu, alone):
    (alone / "cameras.xml").write_text(metashape_xml(tuniu))
    assert (
        max(off_m(*pair) for pair in locations(alone, truth(tuniu, "sfm_plane"), height_m=PLANE_M))
        < 0.15
    )


@pytest.mark.parametrize(
    ("name", "method"), [("odm_xyz_opk.csv", "sfm_plane"), ("odm_lla_rpy.csv", "exif_plane")]
)
def test_a_table_of_poses_takes_its_zone_from_the_tags(name, method, tuniu, alone):
    shutil.copyfile(tuniu / name, alone / name)
    if method == "sfm_plane":
        (project,) = json.loads((tuniu / "opensfm/reconstruction.json").read_text())
        (alone / "cameras.json").write_text(json.dumps(project["cameras"]))
    assert (
        max(off_m(*pair) for pair in locations(alone, truth(tuniu, method), height_m=PLANE_M))
        < 0.15
    )
    assert str(alone / name) in at(alone / "100_0005_0018.tif", 0, 0).used


def test_pix4ds_poses_agree_with_its_own_projection_matrix(data, tmp_path):
    folder = shutil.copytree(
        data / "survey/poses_pix4d", tmp_path / "params", copy_function=shutil.copyfile
    )
    name, *cells = (folder / "pix4d.origin_pmatrix.txt").read_text().splitlines()[40].split()
    matrix = np.array(cells, float).reshape(3, 4)
    pixel = np.array([3400, 1300, 1])  # Near the middle, since the matrix has no distortion.
    x, y, _ = np.linalg.solve(np.column_stack([matrix[:, :2], -pixel]), -matrix[:, 3])
    expected = pyproj.Transformer.from_crs(32654, 4326, always_xy=True).transform(
        368109 + x, 3956043 + y
    )
    image = save(folder / name, plain(1368, 912))
    location = at(image, *(pixel[:2] / 4 - 0.5), height_m=96).location
    assert metres_apart(location.position.coords[0], expected) < 0.01
    (folder / "pix4d.origin_offset.xyz").unlink()
    assert "offset.xyz is not beside it" in at(image, 0, 0).remarks[0]


def test_shots_put_right_a_yaw_that_the_tags_have_backwards(data):
    image, odm = data / "survey/brighton/images/DJI_0024.JPG", data / "survey/brighton_odm"
    tagged = at(image, 499, 449).location
    solved = at(
        image, 3500, 1800, odm / "odm_report/shots.geojson", odm / "odm_dem/dsm.tif"
    ).location
    assert solved.method == "poses_dsm"
    assert metres_apart(solved.position.coords[0], tagged.position.coords[0]) < 5  # Of 60.


def test_a_pose_with_no_calibration_of_its_own_gives_the_cameras_position(data):
    located = at(data / "survey/ponti_bridge/images/DJI_0139.jpg", 100, 100)
    camera = pyproj.Transformer.from_crs(32632, 4326, always_xy=True).transform(
        565739.94, 4963301.5
    )
    assert located.location.method == "camera_position"
    assert metres_apart(located.location.position.coords[0], camera) < 0.01
    assert "no usable focal length or calibration" in located.remarks[0]


@pytest.mark.parametrize("shift_m", [20, -20])
def test_a_dsm_in_another_datum_is_noticed_and_moves_nothing(shift_m, data, tmp_path):
    image = shutil.copyfile(data / "survey/brighton/images/DJI_0018.JPG", tmp_path / "a.jpg")
    source = data / "survey/brighton_odm/odm_dem/dsm.tif"
    right, flat = at(image, 3500, 1800, surface=source).location, at(image, 3500, 1800).location
    with (
        rasterio.open(source) as dsm,
        rasterio.open(tmp_path / "dsm.tif", "w", **dsm.profile) as out,
    ):
        out.write((dsm.read(masked=True) + shift_m).filled(dsm.nodata))

    located = at(image, 3500, 1800)
    assert (right.method, located.location.position) == ("tags_dsm", flat.position)
    assert f"20 m {'above' if shift_m > 0 else 'below'}" in located.remarks[0]
    (tmp_path / "survey.toml").write_text(f"dsm_offset_m = {-shift_m}")
    assert (
        metres_apart(at(image, 3500, 1800).location.position.coords[0], right.position.coords[0])
        < 0.01
    )


def test_where_hills_hide_a_wrong_datum_the_error_admits_it(tuniu, alone):
    with (
        rasterio.open(tuniu / "odm_dem/dsm.tif") as dsm,
        rasterio.open(alone / "dsm.tif", "w", **dsm.profile) as out,
    ):
        out.write(dsm.read() - 20)
    assert (
        np.mean(
            [
                off_m(location, row) <= location.error_m
                for location, row in locations(alone, truth(tuniu, "sfm_dsm"))
            ]
        )
        >= 0.9
    )


def test_a_pose_file_of_another_place_is_not_used(tuniu, alone):
    text = (tuniu / "odm_lla_rpy.csv").read_text().replace("24.680", "24.690")
    (alone / "poses.csv").write_text(text)
    located = at(alone / "100_0005_0018.tif", 0, 0)
    assert (located.used, located.location.method) == ([], "tags_take_off_plane")
    with pytest.raises(BadInputError, match="another place"):
        at(alone / "100_0005_0018.tif", 0, 0, poses=alone / "poses.csv")


@pytest.mark.parametrize("form", ["obj", "ply", "ply with an offset"])
def test_a_mesh_gives_a_pier_and_a_soffit_their_places_in_three_dimensions(form, tmp_path):
    write_pier(tmp_path, form)
    for name in ("pier", "soffit"):
        save(tmp_path / f"{name}.png", plain(1000, 800))
    pier, soffit = (
        at(tmp_path / f"{name}.png", 699.5, 299.5).location for name in ("pier", "soffit")
    )
    assert metres_apart(pier.position.coords[0], to_degrees(EAST + 0.8, NORTH + 4)) < 0.005
    assert (pier.method, pier.height_m, pier.scale.gsd_mm) == (
        "poses_mesh",
        pytest.approx(103.4, abs=0.005),
        pytest.approx(4, rel=0.01),
    )
    assert metres_apart(soffit.position.coords[0], to_degrees(EAST + 1, NORTH - 0.5)) < 0.005
    assert soffit.height_m == pytest.approx(108, abs=0.005)


def test_a_point_cloud_is_refused_as_a_surface(tmp_path):
    write_pier(tmp_path, "obj")
    trimesh.PointCloud(np.eye(3)).export(tmp_path / "cloud.ply")
    with pytest.raises(BadInputError, match="no faces"):
        at(save(tmp_path / "pier.png", plain(1000, 800)), 0, 0, surface=tmp_path / "cloud.ply")


def test_a_dsm_in_feet_gives_metres(tmp_path):
    (tmp_path / "poses.txt").write_text(
        f"# CoordinateSystem: {UTM}\nlabel,x,y,z,omega,phi,kappa\na,{EAST},{NORTH},130,0,0,0\n"
    )
    write_pier(tmp_path / "other", "obj")
    shutil.copy(tmp_path / "other/lens.xml", tmp_path)
    feet = "+proj=utm +zone=15 +datum=WGS84 +units=ft"
    corner = rasterio.Affine(3, 0, EAST / 0.3048 - 150, 0, -3, NORTH / 0.3048 + 150)
    with rasterio.open(
        tmp_path / "site_DSM.tif", "w", "GTiff", 100, 100, 1, feet, corner, "float32"
    ) as out:
        out.write(np.full((1, 100, 100), 100 / 0.3048))
    shutil.rmtree(tmp_path / "other")
    location = at(save(tmp_path / "a.png", plain(1000, 800)), 599.5, 399.5).location
    assert location.height_m == pytest.approx(100, abs=0.01)
    assert metres_apart(location.position.coords[0], to_degrees(EAST + 3, NORTH)) < 0.01


def test_locate_prints_json_and_refuses_what_is_not_there(soffit, home, tuniu):
    image = tuniu / "images/100_0005_0018.tif"
    found = json.loads(soffit("locate", image, 684, 456, "--height-m", PLANE_M, "--json").stdout)
    assert metres_apart((found["lon"], found["lat"]), (120.952283564, 24.680239528)) < 0.15
    assert (found["method"], found["height_m"]) == ("poses_deck_height", PLANE_M)
    assert "outside the image" in soffit.refusal("locate", image, 1368, 0)
    assert "holds no poses" in soffit.refusal("locate", image, 0, 0, "--poses", tuniu / "truth.csv")
    assert not home.exists()


def test_a_long_outline_on_a_dsm_stays_closed(tuniu):
    source, file = local_file(image := tuniu / "images/100_0005_0018.tif")
    with local_resolver([source], [file]) as context:
        placement = context.georeference(file.uri, read_metadata(image), Overrides()).placement
    location = placement.locate(shapely.MultiPolygon([shapely.Point(684, 456).buffer(300, 150)]))
    assert location.method == "poses_dsm"
    assert location.outline.is_valid
    assert location.outline.contains(location.position)
