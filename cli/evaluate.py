"""`soffit evaluate`."""

import json
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from ..config.errors import BadInputError
from ..models.bundles.bundle import Bundle
from ..models.bundles.registry import ModelRegistry
from .options import BundleFlag, GsdMm, Name, Renamings, new_class_names
from .site import Site
from .terminal import say, say_all, say_list, show_progress, table


def evaluate(
    dataset: Path,
    /,
    *,
    out: Path,
    json_file: Annotated[Path | None, Parameter(name="--json")] = None,
    split: Literal["train", "val", "test"] = "test",
    head: Name | None = None,
    whole: bool = False,
    sound: bool = False,
    rename: Renamings = (),
    material: Name | None = None,
    gsd_mm: GsdMm = None,
    bundle: BundleFlag = None,
    site: Site,
) -> int:
    """Score a bundle, in an HTML report.

    Whole images are scored by finding, and class folders patch by patch.

    Args:
        dataset: A folder from `soffit dataset`, or labelled images.
        out: The .html report.
        json_file: Also write the figures to this file.
        split: The split to score. Default: test.
        head: The head to score patches with. Default: those that know the classes.
        whole: Scan each picture of class folders as an image.
        sound: No image shows a defect, whatever its labels.
        rename: Rename classes, in the labels and in the findings.
        material: The material that cracks are graded for, such as reinforced.
    """
    from ..models.inference.runtime import open_runtime
    from ..tasks.assess.rules import checked_profile
    from ..tasks.inventory.materials import material_named
    from ..tasks.workbench.evaluation import report, wording
    from ..tasks.workbench.evaluation.evaluator import Evaluator
    from ..tasks.workbench.evaluation.sets import Reading, holds_patches, open_set

    settings = site.settings(bundle=bundle)
    if out.suffix.lower() not in (".html", ".htm"):
        raise BadInputError(f"The report is HTML: give a name that ends in .html, not {out}")
    model = ModelRegistry(settings.home).in_use(settings.bundle)
    if not (whole or sound) and holds_patches(dataset):
        if rename or gsd_mm or material:
            raise BadInputError(
                "With class folders, --rename, --gsd-mm and --material need --whole"
            )
        return _by_patch(model, head, dataset, split, out, json_file)

    if head:
        raise BadInputError("Whole images are scanned with all of a bundle: leave out --head")
    material = material and material_named(material)
    reading = Reading(split, new_class_names(rename), sound)
    elements = model.manifest.role_classes("elements")
    images = open_set(dataset, model.manifest.defect_classes, reading, elements)
    profile = checked_profile(settings)
    with show_progress("Loading the model") as progress:
        runtime = open_runtime(
            model, settings.device, settings.cache, settings.cores, settings.exact
        )
        evaluator = Evaluator(runtime, profile, gsd_mm, material, settings.cores)
        evaluation = evaluator.evaluate(images, progress)
    report.write_report(out, evaluation)
    if json_file:
        report.write_json(json_file, evaluation)

    _say_lines(report.about(evaluation))
    failed = [f"{name}: {reason}" for name, reason in evaluation.failed.items()]
    say_list(f"Could not score: {len(failed):,}", failed, "see the report")
    if rows := wording.class_rows(evaluation.figures):
        say()
        table(wording.CLASS_HEADINGS, rows)
    say()
    _say_lines(wording.measures(evaluation.figures))
    say(f"Report: {out}")
    return 1 if failed else 0


def _say_lines(lines: dict[str, str]) -> None:
    say_all(f"{name}: {text}" for name, text in lines.items())


def _by_patch(
    bundle: Bundle, head: str | None, dataset: Path, split: str, out: Path, json_file: Path | None
) -> int:
    # These load torch, which a scan of whole images does without.
    from ..models.datasets.dataset import open_dataset
    from ..models.evaluation.metrics import measure
    from ..models.evaluation.report import write_report
    from ..models.evaluation.scoring import Scorer

    samples = open_dataset(dataset).split(split)
    with show_progress() as progress:
        scorer = Scorer(bundle, {sample.label for sample in samples}, head)
        answers = scorer.answer(samples, progress)
        about = {
            "Bundle": bundle.id,
            "Heads": ", ".join(scorer.heads),
            "Dataset": f"{dataset} ({split}, {len(answers.truth):,} patches)",
        }
        if answers.left_out:
            about["Left out"] = f"{', '.join(answers.left_out)}, which these heads do not know"
        progress.stage("Writing the report")
        scores = measure(answers)
        write_report(out, about, scorer, answers, scores)
    if json_file:
        fields = {"bundle": bundle.id, "dataset": str(dataset), "split": split}
        json_file.parent.mkdir(parents=True, exist_ok=True)
        json_file.write_text(json.dumps(fields | scores.summary(), indent=2) + "\n")

    rows = []
    for each in scores.by_class:
        figures = (each.precision, each.recall, each.f1, each.auc)
        rows.append((each.name, each.count, *(None if x is None else f"{x:.2f}" for x in figures)))
    _say_lines(about)
    say()
    table(("Class", "Patches", "Precision", "Recall", "F1", "AUC"), rows)
    say()
    say(f"Balanced accuracy {scores.balanced_accuracy:.2f}, macro F1 {scores.macro_f1:.2f}")
    say(f"Report: {out}")
    return 0
