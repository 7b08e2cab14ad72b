"""From a recipe and its labelled sets to a calibrated bundle."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import Tensor

from ....config.errors import BadInputError
from ....config.progress import Progress
from ...bundle import Bundle, save_bundle
from ...network import Network, best_device
from ...runtimes import open_runtime
from ..checkpoint import keyed_file
from ..loop import Lesson, fit
from ..precision import reduced_precision
from ..recipe import BundleRecipe
from .calibrate import calibrate
from .crops import Crops
from .labels import Example, Examples
from .losses import head_loss
from .teacher import taught


def without_sets(recipe: BundleRecipe, names: Collection[str]) -> BundleRecipe:
    if unknown := set(names) - set(recipe.sets):
        raise BadInputError(
            f"The recipe has no set '{min(unknown)}', only {', '.join(recipe.sets)}"
        )
    if not (sets := {name: each for name, each in recipe.sets.items() if name not in names}):
        raise BadInputError("That leaves no set to train on")
    return replace(recipe, sets=sets)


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
    return save_bundle(out, network, calibrate(open_runtime(draft, "auto", work), val, progress))


def train_network(
    recipe: BundleRecipe, sets: Sequence[Examples], work: Path, progress: Progress
) -> Network:
    torch.manual_seed(recipe.rounds[0].plan.seed)
    device, network = best_device(), Network(recipe.bundle, recipe.pretrained)
    network.to(device, memory_format=torch.channels_last)  # pyright: ignore[reportCallIssue]

    def losses(batch: list[Example]) -> dict[str, Tensor]:
        windows = torch.stack([torch.from_numpy(crop.rgb) for crop in batch]).to(device)
        with reduced_precision(network, device):
            logits = network.logits(windows, network.specs)
        return {
            n: head_loss(s, logits[n].float().contiguous(), batch) for n, s in network.specs.items()
        }

    names = [[image.name for image in each.images] for each in sets]
    for number, each in enumerate(recipe.rounds, 1):
        labelled = (
            taught(recipe.teacher, sets, work, progress) if each.taught and recipe.teacher else sets
        )
        crops = Crops(recipe.bundle, labelled, each.batch, each.plan.seed)
        file = keyed_file(work, replace(recipe, rounds=recipe.rounds[:number]), names)
        fit(Lesson(network, crops, losses), each.plan, file, progress, f"Training, round {number}")
    return network.cpu()
