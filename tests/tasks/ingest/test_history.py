"""A survey is history: what happens to its files afterwards never deletes it."""

import datetime
import shutil

import cv2
import pytest
from support import DarkIsCrack, concrete, records, rows, save_mosaic, save_photo, take_folder

from soffit.tasks.raster.capture_date import capture_date

SURVEYS = "SELECT asset_id, date::text, defect_count FROM soffit.condition ORDER BY 1, 2"


def wall(*columns, seed=0):
    rgb = concrete(700, 500, seed=seed).clip(120)
    for x in columns:
        cv2.line(rgb, (x, 80), (x + 40, 420), (30, 30, 30), 4)
    return rgb


def notes(folder, **keys):
    folder.mkdir(parents=True, exist_ok=True)
    lines = (f"{name} = {value!r}" for name, value in ({"gsd_mm": 1} | keys).items())
    (folder / "survey.toml").write_text("\n".join(lines))
    return folder


@pytest.fixture
def root(tmp_path):
    return tmp_path / "in"


def test_this_year_s_photo_over_last_year_s_leaves_last_year_s_survey(engine, root, review):
    save_photo(notes(root, asset="A") / "DJI_0001.JPG", wall(100, 300), "2024-05-31")
    take_folder(engine, root)
    review("judge", rows(engine, "SELECT min(id) FROM soffit.defects")[0][0], "reject")
    save_photo(root / "DJI_0001.JPG", wall(500, seed=1), "2026-05-31")
    take_folder(engine, root)
    assert rows(engine, SURVEYS) == [("A", "2024-05-31", 1), ("A", "2026-05-31", 1)]
    assert rows(engine, "SELECT count(*) FROM soffit.findings WHERE review = 'rejected'") == [(1,)]
    query = (
        "SELECT date::text, outcome, in_source FROM soffit.images WHERE uri LIKE '%.JPG' ORDER BY 1"
    )
    assert rows(engine, query) == [("2024-05-31", "done", False), ("2026-05-31", "done", True)]
    assert take_folder(engine, root).pending == 0


@pytest.mark.parametrize("dated_by", ["option", "survey.toml"])
@pytest.mark.parametrize("last_year_s", ["overwritten", "set aside"])
def test_a_new_mosaic_and_last_year_s_each_keep_their_date(last_year_s, dated_by, engine, root):
    for date, columns in (("2024-05-31", [100]), ("2026-05-31", [100, 300])):
        if last_year_s == "set aside" and root.exists():
            (root / "ortho.tif").rename(root / "ortho_2024.tif")
        save_mosaic(root / "ortho.tif", wall(*columns))
        if dated_by == "option":
            take_folder(engine, root, asset_id="A", date=datetime.date.fromisoformat(date))
        else:
            take_folder(engine, notes(root, asset="A", date=date))
    assert rows(engine, SURVEYS) == [("A", "2024-05-31", 1), ("A", "2026-05-31", 2)]


def test_a_date_that_comes_with_new_photos_is_theirs_alone(engine, root):
    for year, columns in ((2024, [100]), (2026, [100, 300])):
        save_mosaic(root / f"{year}.tif", wall(*columns))
        take_folder(engine, notes(root, asset="A", date=f"{year}-05-31"))
    take_folder(engine, notes(root, asset="A", date="2026-06-01"))  # A correction, of the second.
    assert rows(engine, SURVEYS) == [("A", "2024-05-31", 1), ("A", "2026-06-01", 2)]


def test_a_rescan_does_not_give_last_year_s_files_this_year_s_date(engine, root):
    for year, columns in ((2024, [100]), (2026, [100, 300])):
        save_mosaic(root / f"{year}.tif", wall(*columns))
        model, date = DarkIsCrack(version=str(year)), datetime.date(year, 5, 31)
        take_folder(engine, root, model, rescan=True, asset_id="A", date=date)
    assert rows(engine, SURVEYS) == [("A", "2024-05-31", 1), ("A", "2026-05-31", 2)]


