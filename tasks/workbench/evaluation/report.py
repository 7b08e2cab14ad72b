"""Writes an evaluation by finding: as one HTML file that needs no network, and as JSON."""

import json
from dataclasses import asdict
from pathlib import Path

from ....config.text import plural
from ....models.evaluation.html_page import write_page
from .evaluator import Evaluation
from .wording import CLASS_HEADINGS, class_rows, measures


def about(evaluation: Evaluation) -> dict[str, str]:
    """Say what was scored, and on what."""
    images = evaluation.images
    count = plural(evaluation.figures.images, "image")
    lines = {
        "Bundle": evaluation.bundle,
        "Dataset": f"{images.folder} ({images.kind}, {images.split or 'no splits'}, {count})",
        "Scored": ", ".join(sorted(images.classes | images.elements)) or "severity",
    }
    if images.left_out:
        lines["Left out"] = f"{', '.join(images.left_out)}, which the bundle does not look for"
    return lines


def write_report(path: Path, evaluation: Evaluation) -> None:
    """Write the figures and the galleries as HTML."""
    write_page(
        path,
        Path(__file__).with_name("report.html"),
        about=about(evaluation),
        figures=evaluation.figures,
        measures=measures(evaluation.figures),
        headings=CLASS_HEADINGS,
        rows=class_rows(evaluation.figures),
        galleries=evaluation.galleries,
        failed=evaluation.failed,
    )


def write_json(path: Path, evaluation: Evaluation) -> None:
    """Write the figures as JSON, under the names of the fields of `Figures`."""
    images = evaluation.images
    document = {
        "bundle": evaluation.bundle,
        "dataset": str(images.folder),
        "split": images.split,
        "classes": sorted(images.classes),
        **asdict(evaluation.figures),
        "failed": evaluation.failed,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, indent=2, allow_nan=False) + "\n")
