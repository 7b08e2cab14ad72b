"""`soffit evaluate`."""

from argparse import Namespace

from ..config.errors import BadInputError
from ..config.settings import Settings
from ..models.datasets.dataset import open_dataset
from ..models.evaluation.metrics import measure
from ..models.evaluation.report import write_report
from ..models.evaluation.scoring import Scorer
from ..models.shelf import Shelf
from .terminal import say, show_progress, table


def evaluate(arguments: Namespace, settings: Settings) -> int:
    if arguments.out.suffix.lower() not in (".html", ".htm"):
        raise BadInputError(
            f"The report is HTML: give a name that ends in .html, not {arguments.out}"
        )
    bundle = Shelf(settings.home).in_use(settings.bundle)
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

    for name, text in about.items():
        say(f"{name}: {text}")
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
