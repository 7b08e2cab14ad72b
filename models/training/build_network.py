"""Builds the network that a classifier's recipe and its dataset call for."""

from dataclasses import replace
from typing import Literal

from torch import nn

from ...config.errors import BadInputError
from ..architectures.network import Network
from ..architectures.trunk import timm_settings
from ..bundles.bundle import Bundle, open_bundle
from ..bundles.manifest import BACKGROUND, HeadSpec, Level, Manifest, Role
from ..datasets.dataset import Dataset
from .recipe import Classifier

MAX_EXAMPLES = 8000  # That a kNN head keeps. Each one costs time at every patch of a scan.
_NEARLY_FULL = 1.3  # A dataset that is reduced by less than this is scanned at full size.


def plan_classifier(
    recipe: Classifier, dataset: Dataset, base: Manifest, name: str
) -> tuple[Manifest, Classifier]:
    """Return a classifier's manifest, and its recipe with the role settled."""
    classes = dataset.classes("train")
    if len(classes) < 2:
        raise BadInputError(f"{dataset.folder} has one class, '{min(classes)}': a head needs two")
    if untrained := set(dataset.classes("val")) - set(classes):
        name = min(untrained)
        raise BadInputError(f"The class '{name}' has no 'train' patches in {dataset.folder}")
    role = recipe.role or _role(classes)
    if role == "defects" and BACKGROUND not in classes:
        raise BadInputError(
            "With no class for sound surface, this head would find a defect everywhere. "
            "Add one, or name it with `soffit dataset --rename CLASS=background`"
        )
    if role == "severity" and not set(classes) <= set(_known("severity")):
        raise BadInputError(f"The classes of severity are {', '.join(_known('severity'))}")
    # Which way is up tells a deck from a pier.
    augment = tuple(kind for kind in recipe.augment if (kind, role) != ("turn", "elements"))
    recipe = replace(recipe, role=role, augment=augment)

    factor = 1.0 if dataset.reduction < _NEARLY_FULL else round(dataset.reduction, 1)
    level = "full" if factor == 1 else f"reduced-{factor:g}"
    count = min(len(dataset.split("train")) * recipe.view_count, MAX_EXAMPLES)
    examples = count if recipe.head == "knn" else 0
    spec = HeadSpec(role, recipe.head, classes, (level,), examples=examples)
    trunk, mean, std = base.trunk, base.mean, base.std
    if recipe.trunk:
        settings = timm_settings(recipe.trunk)
        trunk, mean, std = recipe.trunk, tuple(settings.mean), tuple(settings.std)
    from_base = recipe.trunk is None and not recipe.scratch
    try:
        manifest = Manifest(
            name,
            trunk,
            tuple(map(float, mean)),
            tuple(map(float, std)),
            {level: Level(1, factor)},
            {name: spec},
            pyramid=from_base and recipe.frozen and base.pyramid,
            colour=recipe.colour,
            training={"sets": base.training.get("sets", {})} if from_base else {},
        )
    except ValueError as error:
        raise BadInputError(str(error)) from error
    return manifest, recipe


def _known(role: Role) -> tuple[str, ...]:
    return open_bundle().manifest.role_classes(role)


def _role(classes: tuple[str, ...]) -> Literal["defects", "elements", "severity"]:
    if set(classes) <= set(_known("severity")):
        return "severity"
    return "elements" if set(classes) <= set(_known("elements")) else "defects"


def new_network(manifest: Manifest, recipe: Classifier, base: Bundle) -> Network:
    """Make the network to train. Its trunk is frozen, unless it starts from scratch."""
    network = Network(manifest, pretrained=recipe.trunk is not None and not recipe.scratch)
    if recipe.trunk is None and not recipe.scratch:
        # A trunk that is to be fine-tuned leaves its pyramid behind.
        network.trunk.load_state_dict(base.network().trunk.state_dict(), strict=manifest.pyramid)
    network.trunk.requires_grad_(recipe.scratch)
    return network.eval()


def unfreeze(trunk: nn.Module, budget: int) -> None:
    """Unfreeze whole layers, from the last one back, while their parameters fit the budget."""
    layers = (list(module.parameters(recurse=False)) for module in reversed(list(trunk.modules())))
    spent = 0
    for number, parameters in enumerate(filter(None, layers)):
        spent += sum(each.numel() for each in parameters)
        if spent > budget and not number:
            raise BadInputError(
                f"The trunk's last layer alone has {spent:,} parameters: raise the budget"
            )
        if spent > budget:
            return
        for each in parameters:
            each.requires_grad_(True)
