"""Scoring by finding, the dataset of reviews, and the guard on a swap."""

import json
import re
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
import shapely
from support import RULES, DarkIsCrack, plain, rows, save, take_folder

from soffit.config.errors import BadInputError
from soffit.config.progress import Progress
from soffit.config.settings import Settings
from soffit.models.datasets.build import Options
from soffit.models.datasets.formats import read_labelled
from soffit.models.datasets.labelled import UNKNOWN, Region
from soffit.models.datasets.reviews import is_reviews
from soffit.schemas.values import Finding
from soffit.tasks.assess.grading import Grade
from soffit.tasks.review.decisions import Reviewer
from soffit.tasks.workbench.evaluation import guard
from soffit.tasks.workbench.evaluation.counting import count_elements
from soffit.tasks.workbench.evaluation.evaluator import Evaluator, score_image
from soffit.tasks.workbench.evaluation.figures import Tally
from soffit.tasks.workbench.evaluation.labels import Labels
from soffit.tasks.workbench.evaluation.report import write_report
from soffit.tasks.workbench.evaluation.sets import Reading, open_set
from soffit.tasks.workbench.evaluation.verdicts import Graded, ImageScore
from soffit.tasks.workbench.holdout import hold_out, places_of
from soffit.tasks.workbench.review_dataset import write_reviews

SIZE = (1024, 512)


def region(name, left, top, right, bottom):
    mask = np.zeros(SIZE[::-1], bool)
    mask[top:bottom, left:right] = True
    return Region(name, mask=mask)


def found(name, left, top, right, bottom, score=0.97, **grade):
    """It covers the pixels that a region with the same edges does."""
    outline = shapely.box(left + 0.4, top + 0.4, right - 0.4, bottom - 0.4)
    return Graded(Finding(name, score, shapely.MultiPolygon([outline])), Grade(**grade))


def figures_of(scores):
    tally = Tally()
    for score in scores:
        tally.add(score)
    return tally.figures()


def verdicts(score):
    return [each.verdict for each in score.findings]


def test_cracks_are_real_at_half_and_found_at_three_tenths():
    cracks = [region("crack", 0, y, 600, y + 3) for y in (50, 150, 250)]
    regions = [*cracks, region("crack", 0, 350, 150, 353), region(UNKNOWN, 700, 0, 1024, 100)]
    findings = [
        found("crack", 0, 50, 100, 53, state=3),  # With 12 px at each free end: 236 of 600 px.
        found("crack", 300, 60, 400, 63),
        found("crack", 0, 150, 150, 153),  # 162 of 600 px.
        found("crack", 0, 250, 600, 253, 0.55, suspected=True),
        found("crack", 0, 350, 400, 353, state=3),  # 162 of its 400 px are near the short crack.
        found("crack", 750, 50, 1000, 53),
        found("leakage", 0, 400, 100, 500),
    ]
    score = score_image(Labels("regions", frozenset({"crack"}), SIZE, regions), findings)
    assert verdicts(score) == ["real", "real", "real", "real", "false", "unjudged"]
    figures = figures_of([score])
    total = figures.total
    assert (total.defects, total.found, total.pieces, total.errors) == (3, 1, 2, 3)
    assert (total.share_real, total.share_real_in_cs3, total.suspected) == (3 / 4, 1 / 2, 1)
    assert [(each.low, each.findings, each.share_real) for each in figures.calibration] == [
        (0.5, 1, 1),
        (0.95, 4, 3 / 4),
    ]


def test_the_measures_by_pixel_and_by_cell():
    labels = Labels("regions", frozenset({"crack"}), SIZE, [region("crack", 0, 100, 512, 104)])
    findings = [found("crack", 0, 100, 200, 104), found("crack", 800, 300, 900, 304)]
    figures = figures_of([score_image(labels, findings)])
    assert figures.iou == {"crack": pytest.approx(200 / 612)}
    precision, recall = 200 / 300, 206 / 512
    assert figures.crack_f1 == pytest.approx(2 * precision * recall / (precision + recall))
    assert figures.cells.accuracy == pytest.approx((1 / 2 + 5 / 6) / 2)

    deck = Labels("regions", frozenset(), SIZE, [region("deck", 0, 0, 512, 512)])
    said = region("", 0, 0, 256, 512).mask.astype(np.uint8)
    counts = count_elements(deck, ("background", "deck"), said)
    iou = figures_of([ImageScore([], [], counts=counts)]).element_iou
    assert iou.by_class == {"background": pytest.approx(2 / 3), "deck": 1 / 2}


def test_a_box_is_found_by_a_touch_and_a_blanket_finds_nothing():
    boxes = [Region.box("spalling", np.array([x, 100]), np.array([200, 200])) for x in (100, 600)]
    regions = [*boxes, region("leakage", 0, 400, 100, 500), region("leakage", 900, 400, 910, 410)]
    classes, rename = frozenset({"spalling", "leakage"}), {"exposed_rebar": "spalling"}
    findings = [found("exposed_rebar", 110, 110, 120, 150, 0.99), found("leakage", 0, 0, *SIZE)]
    score = score_image(Labels("regions", classes, SIZE, regions, rename=rename), findings)
    assert verdicts(score) == ["real", "false"]
    assert [(each.name, each.found) for each in score.defects] == [
        ("leakage", False),
        ("spalling", True),
        ("spalling", False),
    ]
    figures = figures_of([score])
    assert (list(figures.iou), figures.main_class_f1.by_class) == (["leakage"], {"spalling": 1})


