"""`soffit dataset`."""

import re
import shlex
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path, PurePosixPath

from ..config.errors import BadInputError
from ..config.settings import Settings
from ..config.text import first_lines, plural
from ..models.datasets.build import SUMMARY_FILE, Options, Summary, build_dataset
from ..models.datasets.formats import read_labelled
from ..models.datasets.labelled import SPLITS, LabelledImage, class_name
from ..models.datasets.reviews import is_reviews
from .terminal import say, say_all, show_progress, table

_FEW_PHOTOS = 10


def _check_source(arguments: Namespace) -> None:
    source, out = arguments.source, arguments.out
    if bool(source) == arguments.reviews:
        raise BadInputError("Give either a SOURCE of labelled images, or --reviews")
    if arguments.reviews:
        if arguments.reduce != 1 or arguments.limit or arguments.group_by or arguments.ortho:
            raise BadInputError(
                "Reviews stay whole crops: leave out --reduce, --limit, --group-by and --ortho"
            )
        return
    if is_reviews(source):
        raise BadInputError(f"{source} holds reviews, which `soffit train` takes as they are")
    if out.resolve().is_relative_to(source.resolve()) or source.resolve().is_relative_to(
        out.resolve()
    ):
        raise BadInputError("Give an --out folder apart from the labelled images")
    if source.is_file() and not arguments.ortho:
        raise BadInputError(
            "Give a folder with both images and labels, or a map layer with --ortho"
        )


def dataset(arguments: Namespace, settings: Settings) -> int:
    """Cut labelled images into patches, or write the reviews as whole crops."""
    _check_source(arguments)
    source, out = arguments.source, arguments.out
    rename = {class_name(old): class_name(new) for old, new in arguments.rename}
    only = tuple(map(class_name, arguments.only))
    options = Options(rename, only, arguments.reduce, arguments.limit or None, arguments.seed)
    if arguments.reviews:
        return _reviews(out, options, settings)
    with show_progress() as progress, ExitStack() as stack:
        progress.stage("Listing files")
        if arguments.ortho:
            from ..tasks.workbench.gis_labels import open_drawn

            drawn = open_drawn(source, arguments.ortho, arguments.class_column, arguments.reduce)
            kind, images = "blocks under a map layer", stack.enter_context(drawn)
        else:
            kind, images = read_labelled(source)
        if arguments.group_by:
            images = [_regrouped(image, arguments.group_by) for image in images]
        summary = build_dataset(images, out, options, progress)

    say(f"Read {plural(len(images) - len(summary.failed), 'image')} as {kind}")
    for heading, notes in (
        ("Could not read", summary.failed),
        ("Duplicates left out", summary.duplicates),
    ):
        if notes:
            say(f"{heading}: {len(notes):,}")
            say_all(
                first_lines(
                    [f"{name}: {note}" for name, note in notes.items()], f"see {SUMMARY_FILE}"
                )
            )
    _say_counts(summary)
    say(f"Next: soffit train {shlex.quote(str(out))} --out my-head")
    return 1 if summary.failed else 0


def _reviews(out: Path, options: Options, settings: Settings) -> int:
    from ..infra.database import open_database
    from ..tasks.workbench.review_dataset import SIDES, write_reviews

    with (
        show_progress() as progress,
        open_database(settings) as engine,
        # One view of the database, though reviews and runs go on meanwhile.
        engine.connect().execution_options(isolation_level="REPEATABLE READ") as connection,
    ):
        summary = write_reviews(connection, out, options, progress)
    say(f"Wrote {plural(summary.crops, 'reviewed crop')}, of {plural(summary.places, 'place')}")
    say()
    table(
        ("Class", *(side.title() for side in SIDES), "Source photos"),
        (
            (name, *(f"{counts[side]:,}" for side in SIDES), f"{summary.photos[name]:,}")
            for name, counts in summary.outlines.items()
        ),
    )
    say()
    if summary.places < 2:
        say("Nothing is held out to judge a swap on: review photos of other places too")
    say(f"Next: soffit train {shlex.quote(str(out))} --out retrained")
    return 0


def _regrouped(image: LabelledImage, pattern: str) -> LabelledImage:
    try:
        found = re.search(pattern, PurePosixPath(image.name).name)
    except re.error as error:
        raise BadInputError(f"--group-by is not a regular expression: {error}") from error
    if not found:
        raise BadInputError(f"--group-by matches nothing in the name of {image.name}")
    return replace(image, group=found[1 if found.lastindex else 0])


def _say_counts(summary: Summary) -> None:
    say()
    table(
        ("Class", *(split.title() for split in SPLITS), "Source photos", ""),
        (
            (
                name,
                *(f"{counts[split]:,}" for split in SPLITS),
                f"{summary.photos[name]:,}",
                "label more" if summary.photos[name] < _FEW_PHOTOS else "",
            )
            for name, counts in summary.patches.items()
        ),
    )
    say()
