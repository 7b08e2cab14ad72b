"""A bundle on disk: `manifest.json`, the trunk's weights, and one file of weights per head."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors import SafetensorError, safe_open

from ...config.errors import BadInputError, first_line
from .. import prepare_libraries
from .manifest import FORMAT, LookSpec, Manifest

if TYPE_CHECKING:
    from ..architectures.network import Network
    from ..inference.second_look import LookHead

DEFAULT_BUNDLE = Path(__file__).parents[1] / "default"
TRUNK_FILE = "trunk.safetensors"
LOOK_FILE = "second-look.safetensors"
RANGES_FILE = "ranges.safetensors"  # With it, the trunk can run in 8 bits.
LOOK_RANGES_FILE = "second-look-ranges.safetensors"  # And with this, the second look.


@dataclass(frozen=True)
class Bundle:
    """A model in a folder. `open_bundle` reads one."""

    folder: Path
    manifest: Manifest
    id: str  # The name, and a hash of everything that affects a result.
    complete: bool = False  # Training scans with bundles whose second look has no head yet.

    def network(self) -> "Network":
        """Load the trunk and the heads in torch."""
        prepare_libraries()
        from safetensors.torch import load_file

        from ..architectures.network import Network

        try:
            network = Network(self.manifest)
            network.trunk.load_state_dict(load_file(self.folder / TRUNK_FILE))
            for name in network.specs:
                network.head(name).load_state_dict(load_file(head_file(self.folder, name)))
        except (RuntimeError, KeyError) as error:
            cause = first_line(error)
            raise BadInputError(f"{self.folder} does not match its manifest: {cause}") from error
        return network.eval()

    @cached_property
    def look_head(self) -> "LookHead":
        """Load the second look's head."""
        from ..inference.second_look import LookHead

        assert self.manifest.second_look
        try:
            return LookHead.read(self.folder / LOOK_FILE, self.manifest.second_look)
        except (TypeError, ValueError) as error:
            raise BadInputError(f"{self.folder} does not match its manifest: {error}") from error

    def check_look_head(self) -> None:
        """Raise BadInputError now, and not at the first finding, if that head does not fit."""
        if self.complete and self.manifest.second_look:
            _ = self.look_head


def head_file(folder: Path, name: str) -> Path:
    """Return the path of a head's weights."""
    return folder / f"head-{name}.safetensors"


def look_files(folder: Path, manifest: Manifest) -> list[Path]:
    """List the files of a bundle's second look, if it has one."""
    return [folder / LOOK_FILE, *folder.glob(LOOK_RANGES_FILE)] if manifest.second_look else []


def _sha256(path: Path, part: str = "the trunk") -> str:
    try:
        with safe_open(path, "numpy"):
            return hashlib.sha256(path.read_bytes()).hexdigest()
    except SafetensorError as error:
        raise ValueError(f"{part} is damaged, or not a safetensors file") from error


def open_bundle(folder: Path | None = None) -> Bundle:
    """Read a bundle's manifest and check its files. With no folder, open the shipped bundle."""
    folder = folder or DEFAULT_BUNDLE
    try:
        fields = json.loads((folder / "manifest.json").read_text("utf-8-sig"))
        if fields["format"] > FORMAT:
            raise BadInputError(f"{folder} has bundle format {fields['format']}: upgrade Soffit")
        manifest = Manifest.from_dict(fields)
        trunk = _sha256(folder / TRUNK_FILE)
        heads = [_sha256(head_file(folder, name), f"the head '{name}'") for name in manifest.heads]
        ranges = [_sha256(path, RANGES_FILE) for path in folder.glob(RANGES_FILE)]
        look = [_sha256(path, "the second look") for path in look_files(folder, manifest)]
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise BadInputError(f"{folder} is not a model bundle: {error}") from error
    for name, head in manifest.heads.items():
        if head.trunk_sha256 != trunk:
            raise BadInputError(f"The head '{name}' in {folder} was made for another trunk")
    manifest = replace(manifest, trunk_sha256=trunk)
    return Bundle(folder, manifest, _bundle_id(manifest, heads + ranges + look), complete=True)


def _bundle_id(manifest: Manifest, file_hashes: list[str]) -> str:
    specs = {name: replace(head, training={}) for name, head in manifest.heads.items()}
    fields = asdict(replace(manifest, heads=specs, training={}, scores={}))
    if manifest.second_look:
        fields["second_look"]["training"] = {}
    else:  # Stored images name their bundle, so one of format 1 must keep its id.
        del fields["second_look"]
    digest = hashlib.sha256(json.dumps([file_hashes, fields]).encode()).hexdigest()[:12]
    return f"{manifest.name}-{digest}"


def work_folder(out: Path) -> Path:
    """Return the folder for training's checkpoints, after checking that `out` is free."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise BadInputError(f"{out} is in the way: give a new folder")
    return out.resolve().with_name(f"{out.resolve().name}.training")


def save_bundle(folder: Path, network: "Network", manifest: Manifest) -> Bundle:
    """Write a network and its manifest as a bundle."""
    from safetensors.torch import save

    folder.mkdir(parents=True, exist_ok=True)
    parts = {head_file(folder, name): network.head(name) for name in network.specs}
    for path, part in {folder / TRUNK_FILE: network.trunk, **parts}.items():
        # Kernels lose nothing that matters in half precision; normalisation statistics would.
        state = part.state_dict().items()
        path.write_bytes(save({k: (t.half() if t.ndim > 1 else t).contiguous() for k, t in state}))
    return write_manifest(folder, manifest)


def with_second_look(folder: Path, manifest: Manifest, head: "LookHead", spec: LookSpec) -> Bundle:
    """Give the bundle in `folder` this second look."""
    head.write(folder / LOOK_FILE)
    return write_manifest(folder, replace(manifest, second_look=spec, format=FORMAT))


def write_manifest(folder: Path, manifest: Manifest) -> Bundle:
    """Write the manifest of the weights in `folder`, as the last step of saving a bundle."""
    trunk = _sha256(folder / TRUNK_FILE)
    heads = {name: replace(head, trunk_sha256=trunk) for name, head in manifest.heads.items()}
    fields = asdict(replace(manifest, heads=heads, trunk_sha256=trunk))
    (folder / "manifest.json").write_text(json.dumps(fields, indent=2) + "\n")
    return open_bundle(folder)
