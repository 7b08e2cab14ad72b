"""`soffit predict`, settings, and wrong usage."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
import shapely
from support import concrete, save

from soffit.config.errors import BadInputError
from soffit.config.settings import load_settings


def test_predict_writes_coco_and_pictures_with_no_database(soffit, home, tmp_path):
    save(tmp_path / "in/north/a.jpg", concrete(1400, 900, [((100, 450), (1300, 450))]))
    save(tmp_path / "in/south/a.jpg", concrete(500, 400))
    (tmp_path / "in/empty.png").touch()
    out = tmp_path / "in/out"
    soffit("predict", tmp_path / "in", "--out", out, "--gsd-mm", "0.5", "--overlays", status=1)

    coco = json.loads((out / "findings.json").read_text())
    assert [(i["file_name"], i["width"]) for i in coco["images"]] == [
        ("north/a.jpg", 1400),
        ("south/a.jpg", 500),
    ]
    assert [(each["file_name"], each["outcome"]) for each in coco["not_scanned"]] == [
        ("empty.png", "failed")
    ]
    (crack,) = coco["annotations"]
    assert {"id": crack["category_id"], "name": "crack"} in coco["categories"]
    outline = shapely.union_all(
        [shapely.Polygon(np.reshape(ring, (-1, 2))).buffer(0) for ring in crack["segmentation"]]
    )
    assert outline.bounds[::2] == pytest.approx((100, 1300), abs=15)
    assert crack["length_m"] == pytest.approx(0.65, abs=0.06)
    assert crack["width_mm"] == pytest.approx(1.5, abs=0.4)
    assert crack["max_width_mm"] >= crack["width_mm"]
    assert cv2.imread(str(out / "overlays/north/a.jpg.jpg")).shape == (900, 1400, 3)
    assert not home.exists()

    soffit("predict", tmp_path / "in/north/a.jpg", "--out", out)
    (crack,) = json.loads((out / "findings.json").read_text())["annotations"]
    assert [crack[name] for name in ("width_mm", "max_width_mm", "length_m")] == [None] * 3
    assert crack["severity"] in ("light", "medium", "severe")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["run", "/no/such/folder"], "There is no folder or file /no/such/folder"),
        (["run", ""], "source is empty"),
        (["run", "gs://bucket"], "gs://"),
        (["run", ".", "--date", "01/02/2026"], "2026-05-31"),
        (["run", ".", "--gsd-mm", "nan"], "not a number"),
        (["run", ".", "--inventory", "none.csv"], "none.csv: There is no such file"),
        (["export", "potholes", "a.csv"], "findings"),
        (["export", "findings", "a.shp"], ".gpkg"),
        (["predict", __file__, "--out", "unused"], "No JPEG, PNG or TIFF"),
    ],
)
def test_wrong_usage_gets_one_line_and_starts_nothing(arguments, expected, soffit, home):
    assert expected in soffit.refusal(*arguments)
    assert not home.exists()


def test_help_loads_nothing_heavy():
    script = "import sys, soffit.cli.main as m; m.build_parser().format_help(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "numpy", "prefect", "sqlalchemy", "pydantic"} & set(loaded)


def test_flags_outrank_variables_which_outrank_the_file(tmp_path, monkeypatch):
    (tmp_path / "soffit.toml").write_text(
        '\ufeffsurvey_days = 3\ndevice = "cuda"\nbundle = "mine"\n'
    )
    monkeypatch.setenv("SOFFIT_HOME", str(tmp_path))
    monkeypatch.setenv("SOFFIT_DEVICE", "auto")
    settings = load_settings()
    assert (settings.survey_days, settings.device, settings.bundle) == (
        3,
        "auto",
        tmp_path / "mine",
    )
    assert load_settings(device="cpu").device == "cpu"


def test_a_misspelt_setting_is_refused(tmp_path, monkeypatch):
    (tmp_path / "a.toml").write_text("survey_day = 3")
    with pytest.raises(BadInputError, match=r"'survey_day' in .* is not a setting"):
        load_settings(tmp_path / "a.toml")
    monkeypatch.setenv("SOFFIT_DATABSE_URL", "postgresql://")
    with pytest.raises(BadInputError, match="SOFFIT_DATABSE_URL is not a setting"):
        load_settings(home=tmp_path)
