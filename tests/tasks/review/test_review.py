"""People outrank the model, and what they said lasts."""

import datetime
import shutil
from unittest.mock import ANY

import cv2
import numpy as np
import pytest
import shapely
from support import DarkIsCrack, concrete, processor_of, rows, save, save_mosaic, take_folder

from soffit.config.errors import BadInputError
from soffit.infra.storage import Folder
from soffit.schemas.values import RunOptions
from soffit.tasks.ingest.ledger import ingest_source
from soffit.tasks.review.manual_findings import outline_of
from soffit.tasks.store.files import pending_ids

MAY, NEXT_MAY = datetime.date(2025, 5, 1), datetime.date(2026, 5, 1)
FAINT = [(2000, 200), (2300, 600)]
STANDING = "SELECT defect_count, worst_state FROM soffit.worklist"


def wall(seed=0):
    """Two cracks that the stand-in model finds, and a faint one that it misses."""
    rgb = concrete(2600, 900, seed=seed).clip(110)
    for x in (300, 900):
        cv2.line(rgb, (x, 100), (x + x // 5, 700), (30, 30, 30), 4)
    rgb[
        shapely.contains_xy(shapely.LineString(FAINT).buffer(3), *np.indices((2600, 900)) + 0.5).T
    ] = 110
    return rgb


@pytest.fixture
def folder(engine, tmp_path):
    save_mosaic(tmp_path / "in/a.tif", wall(), 0.001)
    take_folder(engine, tmp_path / "in", asset_id="A", date=MAY)
    return tmp_path / "in"


def ids(engine):
    return [row[0] for row in rows(engine, "SELECT id FROM soffit.defects ORDER BY lon")]


def add_faint(engine, review):
    ((image,),) = rows(engine, "SELECT id FROM soffit_store.images")
    return review("add", image, "crack", outline_of([(x + 3, y) for x, y in FAINT], True, 8))


def test_a_verdict_changes_the_record_at_once_and_can_be_undone(engine, folder, review):
    first, second = ids(engine)
    review("judge", first, "reject", "", "A joint")
    review("judge", second, "state", "2")
    assert rows(engine, STANDING) == [(1, 2)]
    assert rows(engine, "SELECT cs3, cs2 > 1 FROM soffit.quantities") == [(0, True)]
    assert rows(engine, "SELECT count(*) FROM soffit.findings WHERE counted") == [(1,)]
    said = rows(engine, "SELECT defect_id, reviewer, action, note FROM soffit.reviews ORDER BY id")
    assert said == [
        (first, "Reviewer 1", "reject", "A joint"),
        (second, "Reviewer 1", "state", None),
    ]
    for each in (first, second):
        review("judge", each, "undo")
    assert (rows(engine, STANDING), ids(engine)) == ([(2, 3)], [first, second])
    with pytest.raises(BadInputError, match="not a state"):
        review("judge", first, "state", "4")


def test_another_class_and_back_loses_nothing(engine, folder, review):
    first, _ = ids(engine)
    query = f"SELECT class, width_mm, area_m2 IS NULL FROM soffit.defects WHERE id = {first}"
    before = rows(engine, query)
    shutil.rmtree(folder)
    assert review("judge", first, "class", "leakage") == first
    assert rows(engine, query) == [("leakage", None, False)]
    review("judge", first, "class", "crack")
    assert (rows(engine, query), rows(engine, STANDING)) == (before, [(2, 3)])


@pytest.mark.parametrize("source_is_gone", [False, True])
def test_a_missed_crack_is_measured_and_placed(source_is_gone, engine, folder, review):
    if source_is_gone:
        shutil.rmtree(folder)
    added = add_faint(engine, review)
    (found,) = rows(engine, f"SELECT * FROM soffit.defects WHERE id = {added}")
    assert (found.review, found.method, ids(engine)[-1]) == ("confirmed", "georeferenced", added)
    assert found.length_m == pytest.approx(0.5, rel=0.05)
    assert found.width_low_mm < 6 < found.width_high_mm
    assert (found.width_high_mm - found.width_low_mm > 3) == source_is_gone


def test_reviews_outlast_a_rerun_a_new_model_and_an_edited_file(engine, folder, review):
    first, second = ids(engine)
    review("judge", first, "reject")
    added = add_faint(engine, review)
    take_folder(engine, folder, update=True)
    take_folder(engine, folder, runtime := DarkIsCrack(version="better"), rescan=True)
    assert runtime.windows
    assert ids(engine) == [second, added]
    save_mosaic(folder / "a.tif", wall(), 0.00101)
    take_folder(engine, folder)
    assert ids(engine) == [second, added]
    assert rows(engine, "SELECT count(*) FROM soffit.findings") == [(3,)]


def test_what_was_rejected_stays_rejected_next_year(engine, folder, review):
    first, second = ids(engine)
    review("judge", first, "reject")
    save_mosaic(folder / "b.tif", wall() + 2, 0.001)
    take_folder(engine, folder, asset_id="A", date=NEXT_MAY)
    assert rows(engine, "SELECT id, date FROM soffit.defects") == [(second, NEXT_MAY)]


def test_a_confirmed_delamination_counts(engine, tmp_path, review):
    save(tmp_path / "in/a.png", wall())
    take_folder(engine, tmp_path / "in", DarkIsCrack(name="delamination"), asset_id="A", gsd_mm=1)
    assert rows(engine, STANDING) == [(0, None)]
    review("judge", ids(engine)[0], "confirm")
    assert rows(engine, STANDING) == [(1, 2)]


def test_a_grade_a_class_and_a_drawn_defect_hold_year_after_year(engine, folder, review):
    first, second = ids(engine)
    review("judge", first, "state", "1")
    review("judge", first, "severity", "light")
    review("judge", second, "class", "efflorescence")
    added = add_faint(engine, review)
    for year in (2026, 2027):
        save_mosaic(folder / f"{year}.tif", wall() + (year - 2024), 0.001)
        take_folder(engine, folder, asset_id="A", date=MAY.replace(year))
    query = "SELECT id, class, condition_state, severity, change, review "
    query += "FROM soffit.defects ORDER BY lon"
    assert [tuple(row) for row in rows(engine, query)] == [
        (first, "crack", 1, "light", "unchanged", "confirmed"),
        (second, "efflorescence", 2, None, "unchanged", "confirmed"),
        (added, "crack", 3, ANY, "not_seen_again", "confirmed"),
    ]


def test_records_stand_and_can_be_reviewed_while_a_rescan_is_under_way(engine, folder, review):
    first, second = ids(engine)
    options = RunOptions(rescan=True)
    ingest_source(engine, Folder(folder), 1, "b", options, may_be_ancillary=bool)
    processor = processor_of(
        engine, Folder(folder), DarkIsCrack(version="b"), options, folder.parent
    )
    assert processor.process(*pending_ids(engine, 1))
    assert ids(engine) == [first, second]
    review("judge", first, "reject")
    take_folder(engine, folder)
    assert ids(engine) == [second]
    assert rows(engine, "SELECT bundle FROM soffit_store.images") == [("b",)]
