"""`soffit evaluate`."""

import json
from argparse import Namespace

from ..config.errors import BadInputError
from ..config.grading import load_profile
from ..config.settings import Settings
from ..config.text import first_lines
from ..models.bundles.bundle import Bundle
from ..models.bundles.registry import ModelRegistry
from ..models.datasets.labelled import class_name
from ..models.inference.runtime import open_runtime
from ..tasks.inventory.materials import material_named
from ..tasks.workbench.evaluation import report, wording
from ..tasks.workbench.evaluation.evaluator import Evaluator
from ..tasks.workbench.evaluation.sets import Reading, holds_patches, open_set
from .terminal import say, say_all, show_progress, table


def evaluate(arguments: Namespace, settings: Settings) -> int:
    """Score a bundle: by finding on whole images, or patch by patch on class folders."""
    if arguments.out.suffix.lower() not in (".html", ".htm"):
        raise BadInputError(
            f"The report is HTML: give a name that ends in .html, not {arguments.out}"
        )
    bundle = ModelRegistry(settings.home).in_use(settings.bundle)
    if arguments.whole or arguments.sound or not holds_patches(arguments.dataset):
        return _by_finding(arguments, settings, bundle)
    return _by_patch(arguments, bundle)


def _say_lines(lines: dict[str, str]) -> None:
    say_all(f"{name}: {text}" for name, text in lines.items())


def _by_finding(arguments: Namespace, settings: Settings, bundle: Bundle) -> int:
    if arguments.head:
        raise BadInputError("Whole images are scanned with all of a bundle: leave out --head")
    material = arguments.material and material_named(arguments.material)
    rename = {class_name(old): class_name(new) for old, new in arguments.rename}
    images = open_set(
        arguments.dataset,
        bundle.manifest.defect_classes,
        Reading(arguments.split, rename, arguments.sound),
        bundle.manifest.role_classes("elements"),
    )
    profile = load_profile(settings.profile)
    with show_progress() as progress:
        progress.stage("Loading the model")
        runtime = open_runtime(
            bundle, settings.device, settings.cache, settings.cores, settings.exact
        )
        evaluator = Evaluator(runtime, profile, arguments.gsd_mm, material)
        evaluation = evaluator.evaluate(images, progress)
    report.write_report(arguments.out, evaluation)
    if arguments.json:
        report.write_json(arguments.json, evaluation)

    _say_lines(report.about(evaluation))
    if failed := [f"{name}: {reason}" for name, reason in evaluation.failed.items()]:
        say(f"Could not score: {len(failed):,}")
        say_all(first_lines(failed, "see the report"))
    if rows := wording.class_rows(evaluation.figures):
        say()
        table(wording.CLASS_HEADINGS, rows)
    say()
    _say_lines(wording.measures(evaluation.figures))
    say(f"Report: {arguments.out}")
    return 1 if failed else 0


def _by_patch(arguments: Namespace, bundle: Bundle) -> int:
    if arguments.rename or arguments.gsd_mm or arguments.material:
        raise BadInputError("With class folders, --rename, --gsd-mm and --material need --whole")
    # These load torch, which a scan of whole images does without.
    from ..models.datasets.dataset import open_dataset
    from ..models.evaluation.metrics import measure
    from ..models.evaluation.report import write_report
    from ..models.evaluation.scoring import Scorer

    samples = open_dataset(arguments.dataset).split(arguments.split)
    with show_progress() as progress:
        scorer = Scorer(bundle, {sample.label for sample in samples}, arguments.head)
        answers = scorer.answer(samples, progress)
        about = {
            "Bundle": bundle.id,
            "Heads": ", ".join(scorer.heads),
            "Dataset": f"{arguments.dataset} ({arguments.split}, {len(answers.truth):,} patches)",
        }
        if answers.left_out:
            about["Left out"] = f"{', '.join(answers.left_out)}, which these heads do not know"
        progress.stage("Writing the report")
        write_report(arguments.out, about, scorer, answers, scores := measure(answers))
    if arguments.json:
        fields = {"bundle": bundle.id, "dataset": str(arguments.dataset), "split": arguments.split}
        arguments.json.parent.mkdir(parents=True, exist_ok=True)
        arguments.json.write_text(json.dumps(fields | scores.summary(), indent=2) + "\n")

    _say_lines(about)
    say()
    table(
        ("Class", "Patches", "Precision", "Recall", "F1", "AUC"),
        (
            (
                c.name,
                c.count,
                *(None if v is None else f"{v:.2f}" for v in (c.precision, c.recall, c.f1, c.auc)),
            )
            for c in scores.by_class
        ),
    )
    say()
    say(f"Balanced accuracy {scores.balanced_accuracy:.2f}, macro F1 {scores.macro_f1:.2f}")
    say(f"Report: {arguments.out}")
    return 0
