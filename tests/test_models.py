"""Bundles, runtimes and training."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from support import concrete, plain, save

from soffit.config.errors import BadInputError
from soffit.models.bundle import DEFAULT_BUNDLE, open_bundle, save_bundle
from soffit.models.network import Network
from soffit.models.runtimes import TorchRuntime, open_runtime
from soffit.models.scan import ArrayPixels
from soffit.models.training import labels, loop
from soffit.models.training.calibrate import calibrate
from soffit.models.training.losses import head_loss
from soffit.models.training.recipe import DEFAULT_RECIPE, Fit, read_recipe
from soffit.tasks.examine import examine

CRACKED = ArrayPixels(concrete(1900, 1000, [((100, 200), (1800, 800))]))
RECIPE = read_recipe(DEFAULT_RECIPE)
no_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=no_gpu)])
def test_batches_in_torch_find_what_the_compiled_runtime_finds(device, runtime):
    (compiled,), (batched,) = (
        examine(CRACKED, r) for r in (runtime, TorchRuntime(runtime.bundle, device))
    )
    assert batched.score == pytest.approx(compiled.score, abs=0.005)
    assert (batched.outline ^ compiled.outline).area < 0.02 * compiled.outline.area


@pytest.mark.parametrize("offset", [0, 37])
def test_sound_concrete_gives_nothing_along_the_seams(offset, runtime):
    assert examine(ArrayPixels(concrete(2200, 1800)[offset:, offset:]), runtime) == []


def test_a_head_can_be_swapped_for_one_with_other_classes(runtime, tmp_path):
    manifest = runtime.bundle.manifest
    fissures = replace(manifest.heads["cracks"], classes=("fissure",), thresholds={"fissure": 0.8})
    swapped = replace(manifest, heads={"fissures": fissures})
    network, shipped = Network(swapped), runtime.bundle.network()
    network.trunk, network.heads["fissures"] = shipped.trunk, shipped.heads["cracks"]
    bundle = save_bundle(tmp_path / "bundle", network, swapped)
    assert bundle.manifest.trunk_sha256 == manifest.trunk_sha256
    assert [f.defect_class for f in examine(CRACKED, open_runtime(bundle, "cpu", tmp_path))] == [
        "fissure"
    ]


def test_a_head_made_for_another_trunk_is_refused_by_name(tmp_path):
    path = shutil.copytree(DEFAULT_BUNDLE, tmp_path / "bundle") / "manifest.json"
    fields = json.loads(path.read_text())
    fields["heads"]["severity"]["trunk_sha256"] = "0" * 64
    path.write_text(json.dumps(fields))
    with pytest.raises(BadInputError, match=r"'severity' .* another trunk"):
        open_bundle(path.parent)


def test_the_shipped_bundle_never_saw_a_test_only_set():
    assert set(open_bundle().manifest.training["sets"]) == set(RECIPE.sets)
    assert not {"field_cracks", "uav_cracks"} & set(RECIPE.sets)


def test_scanning_and_training_import_nothing_of_maps_or_databases():
    script = "import sys, soffit.models.training.__main__; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not {"rasterio", "shapely", "sqlalchemy", "prefect", "onnxruntime"} & loaded


def test_a_set_teaches_nothing_about_a_class_that_it_does_not_label(tmp_path):
    path = save(tmp_path / "train/images/a.jpg", plain(64, 64))
    (tmp_path / "data.yaml").write_text("names: [exposed_rebar, spalling]")
    (tmp_path / "train/labels").mkdir()
    (tmp_path / "train/labels/a.txt").write_text("0 0.25 0.25 0.75 0.25 0.75 0.75 0.25 0.75\n")
    example = labels.read_example(path, RECIPE.sets["spalling_rebar"], RECIPE.manifest)
    head = RECIPE.manifest.heads["surface"]
    logits = torch.zeros(1, len(head.classes), 16, 16, requires_grad=True)
    head_loss(head, logits, [example]).backward()
    pull = dict(zip(head.classes, -logits.grad[0], strict=True))
    assert pull["exposed_rebar"][8, 8] > 0 > pull["exposed_rebar"][1, 1]
    assert not pull["spalling"].any()


def test_training_learns_and_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path, monkeypatch):
    folder = tmp_path / "deck_cracks"
    for split in ("train", "val"):
        for number in range(4):
            rgb = plain(96, 96, [((20 * number, 0), (50, 96))] if number else [])
            save(folder / split / f"images/{number}.png", rgb)
            (folder / split / "masks").mkdir(exist_ok=True)
            cv2.imwrite(
                str(folder / split / f"masks/{number}.png"), (rgb[..., 0] < 99).astype(np.uint8)
            )
    (folder / "classes.txt").write_text("background\ncrack\n")
    manifest = replace(RECIPE.manifest, heads={"cracks": RECIPE.manifest.heads["cracks"]})
    sets = {"deck_cracks": RECIPE.sets["deck_cracks"]}
    recipe = replace(
        RECIPE, manifest=manifest, sets=sets, fit=Fit(1, 70, 8, 64, 0.01, pretrained=False)
    )
    monkeypatch.setattr(loop, "CHECKPOINT_STEPS", 60)

    unbroken = loop.fit(recipe, tmp_path, tmp_path / "checkpoint.pt")
    resumed = loop.fit(recipe, tmp_path, tmp_path / "checkpoint.pt")  # From step 60.
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict())
    runtime = TorchRuntime(save_bundle(tmp_path / "bundle", resumed, manifest), "cpu")
    assert calibrate(runtime, recipe, tmp_path).scores == {
        "val/crack/precision": 1,
        "val/crack/recall": 1,
    }
