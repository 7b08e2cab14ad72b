"""The commands of the model workbench, and their options."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from decimal import Decimal, DecimalException
from pathlib import Path
from typing import Any, get_args

from ..models.bundles.manifest import Colour, PatchKind

AddCommand = Callable[[Any, str, str, str], ArgumentParser]


def _count(text: str) -> int:
    factor = {"k": 10**3, "m": 10**6}.get(text[-1:].lower(), 1)
    try:
        number = Decimal(text[:-1] if factor > 1 else text) * factor
        if 0 <= number <= 10**9 and number == int(number):
            return int(number)
    except DecimalException:
        pass
    raise ArgumentTypeError(f"'{text}' is not a count, such as 2000, 500k or 17.5M")


def _renaming(text: str) -> tuple[str, str]:
    old, _, new = text.rpartition("=")
    if not old or not new:
        raise ArgumentTypeError(f"'{text}' is not of the form OLD=NEW")
    return old, new


def _reduction(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 1 <= float(text) <= 32:
        raise ArgumentTypeError(f"'{text}' is not a number from 1 to 32")
    return float(text)


def _pixel_size(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 0.001 <= float(text) <= 100_000:
        raise ArgumentTypeError(f"'{text}' is not a number from 0.001 to 100000, such as 1.5")
    return float(text)


def add_workbench(commands: Any, add: AddCommand) -> None:  # noqa: ANN401
    _dataset(add(commands, "dataset", "dataset.dataset", "cut labelled images into patches"))
    train = add(commands, "train", "train.train", "train a head, a trunk or a whole bundle")
    evaluate = add(commands, "evaluate", "evaluate.evaluate", "score a bundle, in an HTML report")
    compare = add(commands, "compare", "compare.compare", "train and score a grid of models")
    for command in (train, evaluate, compare):
        text = "from `soffit dataset`" + ("" if command is compare else ", or labelled images")
        command.add_argument("dataset", type=Path, metavar="DATASET", help=text)
        command.add_argument("--bundle", type=Path, metavar="DIR", help="not the bundle in use")
    _train(train)
    _compare(compare)
    for command in (train, compare):
        _method(command)
    _evaluate(evaluate)
    _models(add(commands, "models", "models.show", "list bundles, and change their heads"), add)


def _dataset(command: ArgumentParser) -> None:
    option = command.add_argument
    option(
        "source",
        type=Path,
        nargs="?",
        metavar="SOURCE",
        help="class folders, YOLO, COCO, masks, or a map layer",
    )
    option("--out", type=Path, required=True, metavar="DIR", help="for the dataset")
    option("--reviews", action="store_true", help="take the reviews in the database, not SOURCE")
    option("--ortho", type=Path, metavar="FILE", help="the orthomosaic under a map layer")
    option("--class-column", metavar="NAME", help="the map layer's column of classes")
    many: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    option("--rename", type=_renaming, metavar="OLD=NEW", help="rename or merge classes", **many)
    option("--only", metavar="CLASS", help="keep these classes, by their new names", **many)
    option(
        "--reduce",
        type=_reduction,
        default=1.0,
        metavar="X",
        help="cut from a copy X times smaller",
    )
    option(
        "--group-by", metavar="REGEX", help="the part of a file's name that tells its source photo"
    )
    option("--limit", type=_count, metavar="N", help="patches of each class in each split, at most")
    option("--seed", type=_count, default=1, metavar="N")


def _train(command: ArgumentParser) -> None:
    option = command.add_argument
    option("--out", type=Path, required=True, metavar="DIR", help="for the new bundle")
    option("--name", help="of the head; default: that of DIR")
    option("--trunk", metavar="NAME", help="a timm model; default: the trunk of the bundle in use")
    option("--head", choices=get_args(PatchKind))
    option("--colour", choices=get_args(Colour))
    option(
        "--budget", type=_count, metavar="N", help="trunk parameters to fine-tune, such as 17.5M"
    )
    option(
        "--without",
        nargs="+",
        default=[],
        metavar="SET",
        help="sets to leave out of a bundle's recipe",
    )
    option(
        "--tune",
        metavar="HEAD",
        help="fine-tune this mask head on whole labelled images or reviews",
    )
    option(
        "--start",
        type=Path,
        metavar="BUNDLE",
        help="with a bundle's recipe: skip the first round, and go on from this bundle",
    )


def _evaluate(command: ArgumentParser) -> None:
    option = command.add_argument
    option("--out", type=Path, required=True, metavar="FILE", help="the .html report")
    option("--json", type=Path, metavar="FILE", help="also write the figures here")
    option("--split", choices=("train", "val", "test"), default="test")
    option("--head", metavar="NAME", help="for patches; default: those that know the classes")
    option("--whole", action="store_true", help="scan each picture of class folders as an image")
    option("--sound", action="store_true", help="no image shows a defect, whatever its labels")
    many: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    option("--rename", type=_renaming, metavar="OLD=NEW", help="in labels and findings", **many)
    option("--gsd-mm", type=_pixel_size, metavar="X", help="a pixel's size on the surface")
    option("--material", metavar="NAME", help="such as reinforced, for the states of cracks")


def _compare(command: ArgumentParser) -> None:
    option = command.add_argument
    option("--out", type=Path, required=True, metavar="DIR", help="for results.csv and the bundles")
    option("--other", type=Path, metavar="DATASET", help="from another camera or structure")
    option("--split", choices=("val", "test"), default="val", help="choose on val, report on test")
    option("--trunks", nargs="+", dest="trunk", metavar="NAME", help="timm models, or `default`")
    option("--heads", nargs="+", dest="head", choices=get_args(PatchKind))
    option("--colours", nargs="+", dest="colour", choices=get_args(Colour))
    option("--budgets", nargs="+", dest="budget", type=_count, metavar="N")


def _method(command: ArgumentParser) -> None:
    option = command.add_argument_group("method", "These override the recipe.").add_argument
    option("--recipe", metavar="NAME", help="a shipped recipe's name, or a TOML file")
    option("--scratch", action="store_true", default=None, help="train all from random weights")
    option("--role", choices=("defects", "elements", "severity"), help="default: by the classes")
    option("--augment", nargs="*", choices=("flip", "turn", "noise", "camera"))
    option("--optimiser", choices=("adam", "sgd"))
    option("--learning-rate", type=float, metavar="X")
    option("--views", type=_count, metavar="N", help="versions of each patch, on a frozen trunk")
    option("--patience", type=_count, metavar="N", help="epochs with no gain before it stops")
    for name in ("epochs", "batch", "seed"):
        option(f"--{name}", type=_count, metavar="N")


def _models(command: ArgumentParser, add: AddCommand) -> None:
    actions = command.add_subparsers(metavar="ACTION")
    listing = add(actions, "list", "models.show", "list the bundles and their heads")
    use = add(actions, "use", "models.use", "choose the bundle that this home scans with")
    attach = add(actions, "add", "models.add", "add a head to the bundle in use")
    swap = add(actions, "swap", "models.swap", "put another head in the place of one")
    remove = add(actions, "remove", "models.remove", "remove a head")
    for each in (swap, remove):
        each.add_argument("old", metavar="HEAD", help="its name in the bundle in use")
    for each in (use, attach, swap):
        each.add_argument("source", metavar="BUNDLE", help="a folder, a listed id, or `default`")
    for each in (attach, swap):
        each.add_argument(
            "--head", metavar="NAME", help="which of BUNDLE's heads, if it has several"
        )
    swap.add_argument("--data", type=Path, metavar="DATASET", help="to score both bundles on")
    swap.add_argument("--force", action="store_true", help="without scoring, whatever the evidence")
    for each in (attach, swap, remove):
        each.add_argument(
            "--out", type=Path, metavar="DIR", help="write it here, and do not use it"
        )
    for each in (listing, attach, swap, remove):
        each.add_argument("--bundle", type=Path, metavar="DIR", help="not the bundle in use")
