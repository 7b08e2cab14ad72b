"""The colour modes in which a trunk may see an image."""

import cv2
import numpy as np

from ..bundles.manifest import Colour

_CLUSTERS = 3


def recolour(rgb: np.ndarray, colour: Colour) -> np.ndarray:
    """Convert RGB to a trunk's colour mode: as it is, grey, or the edges between its tones."""
    if colour == "rgb":
        return rgb
    if colour == "grey":
        return cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    grey = cv2.cvtColor(_posterised(rgb), cv2.COLOR_RGB2GRAY)
    _, parted = cv2.threshold(grey, 0, 255, cv2.THRESH_OTSU)
    return cv2.cvtColor(cv2.bitwise_not(cv2.Canny(parted, 100, 200)), cv2.COLOR_GRAY2RGB)


def _posterised(rgb: np.ndarray) -> np.ndarray:
    """Reduce an image to three colours, by k-means from an even split of brightness."""
    pixels = rgb.reshape(-1, 3).astype(np.float32)
    brightness = pixels.sum(1)
    cuts = np.linspace(brightness.min(), brightness.max(), _CLUSTERS + 1)[1:-1]
    start = np.searchsorted(cuts, brightness).astype(np.int32)[:, None]
    until = (cv2.TERM_CRITERIA_MAX_ITER | cv2.TERM_CRITERIA_EPS, 10, 1.0)
    _, nearest, centres = cv2.kmeans(
        pixels, _CLUSTERS, start, until, 1, cv2.KMEANS_USE_INITIAL_LABELS
    )
    return centres.astype(np.uint8)[nearest.astype(int)].reshape(rgb.shape)
