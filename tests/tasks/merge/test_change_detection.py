"""One defect counts once in a survey, and keeps its id from one survey to the next."""

import datetime

import cv2
import numpy as np
import pytest
from known import five_views, warped
from support import EAST, DarkIsCrack, concrete, rows, save, save_mosaic, take_folder

from soffit.models.datasets.synthetic import crack_path

YEARS = (datetime.date(2025, 5, 1), datetime.date(2026, 5, 1), datetime.date(2027, 1, 1))
ENDS = {
    "grown": ((400, 300), (500, 1100)),
    "repaired": ((900, 400), (1000, 900)),
    "new": ((1400, 350), (1450, 950)),
    "same": ((700, 1150), (1300, 1100)),
    "beyond": ((2500, 400), (2600, 900)),
}
PATHS = {
    name: crack_path(np.random.default_rng(seed), *map(np.array, ends), 0.2)
    for seed, (name, ends) in enumerate(ENDS.items())
}


def deck(shares, seed=0, width=4):
    """`shares` gives how much of each crack is there."""
    rgb = concrete(3000, 1500, seed=seed).clip(110)
    for name, share in shares.items():
        points = PATHS[name][: int(share * len(PATHS[name]))]
        cv2.polylines(rgb, [points.astype(np.int32)], False, (30, 30, 30), width)
    return rgb


def changes(engine):
    return rows(engine, "SELECT id, change, date, worsened FROM soffit.defects ORDER BY id")


BEFORE = {"grown": 0.55, "repaired": 1, "beyond": 1}
AFTER = {"grown": 1, "new": 1, "beyond": 1}


@pytest.mark.parametrize("form", ["mosaics", "mosaics of another look", "photos with no position"])
def test_grown_repaired_new_and_out_of_view_are_told_apart(form, engine, tmp_path):
    before, after = deck(BEFORE), deck(AFTER, seed=int(form == "mosaics of another look"))[:, :2000]
    if form.startswith("mosaics"):
        save_mosaic(tmp_path / "a/a.tif", before)
        save_mosaic(tmp_path / "b/a.tif", after, east=EAST + 1)  # A metre out of place.
    else:
        save(tmp_path / "a/a.png", before)
        save(tmp_path / "b/a.png", warped(after, np.random.default_rng(0), (80, 80, 1900, 1400)))
    take_folder(engine, tmp_path / "a", asset_id="A", date=YEARS[0], gsd_mm=2)
    query = "SELECT defect_id FROM soffit.findings ORDER BY ST_XMin(outline_px::geometry)"
    grown, repaired, beyond = (row[0] for row in rows(engine, query))
    take_folder(engine, tmp_path / "b", asset_id="A", date=YEARS[1], gsd_mm=2)

    found = {first: tuple(rest) for first, *rest in changes(engine)}
    assert found.pop(beyond) == ("not_seen_again", YEARS[0], False)
    counts = "defect_count, new_count, grown_count, gone_count, not_seen_count, worst_state"
    if form == "mosaics of another look":  # The defects line up, and nothing else does.
        assert found.pop(grown) == ("unchanged", YEARS[1], False)
        assert found.pop(repaired) == ("not_seen_again", YEARS[0], False)
        assert list(found.values()) == [("not_settled", YEARS[1], False)]
        return
    assert found.pop(grown) == ("grown", YEARS[1], True)
    assert found.pop(repaired) == ("looks_gone", YEARS[0], False)
    assert list(found.values()) == [("new", YEARS[1], True)]
    assert rows(engine, f"SELECT {counts} FROM soffit.worklist") == [(4, 1, 1, 0, 2, 3)]
    assert rows(engine, f"SELECT {counts} FROM soffit.condition ORDER BY date") == [
        (3, 3, 0, 0, 0, 3),
        (2, 1, 1, 0, 2, 3),
    ]


