"""From a recipe and its labelled sets to a calibrated bundle."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import Tensor, nn

from ....config.errors import BadInputError
from ....config.progress import Progress
from ...bundle import Bundle, save_bundle
from ...network import Network, best_device
from ...runtimes import open_runtime
from ..checkpoint import keyed_file
from ..loop import Lesson, fit
from ..precision import reduced_precision
from ..recipe import BundleRecipe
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
    train, val = (
        [
            Examples.of(data / name, split, about, recipe.bundle)
            for name, about in recipe.sets.items()
        ]
        for split in ("train", "val")
    )
    network = train_network(recipe, train, work, progress)
    record = {key: value for key, value in asdict(recipe).items() if key != "bundle"}
    record["sets"] = {
        name: {"credit": s.credit, "terms": s.terms} for name, s in recipe.sets.items()
    }
    draft = save_bundle(work / "uncalibrated", network, replace(recipe.bundle, training=record))
    manifest = calibrate(open_runtime(draft, "auto", work, exact=True), val, progress)
    save_ranges(draft, train, out)
    return save_bundle(out, network, manifest)


def train_network(
    recipe: BundleRecipe, sets: Sequence[Examples], work: Path, progress: Progress
) -> Network:
    if recipe.teacher:
        sets = taught(recipe.teacher, sets, work, progress)
    torch.manual_seed(recipe.plan.seed)
    device, network = best_device(), Network(recipe.bundle, recipe.pretrained)
    model = nn.ModuleList([network, imitation := Imitation(network.trunk)])
    model.to(device, memory_format=torch.channels_last)  # pyright: ignore[reportCallIssue]
    backbone = network.trunk.backbone
    try:
        frozen = [backbone.get_submodule(name).requires_grad_(False) for name in recipe.frozen]
    except AttributeError as error:
        raise BadInputError(f"A frozen layer is not in the backbone: {error}") from error

    def losses(batch: list[Example]) -> dict[str, Tensor]:
        windows = torch.stack([torch.from_numpy(crop.rgb) for crop in batch]).to(device)
        with reduced_precision(network, device):
            features = network.features(windows)
            logits = network.read(features, network.specs, one_patch=True)
        parts = {
            n: head_loss(network.specs[n], x.float().contiguous(), batch) for n, x in logits.items()
        }
        return parts | ({"imitation": imitation(features, batch)} if recipe.teacher else {})

    crops = Crops(recipe.bundle, sets, recipe.batch, recipe.plan.seed)
    lesson = Lesson(model, crops, losses, None, frozen, {backbone: recipe.backbone_rate_share})
    file = keyed_file(work, recipe, [[image.name for image in each.images] for each in sets])
    fit(lesson, recipe.plan, file, progress)
    return network.cpu()
