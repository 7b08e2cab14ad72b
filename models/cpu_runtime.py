"""Runs a bundle on a CPU with OpenVINO. It is compiled once, so later starts never import torch."""

import hashlib
import io
import logging
import threading
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import openvino
from filelock import FileLock

from .bundle import RANGES_FILE, Bundle
from .machine import core_count
from .manifest import PATCH_PX
from .runtimes import Runtime

log = logging.getLogger(__name__)
_CODE = ("network", "trunk", "layers", "mask_heads", "patch_heads", "int8", "cpu_runtime")


class OpenVinoRuntime(Runtime):
    """One window per core at a time, which beats splitting a batch over the cores.

    There is a graph for each set of heads, since a graph runs whole. Only that of the finest level
    is in 8 bits: the others take little time.
    """

    def __init__(
        self, bundle: Bundle, cache: Path, cores: int | None = None, exact: bool = False
    ) -> None:
        cores, self._core = cores or core_count(), openvino.Core()
        self._sets, in_int8 = bundle.manifest.head_sets, (bundle.folder / RANGES_FILE).exists()
        # Without VNNI, sums of 8-bit products overflow. Every CPU that has bfloat16 has VNNI.
        can = self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self._bits = None if exact or not in_int8 else 8 if "BF16" in can else 7
        name = f"OpenVINO on the CPU, in {'int8' if self._bits else 'float32'}"
        super().__init__(bundle, name, workers=cores, ahead=cores + 1)
        self._options = {
            "INFERENCE_PRECISION_HINT": "f32",
            "NUM_STREAMS": cores,
            "INFERENCE_NUM_THREADS": cores,
            "ENABLE_CPU_PINNING": False,
            "ENABLE_HYPER_THREADING": True,
        }
        machine = (openvino.get_version(), self._core.get_property("CPU", "FULL_DEVICE_NAME"), can)
        code = b"".join(Path(__file__).with_name(f"{each}.py").read_bytes() for each in _CODE)
        key = hashlib.sha256(f"{bundle.id}{machine}{self._bits}".encode() + code).hexdigest()[:16]
        self._files = [cache / "compiled" / f"{key}-{n}" for n in range(len(self._sets))]
        self._files[0].parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._files[0].with_name(f"{key}.lock")):
            if not all(path.exists() for path in self._files):
                self._compile()
        stored = (io.BytesIO(path.read_bytes()) for path in self._files)
        self._models = [self._core.import_model(each, "CPU", self._options) for each in stored]
        self._own = threading.local()
        self.warm_up()  # OpenVINO can deadlock if two threads make its very first call at once.

    def forward(self, windows: np.ndarray, heads: Sequence[str]) -> list[np.ndarray]:
        number = next(n for n, names in enumerate(self._sets) if names.issuperset(heads))
        if (request := vars(self._own).get(str(number))) is None:
            request = vars(self._own)[str(number)] = self._models[number].create_infer_request()
        scores = request.infer([np.ascontiguousarray(windows)], share_inputs=True)
        return [scores[f"scores/{name}"] for name in heads]

    def _compile(self) -> None:
        log.info("Compiling the model for this machine (once)")
        for number, (names, path) in enumerate(zip(self._sets, self._files, strict=True)):
            graph = _as_onnx(self.bundle, sorted(names), None if number else self._bits)
            model = self._core.compile_model(self._core.read_model(graph), "CPU", self._options)
            (draft := path.with_suffix(".part")).write_bytes(model.export_model().getvalue())
            draft.replace(path)


def _as_onnx(bundle: Bundle, heads: list[str], weight_bits: int | None) -> bytes:
    import torch
    from safetensors.torch import load_file

    from .int8 import in_int8

    network, by_patch = bundle.network(), bundle.manifest.by_patch
    if weight_bits:
        network = in_int8(network, load_file(bundle.folder / RANGES_FILE), weight_bits).eval()
    side, graph = PATCH_PX if by_patch else 256, io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            (torch.zeros(2, side, side, 3, dtype=torch.uint8), heads),
            graph,  # pyright: ignore[reportArgumentType]
            input_names=["windows"],
            output_names=[f"scores/{name}" for name in heads],
            dynamic_axes={"windows": [0] if by_patch else [0, 1, 2]},
            dynamo=False,  # Tracing takes a second; the newer exporter takes many.
        )
    return graph.getvalue()
