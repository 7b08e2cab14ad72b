"""Doubt, material and patch heads, from scripted findings to the plan, the pages and COCO."""

import datetime
from dataclasses import replace

import cv2
import pytest
import shapely
from fastapi.testclient import TestClient
from support import RULES, DarkIsCrack, concrete, rows, save, take_folder

from soffit.config.progress import Progress
from soffit.config.settings import Settings
from soffit.schemas.values import CrackSize, Finding, Overrides
from soffit.tasks.geometry.polygons import as_multipolygon
from soffit.tasks.publish.report.content import report_content
from soffit.tasks.review.decisions import Reviewer
from soffit.tasks.services import predict
from soffit.web.app import create_app

WALL = concrete(900, 700)
PLAN = "SELECT defect_count, suspected_count, worst_state, cost FROM soffit.worklist"


def crack(left, right, y=100, width=2.0, **fields):
    """A level crack. At 1 mm a pixel, 2 px are in CS3 and cost 0.20 a pixel of length."""
    line = shapely.MultiLineString([[(left, y), (right, y)]])
    size = CrackSize(line, *[width, 0.9 * width, 1.1 * width] * 2)
    return replace(Finding("crack", 0.9, as_multipolygon(line.buffer(3)), crack=size), **fields)


def square(name, left, top, side=100, **fields):
    outline = as_multipolygon(shapely.box(left, top, left + side, top + side))
    return replace(Finding(name, 0.95, outline), **fields)


@pytest.fixture
def survey(engine, tmp_path, monkeypatch):
    """Takes one photo of the same wall for each list of findings."""
    taken = []

    def take(year, *photos, gsd_mm=1):
        for found in photos:
            taken.append(found)
            for module in ("scan.scan_file", "services.predict"):
                monkeypatch.setattr(
                    f"soffit.tasks.{module}.detect_and_measure", lambda *_: taken[-1]
                )
            path = save(tmp_path / f"{len(taken)}/a.png", cv2.add(WALL, len(taken)))
            date = datetime.date(year, 5, 1)
            take_folder(engine, path.parent, asset_id="A", date=date, gsd_mm=gsd_mm)

    return take


@pytest.fixture
def judge(engine, home):
    def act(where, *verdict):
        ((defect,),) = rows(engine, f"SELECT id FROM soffit.defects WHERE {where}")
        with engine.begin() as connection:
            Reviewer(connection, "Jo", RULES, Settings(home=home)).judge(defect, *verdict)

    return act


def test_a_doubtful_finding_counts_once_it_is_confirmed(engine, survey, judge):
    survey(2025, [crack(100, 600, doubtful=True)])
    assert rows(engine, PLAN) == [(0, 1, None, 0)]
    judge("suspected", "confirm")
    assert rows(engine, PLAN) == [(1, 0, 3, 2600)]


def test_a_doubtful_finding_neither_adds_to_sure_defects_nor_joins_them(engine, survey, judge):
    shadow = crack(50, 850, width=20, doubtful=True)
    survey(2025, [shadow], [crack(100, 300, width=0.05), crack(500, 800, width=0.05)])
    query = "SELECT length_m, condition_state, finding_count FROM soffit.defects ORDER BY 1"
    expected = [(pytest.approx(0.2), 1, 1), (pytest.approx(0.3), 1, 2)]
    assert [tuple(row) for row in rows(engine, query)] == expected
    assert rows(engine, "SELECT doubtful FROM soffit.findings WHERE NOT counted") == [(True,)]
    judge("finding_count = 2", "confirm")
    assert [tuple(row) for row in rows(engine, query)] == expected


def test_doubt_between_surveys_is_neither_a_repair_nor_growth(engine, survey, judge):
    def standing():
        query = "SELECT length_m, condition_state, change, worsened FROM soffit.defects ORDER BY 1"
        return [(round(length, 2), *rest) for length, *rest in rows(engine, query)]

    survey(2024, [crack(100, 300), crack(500, 800), crack(100, 200, y=400, doubtful=True)])
    survey(2025, [crack(50, 850, width=20, doubtful=True), crack(100, 600, y=400)])
    kept = [(0.2, 3, "not_seen_again", False), (0.3, 3, "not_seen_again", False)]
    assert standing() == [*kept, (0.5, 3, "missed_before", False)]
    assert rows(engine, PLAN) == [(3, 0, 3, 2700)]
    counts = "SELECT defect_count, suspected_count, new_count, grown_count + gone_count"
    assert rows(engine, f"{counts} FROM soffit.condition ORDER BY date") == [
        (2, 1, 2, 0),
        (1, 1, 0, 0),
    ]
    judge("length_m BETWEEN 0.25 AND 0.35", "confirm")  # The verdict is on the later finding.
    assert standing()[-1] == (0.8, 3, "unchanged", False)  # The wall is the same in both years.


def test_doubt_does_not_bring_back_what_was_repaired(engine, survey, judge):
    survey(2024, [crack(100, 600)])
    judge("true", "repaired", "2024-09-01")
    survey(2025, [])
    survey(2026, [crack(100, 600, doubtful=True)])
    assert rows(engine, PLAN) == [(0, 1, None, 0)]
    assert rows(engine, "SELECT gone_count FROM soffit.condition ORDER BY date") == [
        (0,),
        (1,),
        (0,),
    ]


