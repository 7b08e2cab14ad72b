"""Picks the score from which a defect is reported."""

from typing import NamedTuple

import numpy as np

_CANDIDATES = np.arange(0.5, 0.996, 0.005)


class Threshold(NamedTuple):
    """A threshold, with the precision and recall that it gives."""

    score: float
    precision: float
    recall: float


def pick_threshold(scores: np.ndarray, shown: np.ndarray, trust: np.ndarray | int = 1) -> Threshold:
    """Return the threshold with the best F1. `trust` weighs the examples that show no defect."""
    flagged = scores[:, None] >= _CANDIDATES
    true, false = shown.astype(float) @ flagged, np.where(shown, 0.0, trust) @ flagged
    precision = true / np.maximum(true + false, 1)
    recall = true / max(shown.sum(), 1)
    half_f1 = precision * recall / np.maximum(precision + recall, 1e-9)
    # Where several do equally well, the middle one has the most room on both sides.
    tied = np.flatnonzero(half_f1 == half_f1.max())
    best = tied[len(tied) // 2]
    return Threshold(*(round(float(each[best]), 3) for each in (_CANDIDATES, precision, recall)))
