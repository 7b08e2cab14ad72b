"""What is taken, what is not taken again, and what replaces what."""

import datetime
import os
import shutil

import pytest
from support import DarkIsCrack, plain, records, rows, save, take_folder, texture

from soffit.config.settings import Settings
from soffit.infra.storage import open_source
from soffit.tasks.ingest.discovery import discover
from soffit.tasks.store.files import reopen_failed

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
    assert listing.not_overridden == 1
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


def test_the_order_in_which_files_end_changes_no_row(engine, tmp_path):
    wall = texture(1400, 500, seed=1)
    wall[248:253, 100:1300] = wall[100:400, 700:704] = 20
    for number in range(4):
        save(tmp_path / f"in/{number}.png", wall[:, 200 * number : 200 * number + 800])
    shutil.copy(tmp_path / "in/0.png", tmp_path / "in/9.png")
    os.utime(tmp_path / "in/9.png", (0, 1e9))
    found = []
    for order in (list, reversed):
        with engine.begin() as connection:
            connection.exec_driver_sql("TRUNCATE soffit_store.runs, soffit_store.assets CASCADE")
        take_folder(
            engine,
            tmp_path / "in",
            DarkIsCrack(darker_than=50),
            order=order,
            asset_id="A",
            gsd_mm=1,
        )
        found.append(records(engine))
    assert len(found[0]["findings"]) > len(found[0]["defects"]) > 0
    assert found[0] == found[1]


class Meddling(DarkIsCrack):
    """Does something in the middle of the first scan."""

    def __init__(self, deed):
        super().__init__()
        self.deed = deed

    def forward(self, windows, heads):
        if not self.windows:
            self.deed()
        return super().forward(windows, heads)


def test_a_file_that_changes_while_it_is_read_is_taken_later(engine, folder):
    take_folder(engine, folder, Meddling(lambda: save(folder / "a.png", TWO)), asset_id="A")
    assert (outcomes(engine), defect_counts(engine)) == ({"a.png": "pending"}, [])
    take_folder(engine, folder, asset_id="A")
    assert (outcomes(engine), defect_counts(engine)) == ({"a.png": "done"}, [("A", 2)])


def test_an_object_that_is_replaced_or_removed_after_the_listing(engine, folder, bucket, minio):
    for key in ("a.png", "b.png", "b.png.txt"):
        bucket.upload_file(str(folder / "a.png"), key)

    def meddle():
        bucket.upload_file(str(save(folder / "new.png", TWO)), "a.png")
        bucket.Object("b.png").delete()

    source = open_source(f"s3://{bucket.name}", Settings(s3_endpoint_url=minio))
    take_folder(engine, folder, Meddling(meddle), source=source, asset_id="A")
    assert outcomes(engine) == {"a.png": "pending", "b.png": "skipped", "b.png.txt": "skipped"}
    take_folder(engine, folder, source=source, asset_id="A")
    assert defect_counts(engine) == [("A", 2)]


def test_a_file_that_went_after_a_stopped_run_does_not_wait_for_ever(engine, folder):
    take_folder(engine, folder, order=lambda ids: [])
    (folder / "a.png").unlink()
    take_folder(engine, folder)
    assert outcomes(engine) == {"a.png": "skipped"}


def test_a_file_that_keeps_crashing_is_given_up_until_it_is_asked_for(engine, folder):
    tried = [take_folder(engine, folder, Meddling(lambda: 1 / 0)).pending for _ in range(4)]
    assert tried == [1, 1, 1, 0]
    assert "Given up after 3 runs" in rows(engine, "SELECT reason FROM soffit.images")[0].reason
    reopen_failed(engine, str(folder))
    take_folder(engine, folder)
    assert outcomes(engine) == {"a.png": "done"}


def test_a_file_past_the_limit_is_refused_unread(engine, folder):
    os.truncate(folder / "a.png", 501 * 10**9)
    assert take_folder(engine, folder).pending == 0
    assert rows(engine, "SELECT reason FROM soffit.images") == [("It is past the limit of 500 GB",)]


def test_a_new_bundle_rescans_only_on_request_and_history_stays(engine, folder):
    save(folder / "b.png", TWO)
    take_folder(engine, folder, asset_id="A", gsd_mm=1)
    (folder / "b.png").rename(folder / "moved.png")
    newer = DarkIsCrack(darker_than=0, version="newer")
    take_folder(engine, folder, newer)
    assert (newer.windows, defect_counts(engine)) == (0, [("A", 3)])
    columns = "asset_id, uri, length_m, condition_state FROM soffit.{} ORDER BY 2, 3"
    before = rows(engine, f"SELECT {columns.format('findings')}")
    take_folder(engine, folder, newer, rescan=True)
    assert defect_counts(engine) == [("A", 0)]
    assert rows(engine, f"SELECT {columns.format('earlier_findings')}") == before
    earlier = rows(engine, "SELECT bundle, defect_count FROM soffit.earlier_condition")
    assert earlier == [("dark", 3)]