def test_class_folders_give_tiles_and_severity():
    def scored(folder, *findings):
        return score_image(Labels("whole", frozenset({"crack"}), folder=folder), findings)

    light = found("crack", 0, 0, 9, 9, severity="light")
    figures = figures_of(
        [
            scored("minor_crack", light),
            scored("major_crack", light),
            scored("major_crack"),
            scored("spalling", light, found("spalling", 0, 0, 9, 9, 0.99)),
            scored("background", light),
            scored("background"),
        ]
    )
    assert figures.tiles.accuracy == pytest.approx((2 / 3 + 1 / 2) / 2)
    assert figures.severity_f1.by_class == {"light": 2 / 3, "medium": 0, "severe": 1}
    assert (figures.total.false, figures.total.unjudged, figures.images_with_finding) == (1, 1, 4)


def test_in_reviews_only_findings_on_the_outlines_are_judged():
    regions = [region("crack", 100, y, 250, y + 4) for y in (50, 250)]
    regions.append(region("not_crack", 100, 400, 250, 404))
    findings = [
        found("crack", 0, 50, 900, 54),  # It runs on past what was confirmed.
        found("crack", 64, 192, 320, 320),  # A blob.
        found("crack", 0, 400, 900, 404),
        found("crack", 500, 150, 900, 154),
    ]
    score = score_image(Labels("reviews", frozenset({"crack"}), SIZE, regions), findings)
    assert verdicts(score) == ["real", "false", "false", "unjudged"]
    assert ([each.found for each in score.defects], score.rejected) == ([True, False], 1)


def test_frames_follow_their_truth_and_the_report_keeps_names_as_text(tmp_path):
    folder, name = tmp_path / "frames/test", "<img src=x>"
    lines = [((20, y), (120, y)) for y in (40, 140, 240)]
    save(folder / f"images/{name}.png", plain(320, 320, lines))
    save(folder / "distant/far.png", plain(320, 320, lines[:1]))
    (folder / "distant/broken.png").write_bytes(b"not a picture")
    truth = {
        "damage": [[10, 20, 100, 60], [200, 200, 300, 300]],
        "open": [[[0, 120], [320, 120], [320, 160], [0, 160]]],
    }
    (folder / "truth.json").write_text(json.dumps({name: truth}))
    images = open_set(folder.parent, ["spalling"])
    evaluation = Evaluator(DarkIsCrack(name="spalling"), RULES.profile).evaluate(images, Progress())
    total = evaluation.figures.total
    assert (total.found, total.defects, total.unjudged) == (1, 2, 1)
    assert (total.false, total.false_in_sound_images) == (2, 1)
    assert list(evaluation.failed) == ["test/distant/broken.png"]

    write_report(tmp_path / "a.html", evaluation)
    page = (tmp_path / "a.html").read_text()
    assert [part.count("<figure>") for part in page.split('class="gallery"')[1:]] == [2, 1, 0]
    assert "&lt;img src=x&gt;.png" in page
    assert set(re.findall(r'<img src="?(\w+)', page)) == {"data"}

    (folder / "truth.json").write_text(json.dumps({name: {"damage": [[1, 2, 3]]}}))
    with pytest.raises(BadInputError, match="must give each frame's 'damage' boxes"):
        open_set(folder.parent, ["spalling"])


def masked(folder, count):
    """Each photo has a dark crack, a faint one, and a fainter joint that is not labelled."""
    for number in range(count):
        rgb, mask = plain(320, 192), np.zeros((192, 320, 3), np.uint8)
        for y, grey in ((30, 30), (90, 90), (150, 120)):
            rgb[y : y + 4, 20:300] = grey
            mask[y : y + 4, 20:300] = grey < 100
        save(folder / f"test/images/{number}.png", rgb)
        save(folder / f"test/masks/{number}.png", mask)
    (folder / "classes.txt").write_text("background\ncrack\n")
    return folder


def test_a_set_that_cannot_be_scored_is_refused_with_the_reason(tmp_path):
    folder = masked(tmp_path, 1)
    for classes, reading, reason in (
        (["spalling"], Reading(), "match them with --rename"),
        (["crack"], Reading("val"), "no 'val' images, only test"),
        (["crack"], Reading(rename={"crak": "crack"}), "a class 'crak' to rename"),
    ):
        with pytest.raises(BadInputError, match=reason):
            open_set(folder, classes, reading)


