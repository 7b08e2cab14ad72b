"""`soffit compare`."""

import csv
from argparse import Namespace
from dataclasses import astuple, fields

from ..config.errors import BadInputError
from ..config.settings import Settings
from ..models.architectures.trunk import timm_settings
from ..models.bundles.manifest import BACKGROUND
from ..models.bundles.registry import ModelRegistry
from ..models.datasets.dataset import open_dataset
from ..models.evaluation.compare import Comparison, Result
from ..models.training.recipe import Classifier, read_recipe
from .terminal import say, show_progress, table
from .train import given_options, overridden, trunk_named

_HEADINGS = ("Bundle", "Trunk", "Head", "Colour", "Budget", "At home", "Elsewhere", "s / 12 MP")


def compare(arguments: Namespace, settings: Settings) -> int:
    recipe, out = read_recipe(arguments.recipe) if arguments.recipe else Classifier(), arguments.out
    if not isinstance(recipe, Classifier):
        raise BadInputError("That recipe is for a whole bundle: compare takes a classifier's")
    if out.exists() and not (out / "training").is_dir() and (out.is_file() or any(out.iterdir())):
        raise BadInputError(f"{out} holds other files: give a new folder")
    options = given_options(arguments)
    grid = {
        name: options.pop(name) for name in ("trunk", "head", "colour", "budget") if name in options
    }
    if "trunk" in grid:
        grid["trunk"] = list(map(trunk_named, grid["trunk"]))
        for trunk in filter(None, grid["trunk"]):
            timm_settings(trunk)  # A misspelt name should not wait for its turn.

    home, elsewhere = open_dataset(arguments.dataset), []
    home.split(arguments.split)
    if arguments.other:
        other = open_dataset(arguments.other)
        elsewhere = other.split(arguments.split)
        if not {sample.label for sample in elsewhere} & set(home.classes("train")) - {BACKGROUND}:
            raise BadInputError("The datasets share no class: use `soffit dataset --rename`")
    base = ModelRegistry(settings.home).in_use(settings.bundle)
    comparison = Comparison(home, arguments.split, elsewhere, base, out, settings.device)
    with show_progress() as progress:
        results = list(comparison.run(overridden(recipe, options), grid, progress))
    if all(result.note for result in results):
        raise BadInputError(str(results[0].note))
    with (out / "results.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [[f.name for f in fields(Result)], *(astuple(r) for r in results)]
        )

    table(_HEADINGS, (astuple(result)[:-1] for result in results))
    for note in dict.fromkeys(result.note for result in results if result.note):
        say(f"Not run: {note}")
    say(f"Accuracy is balanced, on {arguments.split}. Results: {out / 'results.csv'}")
    return 0
