"""The shipped bundle, and the runtimes."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
from support import concrete

from soffit.config.errors import BadInputError
from soffit.models.bundle import DEFAULT_BUNDLE, open_bundle
from soffit.models.runtimes import TorchRuntime
from soffit.models.scan import ArrayPixels
from soffit.models.training.recipe import read_recipe
from soffit.tasks.examine import examine

CRACKED = ArrayPixels(concrete(1900, 1000, [((100, 200), (1800, 800))]))
RECIPE = read_recipe("default")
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