def test_the_command_scores_by_finding_and_writes_json(soffit, tmp_path):
    out = ("--out", tmp_path / "a.html", "--json", tmp_path / "a.json")
    options = ("--gsd-mm", "1", "--material", "reinforced")
    assert "Defects found" in soffit("evaluate", masked(tmp_path / "set", 1), *out, *options).stdout
    figures = json.loads((tmp_path / "a.json").read_text())
    assert (figures["classes"], figures["images"], figures["total"]["defects"]) == (["crack"], 1, 2)


def test_a_swap_needs_enough_evidence_and_no_worse_a_score(tmp_path, monkeypatch):
    runtimes = {str(limit): DarkIsCrack(darker_than=limit) for limit in (60, 100, 130)}
    monkeypatch.setattr(guard, "open_runtime", lambda bundle, *_: runtimes[bundle.id])

    def compared(old, new, data):
        bundles = (replace(runtimes[name].bundle, id=name) for name in (old, new))
        return guard.compare_bundles(*bundles, data, ["crack"], Settings(), Progress())

    with pytest.raises(BadInputError, match=r"8 of 20, so 12 more.*8 of 10.*4 of 5, so 1 more"):
        compared("60", "100", masked(tmp_path / "thin", 4))
    with pytest.raises(BadInputError, match="names no dataset"):
        compared("60", "100", None)
    data = masked(tmp_path / "enough", 10)
    better = compared("60", "100", data)
    better.require_no_worse()
    assert [line.split() for line in better.lines()[2:]] == [
        ["In", "use", "10", "of", "20", "0", "10", "0"],
        ["New", "20", "of", "20", "0", "0", "0"],
    ]
    with pytest.raises(BadInputError, match=r"fewer real defects \(10 against 20\)"):
        replace(better, in_use=better.new, new=better.in_use).require_no_worse()
    with pytest.raises(BadInputError, match=r"more errors \(10 missed or false, against 0\)"):
        compared("100", "130", data).require_no_worse()


def test_photos_of_one_defect_stay_together_and_both_sides_get_both_verdicts():
    places = places_of([(1, 7), (2, 7), (2, 8), (3, 8), (4, None), (5, None)])
    assert places == {1: "place-1", 2: "place-1", 3: "place-1", 4: "place-4", 5: "place-5"}
    labels = {name: Counter(["not_crack" if name in "ab" else "crack"]) for name in "abcdefghi"}
    for seed in range(5):
        held = hold_out(labels, seed)
        assert (len(held), len(held & {"a", "b"})) == (3, 1)


def test_reviews_become_whole_crops_with_their_outlines(engine, command, home, tmp_path):
    for number in range(3):
        lines = [((100, 100 + number), (1500, 100 + number)), ((100, 500), (300, 500))]
        rgb = plain(1600, 1200, [*lines, ((1200, 900), (1400, 900))])
        cv2.circle(rgb, (700, 800), 100, (30, 30, 30), 4)
        take_folder(engine, save(tmp_path / f"{number}/a.png", rgb).parent, asset_id=f"A{number}")
    out = tmp_path / "reviewed"
    with engine.begin() as connection, pytest.raises(BadInputError, match="Nothing has been"):
        write_reviews(connection, out, Options(), Progress())
    query = "SELECT defect_id, ST_YMin(outline_px::geometry) FROM soffit.findings"
    for defect, top in rows(engine, query):
        with engine.begin() as connection:
            reviewer = Reviewer(connection, "Reviewer 1", RULES, Settings(home=home))
            if top < 200:
                reviewer.judge(defect, "class", "efflorescence")
            elif top < 800:
                reviewer.judge(defect, "confirm" if top < 600 else "reject")
    printed = command("dataset", "--reviews", "--out", out).stdout
    assert f"soffit train {out} --out retrained" in printed

    kind, images = read_labelled(out)
    assert (kind, is_reviews(out), is_reviews(tmp_path / "0")) == ("COCO", True, False)
    assert Counter(image.split for image in images) == {"train": 8, "test": 4}
    seen = []
    for crop in (image.load() for image in images if image.split == "test"):
        (outline,), mask = crop.regions, np.zeros(crop.rgb.shape[:2], np.uint8)
        outline.paint(mask, 1)
        dark = crop.rgb[..., 1] < 100
        if outline.name == "efflorescence":
            dark[100:] = False  # Its crop is of the whole photo, with the other lines.
        assert mask[dark].mean() > 0.95
        assert mask.sum() < 2.5 * dark.sum()  # The ring is not filled.
        seen.append((outline.name, crop.rgb.shape[1]))
    # The long line has a crop reduced to 1024 px, and as a crack a detail at full resolution.
    assert sorted(seen) == [("crack", 480), ("efflorescence", 1024), *[("not_crack", 480)] * 2]
    evaluator = Evaluator(DarkIsCrack(), RULES.profile)
    total = evaluator.evaluate(open_set(out, ["crack"]), Progress()).figures.total
    assert (total.defects, total.found, total.false) == (1, 1, 2)

    with engine.begin() as connection:
        write_reviews(connection, out, Options(), Progress())
        next(out.glob("train/images/*")).unlink()
        with pytest.raises(BadInputError, match="was edited"):
            write_reviews(connection, out, Options(), Progress())
