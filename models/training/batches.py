"""Reads a dataset's patches in batches, plain or augmented."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from ..datasets.dataset import Sample
from ..inference.preprocessing import recolour
from .augment import augment_patch
from .recipe import Classifier

_BATCH = 8  # On a CPU, larger batches fall out of the cache.


def read_view(sample: Sample, recipe: Classifier, view: int, index: int) -> np.ndarray:
    """Return one augmented view of a patch, as the trunk sees it. View 0 is the plain patch."""
    rng = np.random.default_rng([recipe.seed, view, index])
    rgb = augment_patch(rng, sample.read(), recipe.augment if view else ())
    return recolour(rgb, recipe.colour)


def in_batches(samples: Sequence[Sample], recipe: Classifier, view: int = 0) -> Iterator[Tensor]:
    """Yield one view of every patch in batches, each read while the one before is in use."""
    size = 8 * _BATCH if torch.cuda.is_available() else _BATCH

    def read(start: int) -> Tensor:
        batch = enumerate(samples[start : start + size], start)
        return torch.from_numpy(np.stack([read_view(each, recipe, view, i) for i, each in batch]))

    with ThreadPoolExecutor(1) as pool:
        ahead = pool.submit(read, 0)
        for start in range(size, len(samples), size):
            batch, ahead = ahead.result(), pool.submit(read, start)
            yield batch
        yield ahead.result()
