"""Whole folders as pilots and photogrammetry packages leave them."""

import datetime
import json
import shutil

import geopandas
import pytest
import shapely
from support import (
    EAST,
    GEOD,
    NORTH,
    UTM,
    DarkIsCrack,
    plain,
    rows,
    save,
    save_mosaic,
    take_folder,
    to_degrees,
    write_pier,
)

from soffit.config.errors import BadInputError
from soffit.config.settings import Settings
from soffit.infra.storage import Entry, open_source
from soffit.tasks.georeference.ancillary.survey_toml import read_notes
from soffit.tasks.ingest.discovery import discover
from soffit.tasks.services.demo.files import write_photo

MAY = datetime.date(2026, 5, 1)
CRACK = [((500, 100), (500, 350))]


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "in").mkdir()
    return path


def outcomes(engine, root):
    found = rows(engine, "SELECT uri, outcome, coalesce(reason, method) FROM soffit.images")
    return {uri.removeprefix(f"{root}/"): (outcome, why) for uri, outcome, why in found}


def test_every_real_survey_file_is_used_or_refused_with_its_cause(engine, data):
    root = data / "survey"
    take_folder(engine, root, DarkIsCrack(darker_than=0))
    found = outcomes(engine, root)
    assert found.keys() == {
        str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()
    }
    assert all(outcome in ("done", "skipped") and why for outcome, why in found.values())
    expected = {
        "brighton/images/DJI_0024.JPG": "poses_dsm",
        "brighton_odm/odm_orthophoto/odm_orthophoto.tif": "georeferenced",
        "brighton_odm/odm_report/shots.geojson": "used for 3 images",
        "dji_thermal/H20N_DJI_0006_R.JPG": "thermal",
        "makers_tinyexif/calib.jpg": "tags_take_off_plane",
        "ngi_aerial/3324c_2015_1004_05_0182_RGB.tif": "georeferenced",
        "odm_tuniu/odm_dem/dsm.tif": "used for 4 images",
        "odm_tuniu/odm_xyz_opk.csv": "another pose file is better",
        "odm_tuniu/opensfm/reconstruction.json": "used for 4 images",
        "ortho_plantcv/rgb_uint16.tif": "none",
        "ponti_bridge/metashape_other_survey/chunk1/camera_parameters.xml": "no photo needs it",
        "ponti_bridge/oriented_images_8.txt": "used for 1 image",
        "poses_pix4d/pix4d.origin_calibrated_camera_parameters.txt": "Poses of 168 photos",
    }
    assert {
        name: found[name][1] for name, text in expected.items() if text not in found[name][1]
    } == {}
    ((clip,),) = rows(
        engine, "SELECT ST_Area(geom::geography) FROM soffit.images WHERE uri LIKE '%/rgb.tif'"
    )
    assert clip == pytest.approx(0.41 * 284 * 261 * 0.022**2, rel=0.05)  # Without its collar.


def test_notes_apply_downwards_the_nearest_first_and_flags_before_all(engine, folder):
    (folder.parent / "survey.toml").write_text(
        'asset = 12\ndate = 2026-05-01\ngsd_mm = 0.05\nmaterial = "Prestressed concrete"'
    )
    save(folder / "a.png", plain(600, 400, CRACK))
    save(folder / "deck/a.png", plain(601, 400, CRACK))
    (folder / "deck/survey.toml").write_text('element = "Deck"\nmaterial = "asphalt"\ngsd_mm = 2')
    take_folder(engine, folder)
    columns = "asset_id, date, element, material, gsd_mm, condition_state"
    query = f"SELECT {columns} FROM soffit.defects ORDER BY uri"
    assert rows(engine, query) == [
        ("12", MAY, None, "prestressed", 0.05, 2),
        ("12", MAY, "deck", "asphalt", 2, None),
    ]
    take_folder(engine, folder, asset_id="B", update=True)
    assert [row.asset_id for row in rows(engine, query)] == ["B", "B"]


