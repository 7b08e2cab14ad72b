"""The first round of a bundle's recipe, for a GPU machine that lacks Soffit's other libraries."""

import argparse
import logging
from pathlib import Path

from ...config.errors import BadInputError, SoffitError
from ...config.progress import Progress
from ..bundles.bundle import work_folder
from .recipe import BundleRecipe, read_recipe
from .segmentation.build import build_bundle, without_sets


def main() -> None:
    """Train the first round, as the command line says."""
    parser = argparse.ArgumentParser("python -m soffit.models.training", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one labelled set per subfolder")
    parser.add_argument("--out", type=Path, required=True, help="the bundle to write")
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--without", nargs="+", default=[], metavar="SET", help="sets to leave out")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        recipe = read_recipe(arguments.recipe)
        if not isinstance(recipe, BundleRecipe):
            raise BadInputError("That recipe is for a classifier: use `soffit train`")
        recipe, out = without_sets(recipe, arguments.without), arguments.out
        build_bundle(recipe, arguments.data, out, work_folder(out), Progress())
    except SoffitError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
