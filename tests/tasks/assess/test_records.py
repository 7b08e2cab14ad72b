"""Assets, surveys, defects and condition records, from mosaics whose content is known."""

import datetime
import json
from dataclasses import replace

import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from support import (
    EAST,
    NORTH,
    RULES,
    DarkIsCrack,
    plain,
    rows,
    save,
    save_mosaic,
    take_folder,
    to_degrees,
)

from soffit.config.progress import Progress
from soffit.tasks.assess import asset
from soffit.tasks.assess.stage import assign_and_grade, stale_asset_groups, update_records
from soffit.tasks.assign.surveys import group_dates
from soffit.tasks.inventory.load import load_inventory, read_inventory
from soffit.tasks.services.demo.files import write_photo
from soffit.tasks.store.images import override_asset

MAY = datetime.date(2026, 5, 1)


def deck(west_m, east_m, depth_m=2):
    corners = shapely.box(EAST + west_m, NORTH - depth_m, EAST + east_m, NORTH).exterior.coords
    return shapely.Polygon([to_degrees(*corner) for corner in corners])


def point(east_m):
    return shapely.Point(to_degrees(EAST + east_m, NORTH))


def upright_lines(*columns):
    return [((x, 50), (x, 350)) for x in columns]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "in"


@pytest.fixture
def inventory(engine, tmp_path):
    def load(**shapes):
        features = [
            {
                "type": "Feature",
                "properties": {"asset_id": name},
                "geometry": shape.__geo_interface__,
            }
            for name, shape in shapes.items()
        ]
        path = tmp_path / "assets.geojson"
        path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
        with engine.begin() as connection:
            loaded = load_inventory(connection, read_inventory(path))
            update_records(connection, RULES, Progress())
        return loaded

    return load


def test_a_mosaic_is_split_between_two_bridges_and_the_road_counts_for_neither(
    engine, folder, inventory
):
    inventory(A=deck(0, 2), B=deck(8, 12))
    save_mosaic(folder / "a.tif", plain(2000, 400, upright_lines(100, 300, 900, 1800)), gsd_m=0.005)
    take_folder(engine, folder)
    found = rows(
        engine,
        "SELECT asset_id, defect_count, coverage, crack_length_m FROM soffit.condition ORDER BY 1",
    )
    assert [tuple(row) for row in found] == [
        ("A", 2, pytest.approx(1, abs=0.01), pytest.approx(3, rel=0.03)),
        ("B", 1, pytest.approx(0.5, abs=0.01), pytest.approx(1.5, rel=0.03)),
    ]
    assert rows(engine, "SELECT uncounted_because FROM soffit.findings WHERE NOT counted") == [
        ("Outside the asset",)
    ]


def test_imagery_is_assigned_when_its_inventory_comes_and_follows_a_correction(
    engine, folder, inventory
):
    save_mosaic(folder / "a.tif", plain(500, 400, upright_lines(100)))
    take_folder(engine, folder)
    assert rows(engine, "SELECT asset_id FROM soffit.findings") == [(None,)]
    inventory(A=point(0), B=point(900))
    assert rows(engine, "SELECT asset_id, coverage FROM soffit.condition") == [("A", None)]
    loaded = inventory(A=point(900), B=point(0))
    assert rows(engine, "SELECT asset_id FROM soffit.defects") == [("B",)]
    assert (loaded.added, loaded.updated) == (0, 2)
    assert inventory(A=point(900)).unchanged == 1


