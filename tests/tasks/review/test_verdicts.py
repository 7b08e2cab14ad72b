"""A verdict stands, and covers only what its reviewer saw. The wall and its crack are real."""

import datetime

import cv2
import numpy as np
import pytest
import shapely
from change import read_wall
from fastapi.testclient import TestClient
from known import reshot
from scipy.ndimage import median_filter
from support import DarkIsCrack, records, rows, save, take_folder

from soffit.config.errors import BadInputError
from soffit.config.settings import Settings
from soffit.schemas.values import Finding
from soffit.tasks.geometry.polygons import as_multipolygon
from soffit.tasks.measure.crack import measure_crack
from soffit.tasks.review.manual_findings import outline_of
from soffit.web.app import create_app

WHOLE, LONG, SHORT = (150, 1250), (150, 1100), (1180, 1250)  # Rows of the photo.
FILLED = (850, 1250)  # Its label leaves out a branch above this.
DEFECTS = "SELECT class, condition_state, review FROM soffit.defects WHERE change <> 'gone'"
PLAN = "SELECT defect_count, worst_state, action FROM soffit.worklist"


@pytest.fixture(scope="module")
def wall(data):
    """The photo, the same with its crack filled, and the crack's centre by row."""
    folder = data / "labelled/field_cracks/test"
    rgb = read_wall(folder / "images/image_0000660.jpg", 1400)
    mask = cv2.imread(str(folder / "masks/image_0000660.png"), cv2.IMREAD_GRAYSCALE)
    mask = cv2.resize(np.float32(mask > 0), rgb.shape[1::-1], interpolation=cv2.INTER_AREA) > 0
    line = np.array([(np.flatnonzero(mask[y]).min() + 2, y) for y in range(1400) if mask[y].any()])
    filled = cv2.inpaint(rgb, cv2.dilate(np.uint8(mask), np.ones((15, 15))), 5, cv2.INPAINT_TELEA)
    line[:, 0] = median_filter(line[:, 0], 41)  # Past its side branches.
    return rgb, filled, line.astype(float)


@pytest.fixture
def survey(engine, wall, tmp_path, monkeypatch):
    """Shoots the wall in a year, with a model that finds these stretches of its crack."""

    def take(year, *stretches, filled=False, model="first"):
        rgb, matrix = reshot(wall[filled], np.random.default_rng(year))
        line = cv2.perspectiveTransform(wall[2][None], matrix)[0]

        def points(top, bottom):
            return list(map(tuple, line[(wall[2][:, 1] >= top) & (wall[2][:, 1] <= bottom)][::8]))

        def detect(pixels, *_):
            outlines = (
                as_multipolygon(shapely.LineString(points(*each)).buffer(5)) for each in stretches
            )
            return [
                Finding("crack", 0.9, each, crack=measure_crack(each, pixels)) for each in outlines
            ]

        monkeypatch.setattr("soffit.tasks.scan.scan_file.detect_and_measure", detect)
        path = save(tmp_path / f"{year}/a.png", rgb)
        options = {"asset_id": "A", "date": datetime.date(year, 5, 1), "gsd_mm": 2}
        take_folder(engine, path.parent, DarkIsCrack(version=model), rescan=True, **options)
        return points

    return take


def ids(engine):
    return [key for (key,) in rows(engine, "SELECT id FROM soffit.defects ORDER BY length_m DESC")]


def queue(engine):
    return rows(engine, "SELECT id, review_because FROM soffit_store.defects WHERE queued")


def of_year(engine, year):
    found = records(engine)
    dated = ("observations", "condition", "quantities")
    return [[row for row in found[layer] if row["date"].year == year] for layer in dated]


def test_a_rejected_fragment_does_not_take_a_confirmed_crack_with_it(engine, survey, review):
    survey(2024, LONG, SHORT)
    long, short = ids(engine)
    review("judge", long, "confirm")
    review("judge", short, "reject")
    before = of_year(engine, 2024)
    survey(2025, WHOLE)
    assert of_year(engine, 2024) == before
    assert rows(engine, PLAN) == [(1, 3, "Inject cracks")]
    assert queue(engine) == [(long, "A reviewer rejected a part of it")]
    review("judge", long, "confirm")
    survey(2026, WHOLE)
    assert (rows(engine, DEFECTS), queue(engine)) == ([("crack", 3, "confirmed")], [])


def test_a_rejection_does_not_reach_a_crack_that_the_reviewer_never_saw(engine, survey, review):
    survey(2025, SHORT)
    review("judge", *ids(engine), "reject")
    for year in (2026, 2024):  # The second comes late.
        survey(year, WHOLE)
        assert rows(engine, PLAN) == [(1, 3, "Inject cracks")]
    counts = rows(engine, "SELECT defect_count FROM soffit.condition ORDER BY date")
    assert counts == [(1,), (0,), (1,)]