def test_images_under_broken_notes_wait_until_they_are_mended(engine, folder):
    save(folder / "a.png", plain(600, 400, CRACK))
    (folder / "survey.toml").write_text('asset = "A"\ngsd = 1')
    take_folder(engine, folder, asset_id="A")
    assert outcomes(engine, folder)["survey.toml"][0] == "failed"
    assert rows(engine, "SELECT * FROM soffit.condition") == []
    (folder / "survey.toml").write_text('asset = "A"\ngsd_mm = 1')
    take_folder(engine, folder, runtime := DarkIsCrack())
    assert rows(engine, "SELECT asset_id, gsd_mm FROM soffit.defects") == [("A", 1)]
    assert (runtime.windows, outcomes(engine, folder)["survey.toml"][0]) == (0, "skipped")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gsd = 1", "'gsd' is not one of .* gsd_mm"),
        ('date = "01/02/2026"', "2026-05-31"),
        ("date = 20260501", "2026-05-31"),
        ("distance_m = -4", "'distance_m'"),
        ('material = "cheese"', "not one of concrete"),
        ("asset = B-12", "not TOML"),
        ('crs = "EPSG:1"', "not a CRS"),
    ],
)
def test_bad_notes_are_refused_with_the_cause(text, expected):
    with pytest.raises(BadInputError, match=expected):
        read_notes(text)


def test_poses_that_come_late_place_their_photos_with_no_rescan_and_heights_keep_cracks_apart(
    engine, folder
):
    save(folder / "pier.png", plain(1000, 800, CRACK))
    save(
        folder / "again.png", plain(1000, 800, [((501, 110), (501, 350)), ((500, 500), (500, 750))])
    )
    take_folder(engine, folder, asset_id="A")
    assert rows(engine, "SELECT method, count(*) FROM soffit.defects GROUP BY 1") == [("none", 3)]
    write_pier(folder, "ply")
    take_folder(engine, folder, runtime := DarkIsCrack())
    found = rows(
        engine,
        "SELECT method, finding_count, height_m, length_m FROM soffit.defects ORDER BY height_m",
    )
    assert [tuple(row) for row in found] == [
        ("poses_mesh", 1, pytest.approx(102.1, abs=0.05), pytest.approx(1, rel=0.04)),
        ("poses_mesh", 2, pytest.approx(103.7, abs=0.05), pytest.approx(1, rel=0.04)),
    ]
    assert runtime.windows == 0

    # The project is archived, and another file comes: what was placed stays placed.
    for name in ("poses.txt", "model.ply"):
        (folder / name).unlink()
    (folder / "other").mkdir()
    (folder / "other/survey.toml").write_text("gsd_mm = 1")
    take_folder(engine, folder)
    assert rows(engine, "SELECT DISTINCT method FROM soffit.defects") == [("poses_mesh",)]


def test_last_years_poses_do_not_place_this_years_photo_of_the_same_name(engine, folder):
    write_pier(folder / "2025", "ply")
    for year in (2025, 2026):
        save(folder / f"{year}/pier.png", plain(1000, 800, [((year - 2000, 50), (50, 300))]))
    take_folder(engine, folder)
    found = outcomes(engine, folder)
    assert (found["2025/pier.png"][1], found["2026/pier.png"][1]) == ("poses_mesh", "none")


def test_a_project_in_a_bucket_is_found_from_its_folder_of_images(
    engine, bucket, minio, data, tmp_path
):
    project = data / "survey/odm_tuniu"
    for path in (path for path in project.rglob("*") if path.is_file()):
        bucket.upload_file(str(path), f"river/{path.relative_to(project)}")
    bucket.put_object(Key="survey.toml", Body=b'asset = "T"')
    source = open_source(f"s3://{bucket.name}/river/images", Settings(s3_endpoint_url=minio))
    take_folder(engine, tmp_path / "unused", DarkIsCrack(darker_than=0), source=source)
    assert rows(engine, "SELECT asset_id, method FROM soffit.images") == [("T", "poses_dsm")] * 4


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("DCIM/DJI_0001.MP4", "A video"),
        ("DCIM/DJI_0001.DNG", "A raw photo"),
        ("Thumbs/a.jpg", "A thumbnail"),
        ("MISC/THM/100/DJI_0001.jpg", "A thumbnail"),
        ("DJI_0001_thumb.JPG", "A thumbnail"),
        ("thumb_DJI_0001.jpg", "A thumbnail"),
        ("odm_texturing/a.png", "working file"),
        ("opensfm/undistorted/images/a.JPG.tif", "working file"),
        ("odm_orthophoto/odm_orthophoto.original.tif", "working file"),
        ("Thumb Creek/thumb_creek_1.jpg", None),
        ("odm_orthophoto/odm_orthophoto.tif", None),
        ("3_dsm_ortho/2_mosaic/a_transparent_mosaic_group1.tif", None),
    ],
)
def test_what_is_not_to_be_scanned_is_known_by_its_name(path, reason):
    (file,) = discover([Entry(f"s3://b/{path}", "1", MAY)])
    assert reason in file.reason if reason else file.outcome == "pending"


