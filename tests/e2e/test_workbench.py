"""From an owner's own labels to findings in PostGIS: train, evaluate, compare and models."""

import csv
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import shapely
import torch
from support import (
    EAST,
    NORTH,
    Command,
    concrete,
    moss_patches,
    mossy,
    rows,
    save_mosaic,
    to_degrees,
)

from soffit.config.errors import BadInputError
from soffit.config.progress import Progress
from soffit.models.bundles import registry
from soffit.models.bundles.bundle import open_bundle, save_bundle
from soffit.models.datasets.dataset import open_dataset
from soffit.models.evaluation.metrics import measure
from soffit.models.evaluation.rivals import compare_heads
from soffit.models.evaluation.scoring import Answers, Scorer
from soffit.models.inference.runtime import open_runtime
from soffit.models.inference.sliding_window import ArrayPixels
from soffit.models.inference.torch_runtime import TorchRuntime
from soffit.models.training.classifier import train_classifier
from soffit.models.training.recipe import Classifier
from soffit.tasks.scan.findings import detect_and_measure

MOSS = shapely.box(448, 192, 704, 448)


def deck():
    return mossy(concrete(1100, 900, [((100, 750), (1000, 780))]), MOSS.bounds)


@pytest.fixture(scope="module")
def patches(tmp_path_factory):
    return moss_patches(tmp_path_factory.mktemp("moss") / "<set>")


@pytest.fixture(scope="module")
def moss_head(patches, open_folder):
    out = patches.with_name("moss")
    printed = Command(SOFFIT_HOME=open_folder / "unused")("train", patches, "--out", out).stdout
    assert f"soffit models add {out}" in printed
    return out


def test_a_head_for_a_new_class_is_swapped_in_and_its_findings_reach_postgis(
    moss_head, soffit, tmp_path
):
    printed = soffit("models", "swap", "surface", moss_head).stdout
    assert "no longer looks for: spalling" in printed
    save_mosaic(tmp_path / "deck.tif", deck())
    soffit("run", tmp_path, "--asset", "A")

    found = rows(
        soffit.engine(), "SELECT class, ST_AsText(geom) FROM soffit.defects ORDER BY class"
    )
    assert [name for name, _ in found] == ["crack", "moss"]
    drawn = shapely.transform(
        MOSS, lambda px: np.column_stack(to_degrees(*(px * (0.002, -0.002) + (EAST, NORTH)).T))
    )
    outline = shapely.from_wkt(found[1][1])
    assert (outline & drawn).area > 0.7 * drawn.area  # Cells of 64 px round its corners off.
    assert outline.area < 3 * drawn.area

    assert re.search(r"^custom-\w+ \(in use\)", soffit("models").stdout)
    soffit("models", "use", printed.split("soffit models use ")[1].split()[0])
    assert soffit("models", "list").stdout.startswith(f"{open_bundle().id} (in use)")


def test_heads_are_added_and_removed_without_touching_the_others(moss_head, soffit, home, tmp_path):
    soffit("models", "add", moss_head, "--out", tmp_path / "more")
    assert not home.exists()
    shipped, more = open_bundle(), open_bundle(tmp_path / "more")
    assert more.manifest.defect_classes == (*shipped.manifest.defect_classes, "moss")
    assert "already a head 'moss'" in soffit.refusal(
        "models", "add", moss_head, "--bundle", more.folder
    )
    soffit("models", "remove", "moss", "--bundle", more.folder, "--out", tmp_path / "less")
    assert open_bundle(tmp_path / "less").manifest.heads == shipped.manifest.heads
    with pytest.raises(BadInputError, match="would call every structure sound"):
        registry.assemble(shipped, {"severity": (shipped, "severity")}, "a", tmp_path / "blind")


def test_patches_cannot_speak_for_a_head_for_defects(moss_head, soffit, tmp_path):
    shipped, moss = open_bundle(), open_bundle(moss_head)
    base = registry.assemble(shipped, registry.added(shipped, moss, None), "a", tmp_path / "a")
    swap = ("models", "swap", "moss", moss_head, "--bundle", base.folder, "--out", tmp_path / "b")
    assert "holds only patches" in soffit.refusal(*swap)
    assert not (tmp_path / "b").exists()
    soffit(*swap, "--force")
    assert "moss" in open_bundle(tmp_path / "b").manifest.heads


def test_heads_are_compared_on_patches_only_if_there_are_enough(moss_head, patches, tmp_path):
    head = open_bundle(moss_head), "moss"
    with pytest.raises(BadInputError, match=r"patches: 8 of 20, so 12 more; .* 4 of 10, so 6 more"):
        compare_heads(head, head, patches, Progress())
    folder = shutil.copytree(patches, tmp_path / "set")
    shutil.copytree(folder / "train", folder / "test", dirs_exist_ok=True)
    assert compare_heads(head, head, folder, Progress()) == (24, 1, 1)


def test_a_head_for_another_trunk_is_refused_by_name(moss_head, soffit, home, tmp_path):
    bundle = open_bundle(moss_head)
    network = bundle.network()
    with torch.no_grad():
        next(network.trunk.parameters()).mul_(1.01)
    save_bundle(tmp_path / "tuned", network, bundle.manifest)
    save_bundle(tmp_path / "grey", bundle.network(), replace(bundle.manifest, colour="grey"))
    for name in ("tuned", "grey"):
        assert "'moss' was made for another trunk" in soffit.refusal(
            "models", "add", tmp_path / name
        )
    assert not (home / "bundles/in-use").exists()