@pytest.mark.parametrize(
    "second", [{"runtime": DarkIsCrack(version="other"), "date": YEARS[1]}, {}]
)
def test_change_is_told_under_another_model_and_not_under_an_assumed_date(second, engine, tmp_path):
    save(tmp_path / "a/a.png", deck(BEFORE))
    save(tmp_path / "b/a.png", deck(AFTER))
    take_folder(engine, tmp_path / "a", asset_id="A", date=YEARS[0], gsd_mm=2)
    take_folder(engine, tmp_path / "b", asset_id="A", gsd_mm=2, **second)
    found = rows(engine, "SELECT change, change_note, worsened FROM soffit.defects ORDER BY 1")
    if second:
        assert [row.change for row in found] == ["grown", "looks_gone", "new", "unchanged"]
    else:
        names = ("not_seen_again", "not_settled", "unchanged", "unchanged")
        assert found == [(change, "A date is assumed", False) for change in names]


def test_a_light_crack_whose_place_is_sound_goes_with_no_review(engine, tmp_path):
    for year, rgb in zip(YEARS, (deck({"new": 1}), deck({})), strict=False):
        path = save(tmp_path / f"{year}/a.png", rgb)
        (path.parent / "survey.toml").write_text('material = "reinforced"')
        take_folder(engine, path.parent, asset_id="A", date=year, gsd_mm=0.03)
    query = "SELECT possible_state, change, gone_date FROM soffit.defects"
    assert rows(engine, query) == [(1, "gone", YEARS[1])]
    assert rows(engine, "SELECT defect_count, gone_count FROM soffit.worklist") == [(0, 1)]


def test_a_wider_view_is_no_growth_and_a_wider_crack_is(engine, tmp_path):
    views = [deck({"same": 1})[:, :1000], deck({"same": 1}), deck({"same": 1}, width=9)]
    for year, rgb in zip(YEARS, views, strict=True):
        path = save(tmp_path / f"{year}/a.png", rgb)
        take_folder(engine, path.parent, asset_id="A", date=year, gsd_mm=1)
    found = rows(
        engine, "SELECT defect_id, change, change_note FROM soffit.observations ORDER BY date"
    )
    assert [row[1:] for row in found[1:]] == [("unchanged", None), ("grown", "It is wider")]
    assert len({row[0] for row in found}) == 1


def test_a_coarser_flight_neither_clears_a_crack_nor_lowers_its_state(engine, tmp_path):
    fine = deck({"same": 1, "new": 1})
    save(tmp_path / "a/a.png", fine)
    coarse = cv2.resize(deck({"same": 1}), None, None, 1 / 3, 1 / 3, cv2.INTER_AREA)
    save(tmp_path / "b/a.png", coarse)
    take_folder(engine, tmp_path / "a", asset_id="A", date=YEARS[0], gsd_mm=0.35)
    take_folder(engine, tmp_path / "b", asset_id="A", date=YEARS[1], gsd_mm=1.05)
    assert rows(engine, "SELECT change, condition_state FROM soffit.defects ORDER BY 1") == [
        ("looks_gone", 3),
        ("unchanged", 3),
    ]
    assert rows(engine, "SELECT change_note FROM soffit.defects WHERE change = 'unchanged'") == [
        (
            "Only the measurement went from CS3 to CS2: the pixels show it as before. "
            "It stays in CS3",
        )
    ]
    assert rows(engine, "SELECT worst_state FROM soffit.condition ORDER BY date") == [(3,), (2,)]


def test_a_crack_that_no_photo_shows_whole_has_its_whole_length_once(engine, tmp_path):
    rgb, rng = deck({"grown": 1, "new": 1}), np.random.default_rng(1)
    save(tmp_path / "whole/a.png", rgb)
    for top in range(100, 701, 50):  # More photos than each is tried against.
        save(tmp_path / f"views/{top}.png", warped(rgb, rng, (150, top, 1150, top + 600)))
    save(tmp_path / "views/elsewhere.png", deck({"grown": 1}, seed=5)[100:700, 150:1150][::-1])
    for name in ("whole", "views"):
        take_folder(engine, tmp_path / name, asset_id=name, date=YEARS[0], gsd_mm=1)
    query = (
        "SELECT length_m, finding_count FROM soffit.defects WHERE asset_id = '{}' ORDER BY 1 DESC"
    )
    (whole, _), (merged, other) = (rows(engine, query.format(n)) for n in ("whole", "views"))
    assert merged.length_m == pytest.approx(whole.length_m, rel=0.06)
    assert (merged.finding_count, other.finding_count) == (13, 1)


