"""The second look's head: it turns a transformer's features and the scan's score into a chance.

It is small enough to run in NumPy, whichever runtime gives the features.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from safetensors.numpy import load_file, save

from ..bundles.manifest import LookSpec

_LIKENESS = 0.15  # A review's pull falls to a third as the cosine between features falls by this.
_LARGE_PX = 200  # Beyond this, size tells no more of whether a finding is real.


@dataclass(frozen=True)
class LookInputs:
    """What the scan says of a proposal."""

    defect_class: str
    score: float
    size_px: float  # A crack's length in the copy where it was found, or an area's side.
    at_edge: bool = False  # Of the image, so that it may be larger than it shows.


def pooled(tokens: np.ndarray, cover: np.ndarray) -> np.ndarray:
    """Return a view's features: the tokens under a mask, that of the whole, and the mean one."""
    whole, places = tokens[0], tokens[1:]
    side = round(len(places) ** 0.5)
    shares = cv2.resize(cover.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
    weights = np.sqrt(shares.ravel()) + 1e-6
    return np.stack([weights @ places / weights.sum(), whole, places.mean(0)])


def of_defect(features: np.ndarray) -> np.ndarray:
    """Return, as a row for each view, the features that tell whether a finding is real."""
    return features[:, :2].reshape(len(features), -1).astype(np.float32)


def terms(look: float, inputs: LookInputs) -> np.ndarray:
    """Return what calibration weighs: the two log-odds, the size, the edge, and a constant."""
    score = min(max(inputs.score, 1e-4), 1 - 1e-4)
    size = np.log(min(max(inputs.size_px, 1), _LARGE_PX) / _LARGE_PX)
    return np.array([look, np.log(score / (1 - score)), size, inputs.at_edge, 1])


@dataclass(frozen=True)
class LookHead:
    """One hidden layer, whose outputs are the spec's classes and then its severities."""

    mean: np.ndarray
    spread: np.ndarray
    hidden: np.ndarray
    hidden_bias: np.ndarray
    out: np.ndarray
    out_bias: np.ndarray
    calibration: np.ndarray  # By class: the weight of each of `terms`.
    # What reviews taught: the `direction` of each reviewed view, and by class how it moves the
    # log-odds of a view just like it.
    reviewed: np.ndarray
    corrections: np.ndarray
    materials: np.ndarray  # Weights on the mean token, with the biases as the last row.

    @classmethod
    def read(cls, path: Path, spec: LookSpec) -> "LookHead":
        """Read a head. Raise ValueError or TypeError if the file does not fit the spec."""
        head = cls(**{name: each.astype(np.float32) for name, each in load_file(path).items()})
        outputs = len(spec.classes) + len(spec.severities), len(spec.classes), len(spec.materials)
        if (len(head.out_bias), len(head.calibration), head.materials.shape[1]) != outputs:
            raise ValueError("the second look has other classes than the manifest")
        return head

    def write(self, path: Path) -> None:
        """Save the head as safetensors, with its large arrays in half precision."""
        large = ("hidden", "reviewed")
        kinds = {name: np.float16 if name in large else np.float32 for name in vars(self)}
        arrays = {
            name: np.ascontiguousarray(each, kinds[name]) for name, each in vars(self).items()
        }
        path.write_bytes(save(arrays))

    def logits(self, features: np.ndarray) -> np.ndarray:
        """Return the logits by view and output."""
        inner = ((of_defect(features) - self.mean) / self.spread) @ self.hidden + self.hidden_bias
        return np.maximum(inner, 0) @ self.out + self.out_bias

    def material_logits(self, features: np.ndarray) -> np.ndarray:
        """Return the logits by view and material, from the surface around the defect."""
        return features[:, 2] @ self.materials[:-1] + self.materials[-1]

    def direction(self, features: np.ndarray) -> np.ndarray:
        """Return how each view differs from the usual one, as a unit vector."""
        unusual = (of_defect(features) - self.mean) / self.spread
        return unusual / np.linalg.norm(unusual, axis=1, keepdims=True)

    def log_odds(self, features: np.ndarray, index: int, inputs: LookInputs) -> float:
        """Return the log-odds that a proposal of the class at `index` is real, from its views."""
        look = float(self.logits(features)[:, index].mean())
        taught = likeness(self.direction(features), self.reviewed) @ self.corrections[:, index]
        return float(self.calibration[index] @ terms(look, inputs) + taught.mean())


def likeness(directions: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return 1 for two views that are the same, and next to 0 for two that are not alike."""
    return np.exp((directions @ others.T - 1) / _LIKENESS)
