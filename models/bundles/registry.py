"""A home's own bundles, and changing a bundle's heads. No change ever overwrites a bundle."""

import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ...config.errors import BadInputError
from .bundle import (
    DEFAULT_BUNDLE,
    RANGES_FILE,
    TRUNK_FILE,
    Bundle,
    head_file,
    look_files,
    open_bundle,
    write_manifest,
)
from .manifest import FORMAT, SECOND_LOOK, Manifest

# By name: the bundle that has it, and its name there. The second look counts as a head.
Heads = Mapping[str, tuple[Bundle, str]]


@dataclass(frozen=True)
class ModelRegistry:
    """The bundles that a home keeps, and which one it scans with."""

    home: Path

    @property
    def folder(self) -> Path:
        """Return the folder that holds the home's bundles."""
        return self.home / "bundles"

    def bundles(self) -> list[Bundle]:
        """List the shipped bundle, and then the home's own from the oldest."""
        own = sorted(self.folder.glob("[!.]*/manifest.json"), key=lambda path: path.stat().st_mtime)
        return [open_bundle(), *(open_bundle(path.parent) for path in own)]

    def find(self, name: str | Path) -> Bundle:
        """Open a bundle by its folder, by its id in this registry, or as `default`."""
        for folder in (Path(name), self.folder / name):
            if (folder / "manifest.json").is_file():
                return open_bundle(folder)
        if str(name) in ("default", open_bundle().id):
            return open_bundle()
        raise BadInputError(
            f"'{name}' is not a bundle's folder, nor one that `soffit models` lists"
        )

    def in_use(self, setting: Path | None) -> Bundle:
        """Open the bundle in the `bundle` setting, else the last chosen, else the shipped one."""
        chosen = self.folder / "in-use"
        if setting is None and chosen.is_file():
            return open_bundle(self.folder / chosen.read_text("utf-8").strip())
        return open_bundle(setting)

    def to_scan_with(self, setting: Path | None) -> Bundle:
        """Open the bundle in use, and refuse it if it has no head for defects."""
        bundle = self.in_use(setting)
        _require_defects(bundle.manifest)
        return bundle

    def use(self, bundle: Bundle) -> None:
        """Copy a bundle into the registry, and scan with it from now on."""
        if bundle.folder == DEFAULT_BUNDLE:
            (self.folder / "in-use").unlink(missing_ok=True)
            return
        kept = self.keep(bundle, own_heads(bundle), bundle.manifest.name)
        draft = self.folder / ".in-use"
        draft.write_text(kept.folder.name, "utf-8")
        draft.replace(self.folder / "in-use")

    def keep(self, base: Bundle, heads: Heads, name: str) -> Bundle:
        """Store a bundle of `base`'s trunk and these heads in the registry, under its id."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=self.folder) as scratch:
            draft = assemble(base, heads, name, Path(scratch) / "bundle")
            if not (self.folder / draft.id).exists():
                draft.folder.rename(self.folder / draft.id)
        return open_bundle(self.folder / draft.id)


def _require_defects(manifest: Manifest) -> None:
    if not manifest.defect_classes:
        raise BadInputError("With no head for defects, a bundle would call every structure sound")


def own_heads(bundle: Bundle) -> Heads:
    """Return a bundle's heads, with its second look if it has one."""
    look = [SECOND_LOOK] if bundle.manifest.second_look else []
    return {name: (bundle, name) for name in (*bundle.manifest.heads, *look)}


def _known(bundle: Bundle, name: str) -> str:
    if name not in own_heads(bundle):
        heads = ", ".join(own_heads(bundle))
        raise BadInputError(f"The bundle {bundle.id} has no head '{name}', only {heads}")
    return name


def _offered(source: Bundle, name: str | None) -> str:
    if name is None and len(source.manifest.heads) > 1:
        raise BadInputError(f"Pick one of {', '.join(own_heads(source))} with --head")
    return _known(source, name or next(iter(source.manifest.heads)))


def added(base: Bundle, source: Bundle, head: str | None) -> Heads:
    """Return the heads of `base`, and one more from `source`."""
    head = _offered(source, head)
    if head in own_heads(base):
        raise BadInputError(f"There is already a head '{head}': use `soffit models swap`")
    return {**own_heads(base), head: (source, head)}


def swapped(base: Bundle, old: str, source: Bundle, head: str | None) -> Heads:
    """Return the heads of `base`, with one from `source` in the place and name of `old`."""
    head = _offered(source, head or (old if old in own_heads(source) else None))
    if (old == SECOND_LOOK) != (head == SECOND_LOOK):
        raise BadInputError(
            f"A head and the second look do different jobs: swap {old} for its like"
        )
    return {**own_heads(base), _known(base, old): (source, head)}


def removed(base: Bundle, old: str) -> Heads:
    """Return the heads of `base`, without `old`."""
    return {name: head for name, head in own_heads(base).items() if name != _known(base, old)}


def _trunk_of(manifest: Manifest) -> tuple[object, ...]:
    return manifest.trunk_sha256, manifest.colour, manifest.mean, manifest.std, manifest.by_patch


def _describe(manifest: Manifest) -> str:
    return f"{manifest.trunk}, {manifest.colour}, weights {manifest.trunk_sha256[:8]}"


def assemble(base: Bundle, heads: Heads, name: str, folder: Path) -> Bundle:
    """Write a bundle of `base`'s trunk and these heads, after checking that they fit together."""
    specs, levels, look = {}, {}, None
    files = {folder / path.name: path for path in base.folder.glob(RANGES_FILE)}
    files[folder / TRUNK_FILE] = base.folder / TRUNK_FILE
    for new_name, (source, head) in heads.items():
        if _trunk_of(source.manifest) != _trunk_of(base.manifest):
            raise BadInputError(
                f"The head '{head}' was made for another trunk ({_describe(source.manifest)}), "
                f"not for that of {base.id} ({_describe(base.manifest)})"
            )
        if head == SECOND_LOOK:
            source.check_look_head()
            look = source.manifest.second_look
            files |= {folder / f.name: f for f in look_files(source.folder, source.manifest)}
            continue
        specs[new_name] = source.manifest.heads[head]
        files[head_file(folder, new_name)] = head_file(source.folder, head)
        for level in specs[new_name].levels:
            scale = source.manifest.levels[level]
            if levels.setdefault(level, scale) != scale:
                raise BadInputError(f"The head '{head}' means another scale by the level '{level}'")
    for role in ("elements", "materials", "severity"):
        rivals = [name for name, spec in specs.items() if spec.role == role]
        if len(rivals) > 1:
            raise BadInputError(f"Only one head can give {role}: swap the head '{rivals[0]}'")
    manifest = replace(base.manifest, name=name, heads=specs, levels=levels, second_look=look)
    if look:
        manifest = replace(manifest, format=FORMAT)
    if heads != own_heads(base):
        manifest = replace(manifest, scores={})
    _require_defects(manifest)
    folder.mkdir(parents=True, exist_ok=True)
    for copy, original in files.items():
        shutil.copyfile(original, copy)
    return write_manifest(folder, manifest)