def test_a_grade_outlasts_the_joining_of_its_crack_to_another(engine, survey, review):
    survey(2024, (150, 800), (880, 1250))
    first, second = ids(engine)
    review("judge", first, "state", "1")
    review("judge", second, "confirm")
    before = of_year(engine, 2024)
    survey(2025, WHOLE)
    assert of_year(engine, 2024) == before
    assert rows(engine, DEFECTS) == [("crack", 3, None)]
    assert [why for _, why in queue(engine)] == [
        "It joins defects that reviewers judged differently"
    ]


@pytest.mark.parametrize(
    ("verdict", "expected"),
    [(("state", "1"), ("crack", 1)), (("class", "leakage"), ("leakage", None))],
)
def test_confirming_next_year_keeps_a_grade_and_a_class(
    verdict, expected, engine, home, survey, review
):
    survey(2024, WHOLE)
    key = review("judge", *ids(engine), *verdict)
    survey(2025, WHOLE)
    web = TestClient(create_app(engine, Settings(home=home)), base_url="http://127.0.0.1")
    for _ in range(2):
        assert rows(engine, DEFECTS) == [(*expected, "confirmed")]
        shown = rows(engine, "SELECT date, uri, finding_id FROM soffit.observations ORDER BY date")
        assert [uri.split("/")[-2] for _, uri, _ in shown] == ["2024", "2025"]
        assert (
            f'/findings/{shown[1][2]}/crop.jpg" alt="The defect on 2025'
            in web.get(f"/defects/{key}").text
        )
        assert review("judge", key, "confirm") == key


def test_undo_reverses_exactly_the_last_action(engine, survey, review):
    survey(2024, LONG)
    (key,) = ids(engine)
    review("judge", key, "state", "2")
    points = survey(2025, LONG)
    ((image,),) = rows(engine, "SELECT max(id) FROM soffit_store.images")

    def state():
        found = records(engine)
        found["findings"] = [each for each in found["findings"] if each["counted"]]
        for row in (*found["condition"], *found["worklist"]):
            del row["uncounted_count"]
        return found

    actions = [
        ("judge", key, "severity", "light"),
        ("judge", key, "class", "spalling"),
        ("judge", key, "class", "crack"),
        ("add", image, "crack", outline_of(points(700, 1250), True, 8)),
        ("judge", key, "reject"),
        ("judge", key, "repaired", "2025-06-01"),
    ]
    states = []
    for action in actions:
        states.append(state())
        assert review(*action) == key
        assert state() != states[-1]
    for expected in reversed(states):
        assert review("judge", key, "undo") == key
        assert state() == expected

    drawn = review(
        "add", image, "spalling", outline_of([(100, 100), (200, 100), (150, 200)], False, 8)
    )
    assert review("judge", drawn, "undo") is None
    assert state() == states[0]
    review("judge", key, "undo")
    assert rows(engine, DEFECTS) == [("crack", 3, None)]
    with pytest.raises(BadInputError, match="no review of it to undo"):
        review("judge", key, "undo")
    assert rows(engine, "SELECT count(*), count(undoes) FROM soffit.reviews") == [(16, 8)]


@pytest.mark.parametrize("drawn", [LONG, (400, 700), (700, 1250), (100, 1250)])
def test_a_crack_drawn_over_one_that_was_found_counts_once(drawn, engine, survey, review):
    points = survey(2024, LONG)
    (key,), ((image,),) = ids(engine), rows(engine, "SELECT id FROM soffit_store.images")
    assert review("add", image, "crack", outline_of(points(*drawn), True, 8)) == key
    both = shapely.LineString(points(min(drawn[0], LONG[0]), max(drawn[1], LONG[1])))
    length_m = pytest.approx(0.002 * both.length, rel=0.1)
    assert rows(engine, "SELECT defect_count, crack_length_m FROM soffit.worklist")[0] == (
        1,
        length_m,
    )


def test_a_crack_that_the_model_misses_stays_in_the_plan(engine, survey, review):
    survey(2024, WHOLE)
    review("judge", *ids(engine), "confirm")
    survey(2025)
    assert (rows(engine, PLAN), queue(engine)) == ([(1, 3, "Inject cracks")], [])
    assert rows(engine, "SELECT change, change_note FROM soffit.defects") == [
        ("not_seen_again", "The model missed it, but the pixels show it as before")
    ]


@pytest.mark.parametrize(
    ("answer", "plan"), [("gone", (0, None, "Monitor")), ("confirm", (1, 3, "Inject cracks"))]
)
def test_a_filled_crack_waits_for_a_person_s_word(answer, plan, engine, survey, review):
    survey(2024, FILLED)
    key = review("judge", *ids(engine), "confirm")
    survey(2025, filled=True)
    assert rows(engine, "SELECT change FROM soffit.defects") == [("looks_gone",)]
    assert (rows(engine, PLAN), len(queue(engine))) == ([(1, 3, "Inject cracks")], 1)
    review("judge", key, answer)
    assert (rows(engine, PLAN), queue(engine)) == ([plan], [])


