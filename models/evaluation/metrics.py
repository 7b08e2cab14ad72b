"""The usual measures of a classifier."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn import metrics

from .scoring import Answers

_BINS = 10


@dataclass(frozen=True)
class ClassScore:
    name: str
    count: int
    precision: float
    recall: float
    f1: float
    auc: float | None  # None if every patch is of this class.
    roc: np.ndarray  # Points of (false positive rate, true positive rate).


@dataclass(frozen=True)
class Scores:
    """Means are over the classes that the dataset holds."""

    accuracy: float
    balanced_accuracy: float
    macro_f1: float
    confusion: np.ndarray  # True class by row.
    by_class: list[ClassScore]
    calibration: np.ndarray  # Rows of (mean confidence, accuracy, count), for bins that have any.
    calibration_error: float

    def summary(self) -> dict[str, object]:
        """Return the figures, without the curves, in a form that JSON can hold."""
        means = ("accuracy", "balanced_accuracy", "macro_f1", "calibration_error")
        each = ("count", "precision", "recall", "f1", "auc")
        by_class = {c.name: {name: getattr(c, name) for name in each} for c in self.by_class}
        return {**{name: getattr(self, name) for name in means}, "by_class": by_class}


def measure(answers: Answers) -> Scores:
    truth, said, indices = answers.truth, answers.said, np.arange(len(answers.classes))
    with warnings.catch_warnings(action="ignore"):  # For a class that is absent, or never said.
        precision, recall, f1, count = np.array(
            metrics.precision_recall_fscore_support(truth, said, labels=indices)
        )
    by_class = []
    for index in indices[count > 0]:
        roc, auc = np.empty((0, 2)), None
        if count[index] < len(truth):
            roc = np.column_stack(metrics.roc_curve(truth == index, answers.scores[:, index])[:2])
            auc = float(metrics.auc(*roc.T))
        figures = map(float, (precision[index], recall[index], f1[index]))
        by_class.append(
            ClassScore(answers.classes[index], int(count[index]), *figures, auc=auc, roc=roc)
        )

    confidence, right = answers.scores[np.arange(len(said)), said], truth == said
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    calibration = np.array(
        [
            (confidence[bins == b].mean(), right[bins == b].mean(), (bins == b).sum())
            for b in np.unique(bins)
        ]
    )
    return Scores(
        accuracy=float(right.mean()),
        balanced_accuracy=float(recall[count > 0].mean()),
        macro_f1=float(f1[count > 0].mean()),
        confusion=metrics.confusion_matrix(truth, said, labels=indices),
        by_class=by_class,
        calibration=calibration,
        calibration_error=float(
            np.abs(calibration[:, 0] - calibration[:, 1]) @ calibration[:, 2] / len(said)
        ),
    )