def test_a_picture_saved_again_without_its_tags_stays_in_its_survey(engine, root):
    path = save_photo(notes(root, asset="A") / "a.jpg", wall(100), "2024-05-31")
    take_folder(engine, root)
    cv2.imwrite(str(path), cv2.imread(str(path)), [cv2.IMWRITE_JPEG_QUALITY, 85])
    take_folder(engine, root)
    assert rows(engine, SURVEYS) == [("A", "2024-05-31", 1)]


def test_new_notes_do_not_reach_photos_that_were_cleared_away(engine, root):
    for year, name in ((2024, "a.png"), (2026, "b.png")):
        shutil.rmtree(root, ignore_errors=True)
        save_photo(
            notes(root, asset="A", date=f"{year}-05-31") / name, wall(seed=year), "2020-02-02"
        )
        take_folder(engine, root)
    assert rows(engine, SURVEYS) == [("A", "2024-05-31", 0), ("A", "2026-05-31", 0)]


@pytest.mark.parametrize("change", ["a corrected date", "compression"])
def test_the_same_picture_saved_again_replaces_itself_and_keeps_its_review(
    change, engine, root, review
):
    path = save_photo(root / "a.jpg", wall(100, 300), "2024-05-31")
    take_folder(engine, root, asset_id="A", gsd_mm=1)
    review("judge", rows(engine, "SELECT min(id) FROM soffit.defects")[0][0], "reject")
    date = "2024-05-31" if change == "compression" else "2025-05-31"
    again = cv2.imdecode(
        cv2.imencode(".jpg", cv2.imread(str(path)), [1, 70])[1], cv2.IMREAD_COLOR_RGB
    )
    save_photo(path, again if change == "compression" else wall(100, 300), date)
    take_folder(engine, root)
    assert rows(engine, SURVEYS) == [("A", date, 1)]
    assert rows(engine, "SELECT count(*) FROM soffit.findings WHERE length_m > 0") == [(2,)]


@pytest.mark.parametrize("source", ["above", "itself"])
def test_a_renamed_folder_gives_the_same_records_and_then_follows_its_notes(source, engine, root):
    old, new = notes(root / "pier", asset="A"), root / "2026-pier"
    save_photo(old / "DJI_0777.JPG", wall(100), "2026-05-31")
    (old / "poses.csv").write_text("label,lon,lat,z,omega,phi,kappa\nDJI_0777.JPG,-95,41,100,0,0,0")
    take_folder(engine, root if source == "above" else old)
    before, runtime = records(engine), DarkIsCrack()
    old.rename(new)
    take_folder(engine, root if source == "above" else new, runtime)
    after = records(engine)
    assert (after["worklist"], after["condition"], runtime.windows) == (
        before["worklist"],
        before["condition"],
        0,
    )
    assert [each["uri"] for each in after["defects"]] == [str(new / "DJI_0777.JPG")]

    take_folder(engine, notes(new, asset="B", date="2026-06-02"))
    assert rows(engine, SURVEYS) == [("B", "2026-06-02", 1)]


@pytest.mark.parametrize("named_by", ["survey.toml", "option", "option, then survey.toml"])
def test_a_photo_moved_to_another_asset_s_folder_goes_to_that_asset(named_by, engine, root, review):
    def take(name):
        if named_by == "survey.toml" or (name == "B" and "then" in named_by):
            take_folder(engine, notes(root / name, asset=name))
        else:
            take_folder(engine, root / name, asset_id=name, gsd_mm=1)

    save_photo(root / "A/a.jpg", wall(100), "2026-05-31")
    take("A")
    review("judge", rows(engine, "SELECT id FROM soffit.defects")[0][0], "state", "2")
    (root / "B").mkdir()
    (root / "A/a.jpg").rename(root / "B/a.jpg")
    take("B")
    query = "SELECT asset_id, condition_state, review FROM soffit.defects"
    assert rows(engine, query) == [("B", 2, "confirmed")]


def test_a_copy_in_another_folder_and_a_move_to_an_archive_change_nothing(engine, root):
    path = save_photo(
        notes(root / "A", asset="A", date="2026-06-02") / "a.jpg", wall(100), "2026-05-31"
    )
    take_folder(engine, root)
    before = records(engine)["worklist"]
    shutil.copy(path, notes(root / "B", asset="B"))
    take_folder(engine, root / "B")
    assert records(engine)["worklist"] == before
    (root / "B/a.jpg").unlink()
    (root / "archive").mkdir()
    path.rename(root / "archive/a.jpg")
    take_folder(engine, root)
    (root / "survey.toml").write_text('crs = "EPSG:32615"')
    take_folder(engine, root)
    assert records(engine)["worklist"] == before