def test_assets_that_trade_a_finding_are_assessed_together_and_others_alone(engine, folder):
    for name, columns in (("A", [100]), ("B", [100, 200]), ("C", [300]), ("moves", [150, 350])):
        save(folder / name / "a.png", plain(500, 400, upright_lines(*columns)))
        take_folder(engine, folder / name, asset_id=name.replace("moves", "C"), gsd_mm=1, date=MAY)
    counts = "SELECT asset_id, defect_count FROM soffit.worklist ORDER BY asset_id"
    assert rows(engine, counts) == [("A", 1), ("B", 2), ("C", 3)]

    with engine.begin() as connection:
        override_asset(connection, "A", str(folder / "moves"), every=True)
        override_asset(connection, "B", str(folder / "B"), every=True)
        assign_and_grade(connection, RULES, Progress())
    # Until each is assessed, as after a kill here, its last record stands.
    assert rows(engine, counts) == [("A", 1), ("B", 2), ("C", 3)]
    with engine.connect() as connection:
        groups = stale_asset_groups(connection)
    assert [list(group.values()) for group in groups] == [["A", "C"], ["B"]]

    take_folder(engine, folder / "A")
    assert rows(engine, counts) == [("A", 3), ("B", 2), ("C", 1)]


def test_an_asset_that_cannot_be_assessed_stops_no_other(engine, folder, command, monkeypatch):
    def fly(*columns):
        for number, name in enumerate("ABC"):
            save(
                folder / name / f"{len(columns)}.png",
                plain(500 + number, 400, upright_lines(*columns)),
            )
            (folder / name / "survey.toml").write_text(f'asset = "{name}"\ngsd_mm = 1')
        take_folder(engine, folder, date=MAY)
        return rows(engine, "SELECT defect_count, error FROM soffit.worklist ORDER BY asset_id")

    def sum_up(inputs, rules):
        return sound(inputs, rules) if inputs.asset.asset_id != "B" else 1 / 0

    assert fly(100) == [(1, None)] * 3
    sound, error = asset.sum_up, "ZeroDivisionError: division by zero"
    with monkeypatch.context() as patch:
        patch.setattr(asset, "sum_up", sum_up)
        assert fly(200, 300) == [(3, None), (1, error), (3, None)]
        assert rows(engine, "SELECT count(*) FROM soffit.defects WHERE asset_id = 'B'") == [(1,)]
        assert fly(150, 250, 350) == [(6, None), (1, error), (6, None)]
        assert f"B: {error}" in command("status").stdout
        assert f"B: {error}" in command("assess", status=1).stdout
    assert fly() == [(6, None)] * 3


def test_between_close_neighbours_nothing_is_guessed_until_the_user_says(engine, folder, inventory):
    inventory(A=point(-5), B=point(9))
    save_mosaic(folder / "a.tif", plain(500, 400, upright_lines(100)))
    write_photo(
        folder / "b.jpg", plain(500, 400), to_degrees(EAST, NORTH), MAY, {"GimbalPitchDegree": 0}
    )
    take_folder(engine, folder)
    found = rows(engine, "SELECT asset_id, unassigned_because FROM soffit.images")
    assert found == [(None, "Could be any of A, B")] * 2
    assert rows(engine, "SELECT * FROM soffit.condition") == []
    take_folder(engine, folder, asset_id="B")
    assert rows(engine, "SELECT asset_id FROM soffit.images") == [("B",)] * 2


def test_a_photo_of_a_soffit_counts_with_no_map_position(engine, folder, inventory):
    inventory(A=deck(0, 20))
    folder.mkdir()
    upward = {"GimbalPitchDegree": 90}
    write_photo(
        folder / "a.jpg", plain(500, 400, upright_lines(100)), to_degrees(EAST, NORTH), MAY, upward
    )
    take_folder(engine, folder)
    found = rows(engine, "SELECT asset_id, date, method, geom, length_m FROM soffit.defects")
    assert found == [("A", MAY, "camera_position", None, None)]
    found = rows(
        engine, "SELECT worst_state, ungraded_count, crack_length_m, coverage FROM soffit.condition"
    )
    assert found == [(None, 1, None, None)]


