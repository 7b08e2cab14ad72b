"""`soffit train`."""

import re
import shlex
import shutil
from argparse import Namespace
from collections.abc import Collection
from dataclasses import fields, replace
from typing import Any

from ..config.errors import BadInputError
from ..config.settings import Settings
from ..models.bundles.bundle import save_bundle, work_folder
from ..models.bundles.manifest import SECOND_LOOK
from ..models.bundles.registry import ModelRegistry
from ..models.datasets.dataset import open_dataset
from ..models.datasets.reviews import is_reviews
from ..models.inference.runtime import open_runtime
from ..models.training.classifier import train_classifier
from ..models.training.recipe import BundleRecipe, Classifier, read_recipe
from ..models.training.segmentation import tune
from ..models.training.segmentation.build import without_sets
from .terminal import say, show_progress


def given_options(arguments: Namespace) -> dict[str, Any]:
    values = ((field.name, getattr(arguments, field.name, None)) for field in fields(Classifier))
    return {name: tuple(v) if name == "augment" else v for name, v in values if v is not None}


def trunk_named(name: str) -> str | None:
    return None if name == "default" else name


def overridden(recipe: Classifier, options: dict[str, Any]) -> Classifier:
    try:
        return replace(recipe, **options)
    except ValueError as error:
        raise BadInputError(str(error)) from error


def train(arguments: Namespace, settings: Settings) -> int:
    recipe = read_recipe(arguments.recipe) if arguments.recipe else Classifier()
    options, out, work = given_options(arguments), arguments.out, work_folder(arguments.out)
    if isinstance(recipe, BundleRecipe):
        return _whole_bundle(recipe, arguments, settings)
    if arguments.without or arguments.start:
        raise BadInputError(
            f"--{'start' if arguments.start else 'without'} is for a whole bundle's recipe, "
            "such as `--recipe default`"
        )
    if arguments.tune:
        return _mask_head(arguments, settings)
    if is_reviews(arguments.dataset):
        return _second_look(arguments, settings)
    if "trunk" in options:
        options["trunk"] = trunk_named(options["trunk"])
    recipe, base = overridden(recipe, options), ModelRegistry(settings.home).in_use(settings.bundle)
    name = arguments.name or re.sub(r"[^\w-]+", "-", out.resolve().name)
    with show_progress() as progress:
        trained = train_classifier(
            recipe, open_dataset(arguments.dataset), base, name, work, progress
        )
    bundle = save_bundle(out, trained.network, trained.manifest)
    shutil.rmtree(work)

    spec, folder = bundle.manifest.heads[name], shlex.quote(str(out))
    say(f"Trained the {spec.kind} head '{name}' for {spec.role}: {', '.join(spec.classes)}")
    say(f"Balanced accuracy on val: {trained.val_accuracy:.2f}")
    if bundle.manifest.by_patch:
        say("It must scan patch by patch, which is about 12 times as slow as one pass")
    dataset = shlex.quote(str(arguments.dataset))
    say(f"Next: soffit evaluate {dataset} --bundle {folder} --out report.html")
    if recipe.frozen and recipe.trunk is None and recipe.colour == base.manifest.colour:
        rival = next(
            (n for n, h in base.manifest.heads.items() if h.role == spec.role != "defects"), None
        )
        say(f"To scan with it: soffit models {f'swap {rival}' if rival else 'add'} {folder}")
    elif spec.role == "defects":
        say(f"To scan with it alone, on its own trunk: soffit models use {folder}")
    return 0


def _refuse_options(arguments: Namespace, instead: str, allowed: Collection[str] = ()) -> None:
    if options := set(given_options(arguments)) - set(allowed):
        name = min(options).replace("_", "-")
        raise BadInputError(f"--{name} is for classifiers of patches: {instead}")


def _second_look(arguments: Namespace, settings: Settings) -> int:
    from ..tasks.workbench.training.reviews import retrain_look

    _refuse_options(arguments, "reviews retrain the second look, which has no options")
    base = ModelRegistry(settings.home).in_use(settings.bundle)
    with show_progress() as progress:
        progress.stage("Loading the model")
        runtime = open_runtime(base, settings.device, settings.cache, settings.cores)
        retrain_look(runtime, arguments.dataset, arguments.out, progress)
    say(f"Retrained the second look of {base.id} on the reviews in 'train'")
    say(f"To scan with it: soffit models swap {SECOND_LOOK} {shlex.quote(str(arguments.out))}")
    return 0


def _mask_head(arguments: Namespace, settings: Settings) -> int:
    _refuse_options(arguments, "--tune takes --learning-rate and --seed", ("learning_rate", "seed"))
    options = given_options(arguments)
    overridden(Classifier(), options)  # Checks their ranges.
    base, name, out = (
        ModelRegistry(settings.home).in_use(settings.bundle),
        arguments.tune,
        arguments.out,
    )
    with show_progress() as progress:
        plan, work = replace(tune.PLAN, **options), work_folder(out)
        network, manifest = tune.tune_head(base, name, arguments.dataset, plan, work, progress)
    save_bundle(out, network, manifest)
    shutil.rmtree(work)
    say(f"Fine-tuned the mask head '{name}' of {base.id}")
    say(f"To scan with it: soffit models swap {name} {shlex.quote(str(out))}")
    return 0


def _whole_bundle(recipe: BundleRecipe, arguments: Namespace, settings: Settings) -> int:
    from ..tasks.workbench.training.whole_bundle import BundleTraining

    _refuse_options(arguments, "edit a copy of the recipe instead")
    if arguments.tune:
        raise BadInputError("--tune changes one head, and that recipe trains a whole bundle")
    recipe, out = without_sets(recipe, arguments.without), arguments.out
    start = arguments.start and ModelRegistry(settings.home).find(arguments.start)
    with show_progress() as progress:
        work = work_folder(out)
        progress.stage("Listing the sets")
        training = BundleTraining(recipe, arguments.dataset, work, settings, progress)
        bundle = training.train(out, start)
    shutil.rmtree(work)
    say(f"Trained the bundle {bundle.id}")
    say(f"To scan with it: soffit models use {shlex.quote(str(out))}")
    return 0
