"""Picks the score from which a defect is reported."""

import numpy as np

# A survey holds far more sound surface than a labelled set does, so precision counts for more.
_BETA = 0.5
_CANDIDATES = np.arange(0.5, 0.996, 0.005)


def pick_threshold(scores: np.ndarray, shown: np.ndarray) -> tuple[float, float, float]:
    """The threshold with the best F0.5 over these examples, with its precision and recall."""
    found, invented = ((scores[part, None] >= _CANDIDATES).sum(0) for part in (shown, ~shown))
    precision = found / np.maximum(found + invented, 1)
    recall = found / max(shown.sum(), 1)
    merit = precision * recall / np.maximum(_BETA**2 * precision + recall, 1e-9)
    # Where several do equally well, the middle one has the most room on both sides.
    tied = np.flatnonzero(merit == merit.max())
    best = tied[len(tied) // 2]
    return tuple(round(float(each[best]), 3) for each in (_CANDIDATES, precision, recall))  # pyright: ignore[reportReturnType]
