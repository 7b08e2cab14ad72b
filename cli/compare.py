"""`soffit compare`."""

import csv
from collections.abc import Sequence
from dataclasses import astuple, fields
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from ..config.errors import BadInputError
from ..models.bundles.manifest import BACKGROUND, Colour, PatchKind
from ..models.bundles.registry import ModelRegistry
from .options import BundleFlag, Directory, parse_count, parsed_by
from .site import Site
from .terminal import say, show_progress, table
from .train import AS_IN_RECIPE, Method, overridden, trunk_named

_HEADINGS = ("Bundle", "Trunk", "Head", "Colour", "Budget", "At home", "Elsewhere", "s / 12 MP")


def compare(
    dataset: Path,
    /,
    *,
    out: Directory,
    other: Directory | None = None,
    split: Literal["val", "test"] = "val",
    trunks: Annotated[Sequence[str], Parameter(metavar="NAME...")] = (),
    heads: Sequence[PatchKind] = (),
    colours: Sequence[Colour] = (),
    budgets: Annotated[Sequence[int], parsed_by(parse_count, "N...", many=True)] = (),
    bundle: BundleFlag = None,
    method: Method = AS_IN_RECIPE,
    site: Site,
) -> None:
    """Train and score a grid of models.

    Args:
        dataset: A folder from `soffit dataset`.
        out: The folder for results.csv and the bundles.
        other: A dataset from another camera or structure.
        split: Choose on val, the default, and report on test.
        trunks: The timm models to try, or `default`.
        heads: The kinds of head to try.
        colours: The colour treatments to try.
        budgets: The numbers of trunk parameters to fine-tune.
    """
    from ..models.architectures.trunk import timm_settings
    from ..models.datasets.dataset import open_dataset
    from ..models.evaluation.compare import Comparison, Result
    from ..models.training.recipe import Classifier, read_recipe

    settings = site.settings(bundle=bundle)
    recipe = read_recipe(method.recipe) if method.recipe else Classifier()
    if not isinstance(recipe, Classifier):
        raise BadInputError("That recipe is for a whole bundle: compare takes a classifier's")
    if out.exists() and not (out / "training").is_dir() and (out.is_file() or any(out.iterdir())):
        raise BadInputError(f"{out} holds other files: give a new folder")
    named_trunks = [trunk_named(name) for name in trunks]
    for trunk in filter(None, named_trunks):
        timm_settings(trunk)  # Refuse a misspelt name now, and not when its turn comes.
    axes = {"trunk": named_trunks, "head": heads, "colour": colours, "budget": budgets}
    grid = {name: list(values) for name, values in axes.items() if values}

    home = open_dataset(dataset)
    home.split(split)  # Refuses an empty split.
    elsewhere = open_dataset(other).split(split) if other else []
    labels = {sample.label for sample in elsewhere} - {BACKGROUND}
    if other and labels.isdisjoint(home.classes("train")):
        raise BadInputError("The datasets share no class: use `soffit dataset --rename`")
    base = ModelRegistry(settings.home).in_use(settings.bundle)
    comparison = Comparison(home, split, elsewhere, base, out, settings.device)
    with show_progress() as progress:
        results = list(comparison.run(overridden(recipe, method.given()), grid, progress))
    if all(result.note for result in results):
        raise BadInputError(str(results[0].note))
    with (out / "results.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(field.name for field in fields(Result))
        writer.writerows(astuple(result) for result in results)

    table(_HEADINGS, (astuple(result)[:-1] for result in results))
    for note in dict.fromkeys(result.note for result in results if result.note):
        say(f"Not run: {note}")
    say(f"Accuracy is balanced, on {split}. Results: {out / 'results.csv'}")