def test_one_photo_that_leaves_the_surface_open_does_not_make_a_pothole_a_spall(
    engine, survey, judge
):
    pothole = square("spalling", 300, 300, 200)
    survey(2025, [pothole], [replace(pothole, apparent_material="asphalt")])
    assert rows(engine, PLAN) == [(1, 0, None, 0)]
    judge("true", "state", "3")
    assert rows(engine, "SELECT condition_state, cost FROM soffit.defects") == [(3, None)]


def test_with_no_scale_the_report_puts_lost_concrete_first_and_leaves_out_doubt(
    engine, survey, home
):
    found = [
        crack(100, 600, apparent_severity="severe", score=0.99),
        square("efflorescence", 100, 200, score=0.99),
        square("spalling", 300, 200, score=0.7),
        square("exposed_rebar", 500, 200, score=0.6),
        square("spalling", 100, 500, doubtful=True),
    ]
    survey(2025, found, gsd_mm=None)
    with engine.connect() as connection:
        content, _ = report_content(connection, 1, Settings(home=home))
    assert [each.title.split(":")[0] for each in content.defects] == [
        "1. Exposed rebar",
        "2. Spalling",
        "3. Efflorescence",
        "4. Crack, severe",
    ]
    assert "leave out 1 suspected defect" in content.summary[-1]


def test_a_patch_head_s_crack_is_left_open_until_a_reviewer_grades_it(engine, survey, judge, home):
    blob = square("crack", 128, 128, 320, from_patches=True)
    survey(2025, [blob, crack(100, 600, y=600, doubtful=True)], [blob])
    query = """SELECT finding_count, condition_state, possible_state, width_mm, length_m, area_m2,
        cost FROM soffit.defects WHERE NOT suspected"""
    assert rows(engine, query) == [(2, None, 3, None, None, None, None)]
    ((unsettled_ft2,),) = rows(engine, "SELECT unsettled FROM soffit.current_quantities")
    assert unsettled_ft2 == pytest.approx((320 / 304.8) ** 2)

    settings = Settings(home=home)
    client = TestClient(create_app(engine, settings), base_url="http://127.0.0.1")
    ids = rows(engine, "SELECT id FROM soffit.defects ORDER BY suspected")
    rough, doubted = (client.get(f"/defects/{key}").text for (key,) in ids)
    assert "A patch head found it" in rough
    assert "not sure that it is a defect. It has no state or cost" in doubted
    with engine.connect() as connection:
        (listed,) = report_content(connection, 1, settings)[0].defects
    assert listed.lines[0] == "Element unknown. Not measured"

    judge("NOT suspected", "state", "2")
    assert rows(engine, query) == [(2, 2, 2, None, None, None, None)]


def test_predict_and_run_give_the_same_verdicts(engine, survey, tmp_path, monkeypatch):
    found = [
        crack(100, 600, y=50),
        crack(100, 600, y=100, doubtful=True),
        crack(100, 600, y=150, apparent_material="masonry"),
        square("spalling", 100, 200, 200, apparent_material="asphalt"),
        square("exposed_rebar", 150, 250, 30, apparent_material="steel"),
        crack(110, 290, y=205),
        square("crack", 512, 448, 128, from_patches=True),
    ]
    survey(2025, found)
    out = tmp_path / "out"
    runtime = DarkIsCrack()
    heads = runtime.bundle.manifest.heads
    heads["more"] = replace(heads["cracks"], classes=("spalling", "exposed_rebar"))
    monkeypatch.setattr(predict, "open_runtime", lambda *_: runtime)
    _, results = predict.predict_files(
        [tmp_path / "1"], Overrides(gsd_mm=1), Settings(home=tmp_path), Progress(), out, True
    )

    names = ("counted", "condition_state", "material", "material_basis", "possible_state")
    names += ("suspected", "uncounted_because", "unsettled_because", "review_because")
    annotations = predict.coco_document(runtime.bundle, results)["annotations"]
    predicted = [tuple(each[name] for name in names) for each in annotations]
    assert predicted == rows(engine, f"SELECT {', '.join(names)} FROM soffit.findings ORDER BY id")
    assert [each[:4] for each in predicted] == [
        (True, 3, None, None),
        (False, None, None, None),
        (True, None, "masonry", "appearance"),
        (True, 3, "concrete", "rebar"),
        (True, 2, "concrete", "rebar"),
        (False, 3, None, None),
        (True, None, None, None),
    ]
    assert (annotations[-1]["width_mm"], annotations[-1]["centre_line"]) == (None, [])
    assert [line.split(" to ")[0].split(":")[0] for line in predict.finding_lines(results)][1:] == [
        "1 suspected finding",
        "1 finding kept but not counted",
    ]
    assert next(predict.finding_lines(results)) == "Findings: 3 crack, 1 spalling, 1 exposed_rebar"

    picture = cv2.imread(str(out / "overlays/a.png.jpg")).astype(int)
    red = picture[:, 300:580, 2] - picture[:, 300:580, 1] > 40
    solid, dashed = (red[y - 8 : y].any(axis=0).mean() for y in (50, 100))
    assert solid == 1
    assert 0.3 < dashed < 0.9
