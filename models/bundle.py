"""A bundle on disk: `manifest.json`, the trunk's weights, and one file of weights per head."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..config.errors import BadInputError, first_line
from .manifest import FORMAT, Manifest

if TYPE_CHECKING:
    from .network import Network

DEFAULT_BUNDLE = Path(__file__).parent / "default"
_TRUNK = "trunk.safetensors"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    id: str  # The name, and a hash of everything that affects a result.

    def network(self) -> "Network":
        from safetensors import SafetensorError
        from safetensors.torch import load_file

        from .network import Network

        try:
            network = Network(self.manifest)
            network.trunk.load_state_dict(load_file(self.folder / _TRUNK))
            for name, head in network.heads.items():
                head.load_state_dict(load_file(_head_file(self.folder, name)))
        except (RuntimeError, KeyError, SafetensorError) as error:
            cause = first_line(error)
            raise BadInputError(f"{self.folder} does not match its manifest: {cause}") from error
        return network.eval()


def _head_file(folder: Path, name: str) -> Path:
    return folder / f"head-{name}.safetensors"


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def open_bundle(folder: Path | None = None) -> Bundle:
    folder = folder or DEFAULT_BUNDLE
    try:
        fields = json.loads((folder / "manifest.json").read_text("utf-8-sig"))
        if fields["format"] != FORMAT:
            raise BadInputError(f"{folder} has bundle format {fields['format']}: upgrade Soffit")
        manifest = Manifest.from_dict(fields)
        trunk = _sha256(folder / _TRUNK)
        heads = [_sha256(_head_file(folder, name)) for name in manifest.heads]
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise BadInputError(f"{folder} is not a model bundle: {error}") from error
    for name, head in manifest.heads.items():
        if head.trunk_sha256 != trunk:
            raise BadInputError(f"The head '{name}' in {folder} was made for another trunk")
    decisive = json.dumps([trunk, heads, asdict(replace(manifest, training={}, scores={}))])
    digest = hashlib.sha256(decisive.encode()).hexdigest()[:12]
    return Bundle(folder, manifest, f"{manifest.name}-{digest}")


def save_bundle(folder: Path, network: "Network", manifest: Manifest) -> Bundle:
    from safetensors.torch import save

    folder.mkdir(parents=True, exist_ok=True)
    parts = {_head_file(folder, name): head for name, head in network.heads.items()}
    for path, part in {folder / _TRUNK: network.trunk, **parts}.items():
        # Kernels lose nothing that matters in half precision; normalisation statistics would.
        state = part.state_dict().items()
        path.write_bytes(save({k: (t.half() if t.ndim > 1 else t).contiguous() for k, t in state}))
    trunk = _sha256(folder / _TRUNK)
    heads = {name: replace(head, trunk_sha256=trunk) for name, head in manifest.heads.items()}
    fields = asdict(replace(manifest, heads=heads, trunk_sha256=trunk))
    (folder / "manifest.json").write_text(json.dumps(fields, indent=2) + "\n")
    return open_bundle(folder)