def test_warped_views_of_a_real_photo_give_what_the_whole_photo_gives(
    engine, runtime, data, tmp_path
):
    (path,) = (data / "labelled/field_cracks/test/images").glob("image_0000636.jpg")
    rgb, rng = cv2.imread(str(path))[..., ::-1], np.random.default_rng(0)
    save(tmp_path / "whole/a.jpg", rgb)
    for number, view in enumerate(five_views(rgb, rng)):
        save(tmp_path / f"views/{number}.jpg", view)
    for name in ("whole", "views"):
        take_folder(engine, tmp_path / name, runtime, asset_id=name, date=YEARS[0], gsd_mm=0.2)
    views, whole = rows(engine, "SELECT * FROM soffit.condition ORDER BY asset_id")
    assert rows(engine, "SELECT max(finding_count) FROM soffit.defects")[0][0] >= 3
    assert views.crack_length_m == pytest.approx(whole.crack_length_m, rel=0.1)
    # A fragment in a gap of a crack stands alone in one view, and is joined to it in another.
    assert 0 <= whole.crack_count - views.crack_count <= 1
    long = (
        "SELECT asset_id, count(*) FROM soffit.cracks WHERE length_m > 0.02 GROUP BY 1 ORDER BY 1"
    )
    assert rows(engine, long) == [("views", 1), ("whole", 1)]  # As its label has it.


def test_partial_flights_never_shrink_or_clear_a_long_crack(engine, tmp_path):
    views = [deck({"same": 1}), deck({"same": 1})[:, :900], deck({})[:, :900]]
    for year, rgb in zip(YEARS, views, strict=True):
        path = save(tmp_path / f"{year}/a.png", rgb)
        take_folder(engine, path.parent, asset_id="A", date=year, gsd_mm=1)
    (whole,) = rows(engine, "SELECT max(length_m) FROM soffit.observations")[0]
    assert rows(engine, "SELECT change, length_m FROM soffit.defects") == [("partly_gone", whole)]


def test_a_mosaic_that_drifts_makes_nothing_new_or_gone(engine, tmp_path):
    rgb = deck({"grown": 1, "beyond": 1})
    save_mosaic(tmp_path / "a/a.tif", rgb, 0.004)
    save_mosaic(tmp_path / "b/a.tif", deck({"grown": 1, "beyond": 1}, seed=1), 0.0041, EAST + 1)
    for name, year in zip("ab", YEARS, strict=False):
        take_folder(engine, tmp_path / name, asset_id="A", date=year)
    assert rows(engine, "SELECT change FROM soffit.defects") == [("unchanged",)] * 2


def test_what_one_photo_of_three_doubts_is_only_suspected(engine, tmp_path):
    class Doubtful(DarkIsCrack):
        def forward(self, windows, heads):
            return [0.98 * super().forward(windows, heads)[0]]

    for number, shares in enumerate([{"same": 1, "new": 1}, {"same": 1}, {"same": 1}]):
        save(tmp_path / f"in/{number}.png", deck(shares)[:, 50 * number : 2000])
    take_folder(engine, tmp_path / "in", Doubtful(), asset_id="A", gsd_mm=1)
    query = "SELECT finding_count, suspected, condition_state FROM soffit.defects ORDER BY 1"
    assert rows(engine, query) == [(1, True, None), (3, False, 3)]
    assert rows(engine, "SELECT defect_count, suspected_count FROM soffit.worklist") == [(1, 1)]