def test_a_repair_is_recorded_and_its_place_is_watched(engine, survey, review):
    survey(2022, FILLED)
    (key,) = ids(engine)
    with pytest.raises(BadInputError, match="between its last sighting"):
        review("judge", key, "repaired", "2021-01-01")
    review("judge", key, "repaired", "2022-09-01")
    assert rows(engine, PLAN) == [(0, None, "Monitor")]
    query = "SELECT id, change, change_note FROM soffit.defects"

    survey(2023, filled=True)
    note = "Repaired on 2022-09-01. On 2023-05-01 its place looked sound"
    assert (rows(engine, query), queue(engine)) == ([(key, "gone", note)], [])
    survey(2024)
    assert queue(engine) == [
        (key, "Repaired on 2022-09-01. On 2024-05-01 its place looked as it did before")
    ]
    survey(2025, FILLED)
    assert rows(engine, query) == [(key, "returned", "Found where it was repaired on 2022-09-01")]
    assert (rows(engine, PLAN), len(queue(engine))) == ([(1, 3, "Inject cracks")], 1)


@pytest.mark.parametrize("stretches", [[SHORT], [LONG, SHORT]])
def test_the_repair_of_a_piece_does_not_close_the_crack_it_joins(stretches, engine, survey, review):
    survey(2024, *stretches)
    review("judge", ids(engine)[-1], "repaired")  # Today, which is after the next survey.
    survey(2025, WHOLE)
    assert rows(engine, PLAN) == [(1, 3, "Inject cracks")]


def test_a_grade_outlasts_a_drawing_along_its_crack(engine, survey, review):
    survey(2024, LONG)
    review("judge", *ids(engine), "state", "1")
    points = survey(2025, LONG)
    ((image,),) = rows(engine, "SELECT max(id) FROM soffit_store.images")
    review("add", image, "crack", outline_of(points(400, 700), True, 8))
    assert rows(engine, DEFECTS) == [("crack", 1, "confirmed")]


def test_undo_finds_the_rejection_of_a_crack_that_was_found_in_part(engine, survey, review):
    survey(2024, WHOLE)
    key = review("judge", *ids(engine), "confirm")
    survey(2025, (150, 600))
    review("judge", key, "reject")
    review("judge", key, "undo")
    assert rows(engine, "SELECT review FROM soffit_store.findings ORDER BY id") == [
        ("confirmed",),
        (None,),
    ]


def test_a_verdict_on_one_piece_does_not_count_the_other_twice(engine, survey, review):
    survey(2025, (150, 650), (750, 1250))
    review("judge", ids(engine)[0], "confirm")
    survey(2024, WHOLE)
    whole_m = of_year(engine, 2024)[1][0]["crack_length_m"]
    assert rows(engine, "SELECT crack_length_m FROM soffit.worklist") == [(pytest.approx(whole_m),)]


def test_a_rescan_counts_what_it_finds_around_a_confirmed_fragment(engine, survey, review):
    survey(2024, SHORT)
    review("judge", *ids(engine), "confirm")
    points = survey(2024, WHOLE, model="next")
    length_m = pytest.approx(0.002 * shapely.LineString(points(*WHOLE)).length, rel=0.1)
    assert rows(engine, "SELECT crack_length_m FROM soffit.worklist") == [(length_m,)]


def test_the_shipped_model_s_verdicts_hold_when_real_walls_are_shot_again(
    engine, runtime, data, review, tmp_path
):
    def shoot(year):
        for name in ("586", "594", "660"):
            rgb = read_wall(data / f"labelled/field_cracks/test/images/image_0000{name}.jpg", 1800)
            save(tmp_path / f"{year}/{name}.jpg", reshot(rgb, np.random.default_rng(year))[0])
        date = datetime.date(year, 5, 1)
        take_folder(engine, tmp_path / str(year), runtime, asset_id="A", date=date, gsd_mm=0.6)

    shoot(2024)
    cracks = rows(engine, "SELECT id, length_m > 0.2 FROM soffit.defects WHERE class = 'crack'")
    for key, is_long in cracks:
        review("judge", key, "confirm" if is_long else "reject")
    long, before = {key for key, is_long in cracks if is_long}, of_year(engine, 2024)
    assert 3 <= len(long) < len(cracks)
    shoot(2026)
    counted = "SELECT id FROM soffit.findings WHERE counted AND review = 'confirmed'"
    assert len(rows(engine, counted)) == len(long)
    assert of_year(engine, 2024)[1][0]["crack_length_m"] == pytest.approx(
        before[1][0]["crack_length_m"]
    )
    assert rows(engine, "SELECT worst_state, gone_count FROM soffit.worklist") == [(3, 0)]
