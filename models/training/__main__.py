"""`python -m soffit.models.training DATA OUT`: from labelled sets to a calibrated bundle."""

import argparse
import logging
from dataclasses import asdict, replace
from pathlib import Path

from ...config.errors import SoffitError
from ..bundle import save_bundle
from ..runtimes import open_runtime
from .calibrate import calibrate
from .loop import fit
from .recipe import DEFAULT_RECIPE, Recipe, read_recipe


def build_bundle(recipe: Recipe, data: Path, out: Path) -> None:
    work = out.with_name(f"{out.name}.training")
    work.mkdir(parents=True, exist_ok=True)
    network = fit(recipe, data, work / "checkpoint.pt")
    credits = {name: {"credit": s.credit, "terms": s.terms} for name, s in recipe.sets.items()}
    manifest = replace(recipe.manifest, training={"fit": asdict(recipe.fit), "sets": credits})
    draft = save_bundle(work / "uncalibrated", network, manifest)
    save_bundle(out, network, calibrate(open_runtime(draft, "auto", work), recipe, data))


def main() -> None:
    parser = argparse.ArgumentParser("python -m soffit.models.training", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one labelled set per subfolder")
    parser.add_argument("out", type=Path, help="the bundle; checkpoints go to OUT.training")
    parser.add_argument("--recipe", type=Path, default=DEFAULT_RECIPE)
    parser.add_argument("--without", nargs="+", default=[], metavar="SET", help="sets to leave out")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        recipe = read_recipe(arguments.recipe)
        if unknown := set(arguments.without) - set(recipe.sets):
            parser.error(f"the recipe has no set named {', '.join(sorted(unknown))}")
        sets = {name: each for name, each in recipe.sets.items() if name not in arguments.without}
        build_bundle(replace(recipe, sets=sets), arguments.data, arguments.out.resolve())
    except SoffitError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