def points(tmp_path, command, **bearings):
    """Short bridges 25 m from the camera."""
    camera = to_degrees(EAST, NORTH)
    lines = [
        f"{name},{','.join(map(str, GEOD.fwd(*camera, b, 25)[:2]))},6,4"
        for name, b in bearings.items()
    ]
    (tmp_path / "a.csv").write_text("\n".join(["id,lon,lat,length_m,width_m", *lines]))
    command("inventory", "import", tmp_path / "a.csv")


def test_a_photo_goes_to_the_asset_that_it_looks_at_and_one_command_settles_the_rest(
    engine, folder, command, tmp_path
):
    points(tmp_path, command, EAST=90, WEST=270)
    camera, level = to_degrees(EAST, NORTH), {"GimbalPitchDegree": 0, "GimbalYawDegree": -90}
    write_photo(folder / "a.jpg", plain(600, 400, CRACK), camera, MAY, level)
    write_photo(folder / "b.jpg", plain(601, 400, CRACK), camera, MAY, {})
    take_folder(engine, folder)
    query = "SELECT asset_id FROM soffit.images ORDER BY uri"
    assert rows(engine, query) == [("WEST",), (None,)]
    assert f"{folder}/b.jpg: Could be any of EAST, WEST" in command("status").stdout

    shutil.rmtree(folder)  # No pixels are needed.
    assert "Assigned 1 image" in command("assign", "EAST", folder).stdout
    assert rows(engine, "SELECT asset_id, crack_count FROM soffit.condition ORDER BY 1") == [
        ("EAST", 1),
        ("WEST", 1),
    ]
    assert json.loads(command("status", "--json").stdout)["unassigned"] == []
    assert "not a stored image" in command.refusal("assign", "NEW", folder / "c.jpg")
    assert rows(engine, "SELECT count(*) FROM soffit.assets") == [(2,)]


def test_a_deck_high_above_the_take_off_point_keeps_its_cracks(engine, folder, command, tmp_path):
    points(tmp_path, command, A=90)
    slanting = {
        "GimbalPitchDegree": -30,
        "GimbalYawDegree": 90,
        "RelativeAltitude": 80,
        "CalibratedFocalLength": 900,
    }
    write_photo(
        folder / "a.jpg",
        plain(600, 400, [((300, 100), (300, 300))]),
        to_degrees(EAST, NORTH),
        MAY,
        slanting,
    )
    take_folder(engine, folder)
    assert rows(engine, "SELECT asset_id, counted FROM soffit.findings") == [("A", True)]


def test_beyond_the_reach_of_a_point_a_finding_is_kept_and_not_counted(
    engine, folder, command, tmp_path
):
    (tmp_path / "a.csv").write_text(
        "id,lon,lat,length_m,width_m\nA,{},{},3,2".format(*to_degrees(EAST, NORTH))
    )
    command("inventory", "import", tmp_path / "a.csv")
    save_mosaic(
        folder / "a.tif", plain(1500, 400, [*CRACK, ((1400, 100), (1400, 350))]), gsd_m=0.005
    )
    take_folder(engine, folder, asset_id="A")
    found = rows(engine, "SELECT uncounted_because FROM soffit.findings ORDER BY lon")
    assert found == [(None,), ("Outside the asset's estimated outline",)]


def test_a_layer_of_elements_names_the_findings_in_it(engine, folder, command, tmp_path):
    save_mosaic(folder / "a.tif", plain(1000, 400, [*CRACK, ((900, 100), (900, 350))]))
    take_folder(engine, folder, asset_id="A")
    boxes = [
        shapely.box(EAST + west, NORTH - 1, EAST + east, NORTH)
        for west, east in ((0, 1.5), (0.8, 1.2), (1.5, 2))
    ]
    fields = {
        "asset_id": ["A"] * 3,
        "Element": ["12", "Pier cap", "Approach slab"],
        "material": ["steel", "", ""],
    }
    geopandas.GeoDataFrame(fields, geometry=boxes, crs=UTM).to_file(tmp_path / "e.gpkg")
    command("inventory", "elements", tmp_path / "e.gpkg")
    found = rows(
        engine, "SELECT element, material, condition_state FROM soffit.defects ORDER BY lon"
    )
    assert found == [("deck", "steel", None), ("approach_slab", None, 3)]