def test_weights_load_only_from_safetensors(moss_head, tmp_path):
    folder = shutil.copytree(moss_head, tmp_path / "bundle")
    torch.save(
        open_bundle(folder).network().head("moss").state_dict(), folder / "head-moss.safetensors"
    )
    with pytest.raises(BadInputError, match=r"'moss' .* not a safetensors file"):
        open_bundle(folder)


@pytest.mark.parametrize("kind", ["linear", "knn", "attention"])
def test_each_kind_of_head_finds_the_moss_in_both_runtimes(kind, patches, tmp_path):
    recipe, work = Classifier(head=kind, views=2, epochs=10), patches.with_name("work")
    trained = train_classifier(
        recipe, open_dataset(patches), open_bundle(), "moss", work, Progress()
    )
    bundle = save_bundle(tmp_path / "bundle", trained.network, trained.manifest)
    assert not bundle.manifest.by_patch
    compiled, eager = (
        shapely.union_all(
            [each.outline for each in detect_and_measure(ArrayPixels(deck()), runtime)]
        )
        for runtime in (
            open_runtime(bundle, "cpu", tmp_path),
            TorchRuntime(bundle, "cpu", tmp_path),
        )
    )
    assert compiled.contains(MOSS.buffer(-64))
    assert (compiled & MOSS.buffer(112, join_style="mitre")).area > 0.8 * compiled.area
    assert (compiled ^ eager).area <= 2 * 64**2

    sample = next(each for each in open_dataset(patches).split("test") if each.label == "moss")
    assert Scorer(bundle, {"moss"}).activation(sample, "moss").max() == pytest.approx(1)


def test_a_scan_patch_by_patch_finds_what_one_pass_does(moss_head, tmp_path):
    bundle = open_bundle(moss_head)
    slow = save_bundle(tmp_path / "a", bundle.network(), replace(bundle.manifest, by_patch=True))
    pixels = ArrayPixels(deck()[:576, 192:1024])
    (one_pass,), (by_patch,) = (
        detect_and_measure(pixels, open_runtime(b, "cpu", tmp_path)) for b in (bundle, slow)
    )
    assert by_patch.outline.centroid.distance(shapely.Point(384, 320)) < 24
    # In one pass a patch also sees what is around it, so the two agree on the place, not the edge.
    assert one_pass.outline.contains(shapely.Point(384, 320))
    assert (one_pass.outline & by_patch.outline).area > 0.9 * one_pass.outline.area


def test_the_report_shows_a_wrong_label_and_keeps_names_as_text(
    moss_head, patches, soffit, tmp_path
):
    folder = shutil.copytree(patches, tmp_path / patches.name)
    next(folder.glob("test/moss/*")).rename(folder / "test/background/<img src=x>.jpg")
    printed = soffit("evaluate", folder, "--bundle", moss_head, "--out", tmp_path / "a.html").stdout
    assert ["moss", "3", "0.75", "1.00", "0.86"] in [
        line.split()[:5] for line in printed.splitlines()
    ]
    page = (tmp_path / "a.html").read_text()
    wrong = page.split("Wrong answers")[1].split("Right answers")[0]
    assert wrong.count("<figure>") == 1
    assert "&lt;img src=x&gt;.jpg" in wrong
    assert "<set>" not in page
    assert set(re.findall(r'<img src="(\w+):', page)) == {"data"}
    assert "soffit dataset --rename" in soffit.refusal(
        "evaluate", folder, "--out", tmp_path / "b.html"
    )


def test_measures_of_a_worked_example():
    chance = np.array([0.1, 0.1, 0.7, 0.6, 0.9])
    truth = np.array([0, 0, 0, 1, 1])
    scores = measure(
        Answers(
            ("a", "b"), [], np.column_stack([1 - chance, chance]), truth, (chance > 0.5) * 1, ()
        )
    )
    assert scores.confusion.tolist() == [[2, 1], [0, 2]]
    assert (scores.accuracy, scores.balanced_accuracy, scores.macro_f1) == pytest.approx(
        (4 / 5, 5 / 6, 0.8)
    )
    assert scores.by_class[1].auc == pytest.approx(5 / 6)
    assert scores.calibration_error == pytest.approx((3 * 0.1 + 0.7 + 0.4) / 5)


def test_compare_gives_one_row_for_each_cell(patches, soffit, tmp_path):
    other = shutil.copytree(patches, tmp_path / "other")
    for old, new in (("moss", "swap"), ("background", "moss"), ("swap", "background")):
        (other / "val" / old).rename(other / "val" / new)
    options = ("--heads", "knn", "--colours", "rgb", "grey", "--budgets", "0", "1M", "--views", "1")
    printed = soffit(
        "compare", patches, "--other", other, "--out", tmp_path / "out", *options
    ).stdout
    assert "Not run: a kNN head has no gradient" in printed
    with (tmp_path / "out/results.csv").open() as file:
        rgb, _, grey, _ = csv.DictReader(file)
    assert (rgb["accuracy_at_home"], rgb["accuracy_elsewhere"]) == ("1.0", "0.0")
    assert float(rgb["seconds_per_12_mp"]) > 0
    assert (
        json.loads((tmp_path / "out" / grey["bundle"] / "manifest.json").read_text())["colour"]
        == "grey"
    )


def test_a_head_with_no_class_for_sound_surface_is_refused(patches, tmp_path):
    folder = shutil.copytree(patches, tmp_path / "set")
    for path in folder.glob("*/background"):
        path.rename(path.with_name("lichen"))
    with pytest.raises(BadInputError, match="would find a defect everywhere"):
        train_classifier(
            Classifier(), open_dataset(folder), open_bundle(), "a", tmp_path, Progress()
        )