def test_a_survey_and_an_image_are_withdrawn_and_come_back_whole(engine, root, review, command):
    notes(root, asset="A")
    for name, date, columns in (("a", "2024-05-31", [100]), ("b", "2026-05-30", [100, 300])):
        save_photo(root / f"{name}.jpg", wall(*columns), date)
    save_photo(root / "c.jpg", wall(500, seed=1), "2026-05-31")
    take_folder(engine, root)
    review("judge", rows(engine, "SELECT max(id) FROM soffit.defects")[0][0], "state", "1")
    before = records(engine)

    assert "Withdrew 2 images" in command("withdraw", "--asset", "A", "--date", "2026-05-31").stdout
    take_folder(engine, root, DarkIsCrack(version="other"))
    assert rows(engine, SURVEYS) == [("A", "2024-05-31", 1)]
    assert "2 images withdrawn" in (status := command("status").stdout)
    assert "no asset" not in status
    command("withdraw", root / "a.jpg")
    assert rows(engine, "SELECT * FROM soffit.worklist") == []
    assert "No image in the records" in command.refusal("withdraw", root)
    assert "--date" in command.refusal("withdraw", "--asset", "A")

    assert "Reinstated 2" in command("reinstate", "--asset", "A", "--date", "2026-05-31").stdout
    command("reinstate", root)
    assert records(engine) == before


@pytest.mark.parametrize("passed", ["moved out", "a copy"])
def test_withdrawing_a_folder_spares_a_picture_that_lives_elsewhere(passed, engine, root, command):
    inbox, kept = notes(root, asset="A") / "inbox", notes(root / "2024")
    path = save_photo((inbox if passed == "moved out" else kept) / "a.jpg", wall(100), "2024-05-31")
    take_folder(engine, root)
    save_photo(inbox / "b.jpg", wall(300, seed=1), "2026-05-31")
    path.rename(kept / "a.jpg") if passed == "moved out" else shutil.copy(path, inbox)
    take_folder(engine, root)
    command("withdraw", inbox)
    assert rows(engine, SURVEYS) == [("A", "2024-05-31", 1)]


def test_a_wrong_clock_gives_way_to_the_gps_date(engine, root):
    save_photo(notes(root, asset="A") / "a.jpg", wall(), "2024-05-31")
    save_photo(root / "b.jpg", wall(100), "2000-01-01", gps_date="2026-05-31")
    take_folder(engine, root)
    assert rows(engine, "SELECT date::text, change FROM soffit.defects") == [("2026-05-31", "new")]
    ((remark,),) = rows(engine, "SELECT remark FROM soffit.images WHERE uri LIKE '%b.jpg'")
    assert "clock says 2000-01-01" in remark


@pytest.mark.parametrize(
    ("clock", "gps", "expected"),
    [
        ("2026:05:31 23:00", "2026:06:01", "2026-05-31"),  # Local time, west of Greenwich.
        ("2025:05:31 10:00", "2026:05:31", "2026-05-31"),
        ("2026:05:31 10:00", "2006:10:15", "2026-05-31"),  # The receiver lost 1,024 weeks.
        ("2026:05:31 10:00", "1980:01:06", "2026-05-31"),
        ("2026:05:31 10:00", "2080:01:06", "2026-05-31"),
        ("", "2026:05:31", "2026-05-31"),
        ("2000:03:04 10:00", "", None),
        ("2036:05:31 10:00", "", None),
        ("2016:01:01 00:07", "", None),
        ("2016:01:01 11:07", "", "2016-01-01"),
        ("0000:00:00 00:00", "", None),
    ],
)
def test_a_date_is_taken_only_if_it_is_possible(clock, gps, expected):
    exif = {"EXIF_DateTimeOriginal": clock, "EXIF_GPSDateStamp": gps}
    date, _ = capture_date(exif, {}, datetime.date(2027, 1, 1))
    assert (date and str(date)) == expected
