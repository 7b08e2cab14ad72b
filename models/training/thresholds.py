"""Picks the score from which a defect is reported."""

import numpy as np

_CANDIDATES = np.arange(0.5, 0.996, 0.005)


def pick_threshold(
    scores: np.ndarray, shown: np.ndarray, sure: np.ndarray | float = 1.0
) -> tuple[float, float, float]:
    """The threshold with the best F1 over these examples, with its precision and recall.

    `sure` weighs each example that is not marked as showing the defect.
    """
    found, invented = (
        part @ (scores[:, None] >= _CANDIDATES) for part in (1.0 * shown, sure * ~shown)
    )
    precision = found / np.maximum(found + invented, 1)
    recall = found / max(shown.sum(), 1)
    merit = precision * recall / np.maximum(precision + recall, 1e-9)
    # Where several do equally well, the middle one has the most room on both sides.
    tied = np.flatnonzero(merit == merit.max())
    best = tied[len(tied) // 2]
    return tuple(round(float(each[best]), 3) for each in (_CANDIDATES, precision, recall))  # pyright: ignore[reportReturnType]
