"""What is taken, what is not taken again, and what replaces what."""

import datetime
import os
import shutil

import pytest
from support import DarkIsCrack, plain, rows, save, take_folder

from soffit.config.settings import Settings
from soffit.tasks.discover import discover
from soffit.tasks.sources import open_source

ONE = plain(400, 300, [((50, 50), (350, 50))])
TWO = plain(400, 300, [((50, 50), (350, 50)), ((50, 200), (350, 200))])
MAY, JUNE = datetime.date(2026, 5, 1), datetime.date(2026, 6, 1)


@pytest.fixture
def folder(tmp_path):
    return save(tmp_path / "in" / "a.png", ONE).parent


def outcomes(engine):
    found = rows(engine, "SELECT uri, outcome FROM soffit.images")
    return {uri.rpartition("/")[2]: outcome for uri, outcome in found}


def defect_counts(engine):
    return rows(
        engine, "SELECT asset_id, defect_count FROM soffit.condition ORDER BY asset_id, date"
    )


def test_a_copy_is_a_duplicate_and_counts_once(engine, folder):
    shutil.copy(folder / "a.png", folder / "b.png")
    runtime = DarkIsCrack()
    take_folder(engine, folder, runtime, asset_id="A")
    assert outcomes(engine) == {"a.png": "done", "b.png": "duplicate"}
    assert (runtime.windows, defect_counts(engine)) == (1, [("A", 1)])


def test_a_touched_file_is_not_scanned_again(engine, folder):
    take_folder(engine, folder, asset_id="A")
    before, runtime = rows(engine, "SELECT * FROM soffit.defects"), DarkIsCrack()
    os.utime(folder / "a.png", (0, 1e9))
    take_folder(engine, folder, runtime, asset_id="A")
    assert (runtime.windows, outcomes(engine)) == (0, {"a.png": "done"})
    assert rows(engine, "SELECT * FROM soffit.defects") == before


def test_a_changed_file_replaces_its_findings(engine, folder):
    take_folder(engine, folder, asset_id="A")
    save(folder / "a.png", TWO)
    take_folder(engine, folder, asset_id="A")
    assert defect_counts(engine) == [("A", 2)]
    assert rows(engine, "SELECT count(*) FROM soffit.findings") == [(2,)]


def test_a_copy_keeps_the_findings_when_the_original_changes(engine, folder):
    shutil.copy(folder / "a.png", folder / "b.png")
    take_folder(engine, folder, asset_id="A")
    save(folder / "a.png", TWO)
    take_folder(engine, folder, asset_id="A")
    assert outcomes(engine) == {"a.png": "done", "b.png": "done"}
    assert defect_counts(engine) == [("A", 3)]


def test_findings_outlast_a_file_that_breaks_or_goes(engine, folder):
    take_folder(engine, folder, asset_id="A")
    (folder / "a.png").write_bytes(b"")
    take_folder(engine, folder)
    assert (outcomes(engine), defect_counts(engine)) == ({"a.png": "failed"}, [("A", 1)])
    (folder / "a.png").unlink()
    take_folder(engine, folder)
    assert defect_counts(engine) == [("A", 1)]


def test_a_failed_file_is_taken_once_it_is_mended(engine, folder):
    (folder / "a.png").write_bytes(b"half an upload")
    take_folder(engine, folder)
    assert take_folder(engine, folder).failed_before == 1
    save(folder / "a.png", ONE)
    take_folder(engine, folder)
    assert outcomes(engine) == {"a.png": "done"}


def test_a_new_visit_in_the_same_folder_leaves_the_earlier_one_as_it_was(engine, folder):
    take_folder(engine, folder, asset_id="A", date=MAY, gsd_mm=1)
    save(folder / "b.png", TWO)
    listing = take_folder(engine, folder, asset_id="A", date=JUNE, gsd_mm=2)
    assert listing.stated_otherwise == 1
    found = rows(engine, "SELECT date, gsd_mm, defect_count FROM soffit.condition ORDER BY date")
    assert found == [(MAY, 1, 1), (JUNE, 2, 2)]


def test_a_forgotten_asset_and_scale_are_filled_in_with_no_rescan(engine, folder):
    take_folder(engine, folder)
    assert defect_counts(engine) == []
    runtime = DarkIsCrack()
    take_folder(engine, folder, runtime, asset_id="A", gsd_mm=2)
    ((asset_id, length_m),) = rows(engine, "SELECT asset_id, length_m FROM soffit.defects")
    assert (runtime.windows, asset_id, length_m) == (0, "A", pytest.approx(0.6, rel=0.03))


def test_update_moves_images_to_another_asset(engine, folder):
    take_folder(engine, folder, asset_id="typo")
    take_folder(engine, folder, asset_id="A", update=True)
    assert defect_counts(engine) == [("A", 1)]
    take_folder(engine, folder, asset_id="typo", update=True)
    assert defect_counts(engine) == [("typo", 1)]


def test_a_late_world_file_places_its_image(engine, folder):
    take_folder(engine, folder, asset_id="A")
    (folder / "a.PGW").write_text("0.002\n0\n0\n-0.002\n500000\n5000000\n")
    (folder / "a.png.aux.xml").write_text("<PAMDataset><SRS>EPSG:32615</SRS></PAMDataset>")
    take_folder(engine, folder)
    assert rows(engine, "SELECT asset_id, method FROM soffit.defects") == [("A", "georeferenced")]
    assert rows(engine, "SELECT reason FROM soffit.images WHERE uri LIKE '%PGW'") == [
        ("Georeferences a.png",)
    ]


def test_odd_things_in_a_folder_each_get_an_outcome(engine, folder):
    (folder / "loop").symlink_to(folder)
    (folder / "gone.jpg").symlink_to(folder / "nowhere")
    (folder / "._a.png").write_bytes(b"resource fork")
    (folder / "notes.txt").write_text("windy")
    os.mkfifo(folder / "pipe.jpg")
    shutil.copy(folder / "a.png", os.fsencode(folder) + b"/br\xfccke.png")
    save(folder / "Кіўскі мост" / "it's 100% [b].png", TWO)
    take_folder(engine, folder)
    assert outcomes(engine) == {
        "a.png": "done",
        "it's 100% [b].png": "done",
        "._a.png": "skipped",
        "notes.txt": "skipped",
        "gone.jpg": "failed",
        "pipe.jpg": "failed",
        "br\\xfccke.png": "failed",
    }


def test_a_prefix_is_a_folder_or_one_object_and_is_listed_past_one_page(bucket, minio):
    keys = [f"2024/мост {number:04}+.jpg" for number in range(1003)]
    for key in (*keys, "2024-old/a.jpg", "2024-old/a.jgw", "2024-old/a.b.jpg"):
        bucket.put_object(Key=key, Body=b"")

    def listed(prefix):
        source = open_source(f"s3://{bucket.name}/{prefix}", Settings(s3_endpoint_url=minio))
        return [file.uri.split("/", 3)[3] for file in discover(source.entries())]

    assert listed("2024") == listed("2024/") == keys
    assert listed("2024-old/a.jpg") == ["2024-old/a.jgw", "2024-old/a.jpg"]
