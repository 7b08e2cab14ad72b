"""`soffit run` on real photos in a real bucket, through Prefect and the shipped model."""

import json

import cv2
import geopandas
import numpy as np
import pytest
import shapely
import sqlalchemy as sa
from servers import free_port
from support import GEOD, Command, concrete, rows, save

from soffit.schemas.layers import LAYERS


def snapshot(engine):
    return {layer: rows(engine, f"SELECT * FROM soffit.{layer} ORDER BY id") for layer in LAYERS}


def within_px(mask, distance):
    return cv2.distanceTransform(1 - mask, cv2.DIST_L2, 3) <= distance


def test_real_imagery_in_a_bucket_becomes_condition_records(soffit, bucket, relay, data, tmp_path):
    cracks = data / "labelled/field_cracks/test"
    folders = {
        "close": cracks / "images",
        "site/park": data / "survey/brighton/images",
        "site/stadium": data / "survey/ortho_autzen_feet",
    }
    for prefix, folder in folders.items():
        for path in folder.iterdir():
            bucket.upload_file(str(path), f"{prefix}/{path.name}")
    inventory = tmp_path / "assets.csv"
    inventory.write_text(
        "asset_id,lon,lat\nPARK,-91.9943,46.8427\nSTADIUM,-123.0685,44.0583\nFAR,10,50\n"
    )
    soffit.variables["AWS_ENDPOINT_URL"], sent = relay.url, relay.sent

    first = soffit("run", f"s3://{bucket.name}/close", "--asset", "WALL", "--date", "2026-05-01")
    assert "Created the asset 'WALL'" in first.stdout
    assert "13 done" in first.stdout
    second = soffit("run", f"s3://{bucket.name}/site", "--inventory", inventory)
    assert "4 done, 4 skipped" in second.stdout

    engine = soffit.engine()
    images = geopandas.read_postgis("SELECT * FROM soffit.images WHERE outcome = 'done'", engine)
    assert images.crs == "EPSG:4326"
    assert images.groupby(["asset_id", "method"]).size().to_dict() == {
        ("PARK", "tags_take_off_plane"): 3,
        ("STADIUM", "georeferenced"): 1,
        ("WALL", "none"): 13,
    }
    (stadium,) = images[images.asset_id == "STADIUM"].geom
    assert abs(GEOD.geometry_area_perimeter(stadium)[0]) == pytest.approx(
        3248 * 4385 * 0.3048**2, rel=0.01
    )
    condition = geopandas.read_postgis("SELECT * FROM soffit.condition", engine).set_index(
        "asset_id"
    )
    assert sorted(condition.index) == ["PARK", "STADIUM", "WALL"]
    assert [str(condition.date[name]) for name in ("PARK", "WALL")] == ["2016-06-23", "2026-05-01"]
    assert condition.defect_count["STADIUM"] == 0
    assert condition.crack_count["WALL"] >= 13

    found = geopandas.read_postgis("SELECT * FROM soffit.findings WHERE class = 'crack'", engine)
    on_label, recalled = [], []
    for path in sorted((cracks / "masks").iterdir()):
        labelled = (cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) > 0).astype(np.uint8)
        drawn = np.zeros_like(labelled)
        for outline in shapely.from_wkt(found[found.uri.str.contains(path.stem)].outline_px):
            rings = shapely.get_rings(shapely.get_parts(outline))
            cv2.fillPoly(
                drawn, [shapely.get_coordinates(ring).astype(np.int32) for ring in rings], 1
            )
        on_label.append(within_px(labelled, 16)[drawn > 0].mean() if drawn.any() else 0)
        recalled.append(within_px(drawn, 16)[labelled > 0].mean())
    # Outlines thrown down at random would score under 0.1 on both.
    assert np.mean(on_label) > 0.6
    assert np.mean(recalled) > 0.6

    before, object_request = snapshot(engine), f" /{bucket.name}/".encode()
    assert sent.count(b"GET" + object_request) >= 17
    sent.clear()
    assert "21 unchanged" in soffit("run", f"s3://{bucket.name}", "--inventory", inventory).stdout
    assert b"list-type=2" in sent
    assert object_request not in sent
    assert snapshot(engine) == before

    prefect = sa.create_engine(engine.url.set(database="prefect"), poolclass=sa.NullPool)
    recorded = rows(prefect, "SELECT id::text, state_name FROM flow_run")
    runs = json.loads(soffit("status", "--json").stdout)["runs"]
    assert set(recorded) == {(run["flow_run_id"], "Completed") for run in runs}


def test_bad_files_get_a_reason_and_the_rest_are_stored(
    home, database_url, bucket, minio, tmp_path
):
    soffit = Command(
        SOFFIT_HOME=home, SOFFIT_DATABASE_URL=database_url, SOFFIT_S3_ENDPOINT_URL=minio
    )
    good = save(tmp_path / "good.jpg", concrete(900, 700, [((100, 100), (800, 600))])).read_bytes()
    bodies = {
        "good.jpg": good,
        "empty.jpg": b"",
        "cut.jpg": good[: len(good) // 2],
        "text.tif": b"Not a picture.\n",
    }
    for key, body in bodies.items():
        bucket.put_object(Key=key, Body=body)
    summary = soffit(
        "run", f"s3://{bucket.name}", "--asset", "[red]A", "--gsd-mm", "1", status=1
    ).stdout
    assert "1 done, 3 failed" in summary
    assert "[red]A" in summary
    assert not (home / "postgres").exists()
    failures = json.loads(soffit("status", "--json").stdout)["failures"]
    reasons = {each["uri"].rpartition("/")[2]: each["reason"] for each in failures}
    assert "empty" in reasons["empty.jpg"]
    assert "cut short" in reasons["cut.jpg"]
    assert "holds no JPEG, PNG or TIFF" in reasons["text.tif"]
    for printed in (summary, soffit("status").stdout):
        assert all(reason in printed for reason in reasons.values())
    found = rows(soffit.engine(), "SELECT asset_id, class, length_m FROM soffit.defects")
    assert [tuple(row) for row in found] == [("[red]A", "crack", pytest.approx(0.9, abs=0.12))]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "There is no bucket 'no-such-bucket'"),
        ({"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, "No credentials"),
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "SignatureDoesNotMatch"),
        ({"AWS_ENDPOINT_URL": "http://127.0.0.1:1"}, "Could not connect"),
        ({"AWS_ENDPOINT_URL": "127.0.0.1:1"}, "https://host:port"),
    ],
)
def test_a_store_that_cannot_be_listed_gives_one_line(variables, expected, soffit, home, minio):
    assert expected in soffit.refusal(
        "run", "s3://no-such-bucket/a", **{"AWS_ENDPOINT_URL": minio} | variables
    )
    assert not home.exists()


@pytest.mark.parametrize("password", ["hunter2", "a@hunter2"])
def test_an_unreachable_database_gives_one_line_without_its_password(password, soffit, tmp_path):
    url = f"postgresql://user:{password}@127.0.0.1:{free_port()}/bridges"
    for command in (["run", tmp_path], ["status"]):
        line = soffit.refusal(*command, SOFFIT_DATABASE_URL=url)
        assert ("%40" if "@" in password else "Connection refused") in line
        assert "hunter2" not in line
