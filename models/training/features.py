"""What a frozen trunk makes of each patch, worked out once and kept on disk."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...config.progress import Progress
from ..architectures.classification_heads import PatchHead
from ..architectures.network import Network
from ..bundles.manifest import Colour
from ..datasets.dataset import Sample
from ..inference.preprocessing import recolour
from .augment import vary
from .recipe import Classifier

_BATCH = 8  # On a CPU, larger batches fall out of the cache.


def view(sample: Sample, recipe: Classifier, number: int, index: int) -> np.ndarray:
    """One version of a patch, as the trunk sees it. Version 0 is the plain one."""
    rng = np.random.default_rng([recipe.seed, number, index])
    return recolour(vary(rng, sample.read(), recipe.augment if number else ()), recipe.colour)


def in_batches(samples: Sequence[Sample], recipe: Classifier, number: int = 0) -> Iterator[Tensor]:
    def read(start: int) -> Tensor:
        indices = range(start, min(start + size, len(samples)))
        return torch.from_numpy(np.stack([view(samples[i], recipe, number, i) for i in indices]))

    size = 8 * _BATCH if torch.cuda.is_available() else _BATCH
    with ThreadPoolExecutor(1) as pool:
        ahead = pool.submit(read, 0)
        for start in range(size, len(samples), size):
            batch, ahead = ahead.result(), pool.submit(read, start)
            yield batch
        yield ahead.result()


def plain_batches(samples: Sequence[Sample], colour: Colour) -> Iterator[Tensor]:
    return in_batches(samples, Classifier(colour=colour))


@torch.no_grad()
def summaries(
    network: Network,
    head: PatchHead,
    batches: Iterator[Tensor],
    count: int,
    file: Path,
    progress: Progress,
) -> np.ndarray:
    """Of `count` patches, mapped from `file`, which is written if it is not there."""
    if not file.exists():
        draft, kept, done = file.with_suffix(".part"), None, 0
        for windows in batches:
            maps = network.features(windows.to(network.mean.device))[head.source]
            summary = head.summarise(maps).clamp(-6e4, 6e4).cpu().numpy()
            if kept is None:
                kept = np.lib.format.open_memmap(
                    draft, "w+", np.float16, (count, *summary.shape[1:])
                )
            kept[done : (done := done + len(summary))] = summary
            progress.advance(len(summary))
        draft.replace(file)
    return np.load(file, "r")
