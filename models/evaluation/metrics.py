"""Computes the usual measures of a classifier."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn import metrics

from .scoring import Answers

_BINS = 10


@dataclass(frozen=True)
class ClassScore:
    """One class's measures, against all the other classes."""

    name: str
    count: int
    precision: float
    recall: float
    f1: float
    auc: float | None  # None if every patch is of this class.
    roc: np.ndarray  # Points of (false positive rate, true positive rate).


@dataclass(frozen=True)
class Scores:
    """A classifier's measures. Means are over the classes that the dataset holds."""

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
    """Compute the measures of some answers."""
    truth, predicted, indices = answers.truth, answers.predicted, np.arange(len(answers.classes))
    with warnings.catch_warnings(action="ignore"):  # For a class that is absent or never predicted.
        table = np.array(metrics.precision_recall_fscore_support(truth, predicted, labels=indices))
        confusion = metrics.confusion_matrix(truth, predicted, labels=indices)
    by_class = []
    for index, (precision, recall, f1, count) in enumerate(table.T.tolist()):
        roc, auc = np.empty((0, 2)), None
        if 0 < count < len(truth):
            roc = np.column_stack(metrics.roc_curve(truth == index, answers.scores[:, index])[:2])
            auc = float(metrics.auc(*roc.T))
        if count:
            name = answers.classes[index]
            by_class.append(ClassScore(name, int(count), precision, recall, f1, auc, roc))

    # Not scikit-learn's `calibration_curve`, which does not return the counts.
    confidence, right = answers.confidence, truth == predicted
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    members = (bins == each for each in np.unique(bins))
    calibration = np.array([(confidence[m].mean(), right[m].mean(), m.sum()) for m in members])
    error = np.abs(calibration[:, 0] - calibration[:, 1]) @ calibration[:, 2] / len(truth)
    return Scores(
        accuracy=float(right.mean()),
        balanced_accuracy=float(np.mean([each.recall for each in by_class])),
        macro_f1=float(np.mean([each.f1 for each in by_class])),
        confusion=confusion,
        by_class=by_class,
        calibration=calibration,
        calibration_error=float(error),
    )
