"""From a recipe and its labelled sets to a calibrated bundle."""

import shutil
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import Tensor, nn

from ....config.errors import BadInputError
from ....config.progress import Progress
from ...architectures.network import Network, best_device
from ...bundles.bundle import Bundle, open_bundle, save_bundle, write_manifest
from ...inference.runtime import open_runtime
from ..checkpoint import keyed_file
from ..precision import reduced_precision
from ..recipe import BundleRecipe, Round
from ..trainer import TrainingTask, fit
from .calibrate import calibrate, save_ranges
from .crops import Crops
from .labels import Example, Examples
from .losses import head_loss
from .teacher import Imitation, taught


def without_sets(recipe: BundleRecipe, names: Collection[str]) -> BundleRecipe:
    if unknown := set(names) - set(recipe.sets):
        raise BadInputError(
            f"The recipe has no set '{min(unknown)}', only {', '.join(recipe.sets)}"
        )
    if not (sets := {name: each for name, each in recipe.sets.items() if name not in names}):
        raise BadInputError("That leaves no set to train on")
    # A head with no examples would grade at random.
    graded = any(folder.severity for each in sets.values() for folder in each.folders.values())
    heads = {n: h for n, h in recipe.bundle.heads.items() if graded or h.role != "severity"}
    return replace(recipe, sets=sets, bundle=replace(recipe.bundle, heads=heads))


def build_bundle(
    recipe: BundleRecipe, data: Path, out: Path, work: Path, progress: Progress
) -> Bundle:
    """Train the recipe's first round, and write it as a bundle with no second look."""
    train, val = (read_sets(recipe, data, split) for split in ("train", "val"))
    sets = taught(recipe.teacher, train, work, progress)
    draft = train_round(recipe, Round(recipe.plan), sets, None, work, progress)
    return with_thresholds(draft, val, out, work, progress)


def read_sets(recipe: BundleRecipe, data: Path, split: str) -> list[Examples]:
    """List one split of each of the recipe's sets."""
    return [
        Examples.of(data / (about.path or name), split, about, recipe.bundle)
        for name, about in recipe.sets.items()
    ]


def train_round(
    recipe: BundleRecipe,
    stage: Round,
    sets: Sequence[Examples],
    start: Bundle | None,
    work: Path,
    progress: Progress,
) -> Bundle:
    """Train one round into a draft in `work`, with its ranges for 8 bits but no thresholds."""
    network = train_network(recipe, stage, sets, start, work, progress)
    record = {key: value for key, value in asdict(recipe).items() if key != "bundle"}
    record["sets"] = {n: {"credit": s.credit, "terms": s.terms} for n, s in recipe.sets.items()}
    manifest = replace(recipe.bundle, training=record, second_look=None)
    folder = keyed_file(work, stage, start and start.id).with_suffix("")
    save_ranges(save_bundle(folder, network, manifest), sets, folder)
    return open_bundle(folder)


def with_thresholds(
    draft: Bundle, val: Sequence[Examples], out: Path, work: Path, progress: Progress
) -> Bundle:
    """Write a draft to `out`, with the thresholds that its heads use when nothing looks again."""
    manifest = calibrate(open_runtime(draft, "auto", work, exact=True), val, progress)
    shutil.copytree(draft.folder, out, dirs_exist_ok=True)
    return write_manifest(out, manifest)


def _take_weights(network: Network, start: Bundle) -> None:
    earlier = start.network()
    try:
        network.trunk.load_state_dict(earlier.trunk.state_dict())
        for name in network.specs.keys() & earlier.specs.keys():
            network.head(name).load_state_dict(earlier.head(name).state_dict())
    except RuntimeError as error:
        raise BadInputError(f"{start.folder} has another trunk or heads than the recipe") from error


def train_network(
    recipe: BundleRecipe,
    stage: Round,
    sets: Sequence[Examples],
    start: Bundle | None,
    work: Path,
    progress: Progress,
) -> Network:
    """Train from the trunk of `start` and the heads that it has, or else from the beginning."""
    plan = stage.plan
    torch.manual_seed(plan.seed)
    device, network = best_device(), Network(recipe.bundle, recipe.pretrained and not start)
    if start:
        _take_weights(network, start)
    model = nn.ModuleList([network, imitation := Imitation(network.trunk)])
    model.to(device, memory_format=torch.channels_last)  # pyright: ignore[reportCallIssue]
    backbone = network.trunk.backbone
    try:
        frozen = [backbone.get_submodule(name).requires_grad_(False) for name in recipe.frozen]
    except AttributeError as error:
        raise BadInputError(f"A frozen layer is not in the backbone: {error}") from error

    if stage.heads:
        others = [network.head(name) for name in network.specs if name not in stage.heads]
        frozen = [part.requires_grad_(False) for part in (network.trunk, imitation, *others)]
    trained = [name for name in network.specs if name in (stage.heads or network.specs)]
    if not trained:  # The sets that its heads learn from were left out.
        return network.cpu()

    def losses(batch: list[Example]) -> dict[str, Tensor]:
        windows = torch.stack([torch.from_numpy(crop.rgb) for crop in batch]).to(device)
        with reduced_precision(network, device):
            features = network.features(windows)
            logits = network.read(features, trained, one_patch=True)
        parts = {
            n: head_loss(network.specs[n], x.float().contiguous(), batch) for n, x in logits.items()
        }
        if recipe.teacher and not stage.heads:
            parts["imitation"] = imitation(features, batch)
        return parts

    shares = (stage.shares.get(name, about.share) for name, about in recipe.sets.items())
    sets = [replace(s, about=replace(s.about, share=x)) for s, x in zip(sets, shares, strict=True)]
    crops = Crops(recipe.bundle, sets, recipe.batch, plan.seed)
    lesson = TrainingTask(
        model, crops, losses, None, frozen, {backbone: recipe.backbone_rate_share}
    )
    names = [[image.name for image in each.images] for each in sets]
    file = keyed_file(work, recipe, stage, start and start.id, names)
    fit(lesson, plan, file, progress)
    return network.cpu()