def test_a_crack_in_two_overlapping_mosaics_is_one_defect(engine, folder):
    save_mosaic(folder / "a.tif", plain(1000, 400, upright_lines(100, 800)))
    save_mosaic(folder / "b.tif", plain(1000, 400, upright_lines(305, 600)), east=EAST + 1)
    take_folder(engine, folder, asset_id="A")
    assert rows(engine, "SELECT finding_count FROM soffit.defects ORDER BY 1") == [(1,), (1,), (2,)]
    assert rows(engine, "SELECT crack_length_m FROM soffit.condition")[0][0] == pytest.approx(
        1.8, rel=0.03
    )


def test_two_nights_are_one_survey_that_keeps_its_id(engine, folder):
    save(folder / "a.png", plain(500, 400, upright_lines(100)))
    take_folder(engine, folder, asset_id="A", date=MAY)
    ((survey, defect),) = rows(engine, "SELECT survey_id, id FROM soffit.defects")
    save(folder / "b.png", plain(500, 400, upright_lines(200)))
    earlier = MAY - datetime.timedelta(2)
    take_folder(engine, folder, asset_id="A", date=earlier)
    found = rows(engine, "SELECT id, date, last_date, image_count FROM soffit.condition")
    assert found == [(survey, earlier, MAY, 2)]
    assert (defect,) in rows(engine, "SELECT id FROM soffit.defects")


def test_a_date_from_the_file_is_flagged_as_assumed(engine, folder):
    save(folder / "a.png", plain(100, 100))
    take_folder(engine, folder, asset_id="A")
    assert rows(engine, "SELECT date_assumed, worst_state FROM soffit.condition") == [(True, None)]


def test_a_later_flight_that_finds_nothing_does_not_clear_a_bad_bridge(engine, tmp_path):
    flights = [
        ("bad", 1, [100], 1),
        ("bad", 100, [], 1),
        ("fair", 1, [200], 0.15),
        ("clean", 1, [], 1),
    ]
    for number, (asset_id, day, columns, gsd_mm) in enumerate(flights):
        path = save(
            tmp_path / str(number) / "a.png", plain(500 + number, 400, upright_lines(*columns))
        )
        take_folder(
            engine,
            path.parent,
            asset_id=asset_id,
            date=MAY + datetime.timedelta(day),
            gsd_mm=gsd_mm,
        )
    found = rows(
        engine,
        "SELECT asset_id, worst_state, not_seen_count FROM soffit.worklist ORDER BY rank",
    )
    assert found == [("bad", 3, 1), ("fair", 2, 0), ("clean", None, 0)]


def test_an_edited_profile_grades_again(engine, folder):
    save(folder / "a.png", plain(500, 400, upright_lines(100)))
    take_folder(engine, folder, asset_id="A", gsd_mm=1)
    assert rows(engine, "SELECT worst_state FROM soffit.condition") == [(3,)]
    lenient = RULES.profile.model_copy(update={"crack_state_mm": {"any": (1, 20)}})
    take_folder(engine, folder, rules=replace(RULES, profile=lenient))
    assert rows(engine, "SELECT worst_state FROM soffit.condition") == [(2,)]


@given(st.lists(st.dates(MAY, MAY + datetime.timedelta(60))), st.integers(0, 10))
def test_every_date_is_in_one_visit_and_no_visit_is_too_long(dates, days):
    visits = group_dates(dates, days)
    assert [date for visit in visits for date in visit] == sorted(set(dates))
    assert all((visit[-1] - visit[0]).days <= days for visit in visits)
    assert all((visits[n + 1][0] - visits[n][0]).days > days for n in range(len(visits) - 1))


def test_a_delamination_is_listed_as_suspected_and_is_in_no_quantity(engine, folder):
    save_mosaic(folder / "a.tif", plain(600, 400, upright_lines(300), thickness=120))
    take_folder(engine, folder, DarkIsCrack(name="delamination"), asset_id="A")
    assert rows(engine, "SELECT class, suspected FROM soffit.defects") == [("delamination", True)]
    figures = "suspected_count, defect_count, defect_area_m2, worst_state, possible_state"
    assert rows(engine, f"SELECT {figures} FROM soffit.worklist") == [(1, 0, 0, None, None)]
