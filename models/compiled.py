"""Exports a bundle to ONNX, once, so that later starts on a CPU never import torch."""

import hashlib
import logging
import tempfile
import warnings
from pathlib import Path

from .bundle import Bundle
from .manifest import PATCH_PX, Manifest

log = logging.getLogger(__name__)
_CODE = ("network", "trunk", "layers", "mask_heads", "patch_heads", "compiled")


def _head_sets(manifest: Manifest) -> list[frozenset[str]]:
    """The heads of the finest level, where the time goes, and then all of them."""
    finest = min(manifest.levels, key=lambda name: manifest.levels[name].max_reduction)
    fine = frozenset(name for name, head in manifest.heads.items() if finest in head.levels)
    return [names for names in dict.fromkeys([fine, frozenset(manifest.heads)]) if names]


def export_onnx(bundle: Bundle, cache: Path) -> dict[frozenset[str], Path]:
    """A graph for each set of heads, the lightest first: ONNX Runtime runs the whole of a graph."""
    code = b"".join(Path(__file__).with_name(f"{name}.py").read_bytes() for name in _CODE)
    stem = hashlib.sha256(bundle.id.encode() + code).hexdigest()[:16]
    sets = _head_sets(bundle.manifest)
    graphs = {names: cache / "onnx" / f"{stem}-{n}.onnx" for n, names in enumerate(sets)}
    if all(path.exists() for path in graphs.values()):
        return graphs
    log.info("Compiling the model for this machine (once)")
    import torch

    network, by_patch = bundle.network(), bundle.manifest.by_patch
    side = PATCH_PX if by_patch else 256
    free = {0: "batch"} if by_patch else {0: "batch", 1: "height", 2: "width"}
    for names, path in graphs.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            draft = Path(folder) / path.name
            torch.onnx.export(
                network,
                (torch.zeros(2, side, side, 3, dtype=torch.uint8), sorted(names)),
                draft,
                input_names=["windows"],
                output_names=[f"scores/{name}" for name in sorted(names)],
                dynamic_axes={"windows": free},
                dynamo=False,  # Tracing takes a second; the newer exporter takes many.
            )
            draft.replace(path)
    return graphs
