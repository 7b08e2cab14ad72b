"""One trunk, and the heads that share its feature maps."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from ..bundles.manifest import PATCH_PX, HeadSpec, Manifest
from .classification_heads import AttentionHead, KnnHead, LinearHead, MlpHead, PatchHead
from .segmentation_heads import AreaHead, LineHead
from .trunk import Trunk

_KINDS = {
    "line": LineHead,
    "area": AreaHead,
    "linear": LinearHead,
    "mlp": MlpHead,
    "knn": KnnHead,
    "attention": AttentionHead,
}


def best_device() -> torch.device:
    """Return the CUDA device if there is one, else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def probabilities(spec: HeadSpec, logits: Tensor) -> Tensor:
    """Turn a head's logits into scores from 0 to 1."""
    return logits.softmax(1) if spec.exclusive else logits.sigmoid()


class Network(nn.Module):
    """Turns RGB bytes of shape (N, H, W, 3) into one map of scores for each head.

    The input is single patches of 224 px, or windows whose sides are a multiple of 64.
    """

    mean: Tensor
    std: Tensor
    half_trunk = False  # The heads stay in float32: they cost little, and their scores are kept.

    def __init__(self, manifest: Manifest, pretrained: bool = False) -> None:
        super().__init__()
        self.specs = manifest.heads
        self.trunk = Trunk(manifest.trunk, pretrained, manifest.pyramid)
        # A list, since a user's name for a head may be one that a module already has.
        self.heads = nn.ModuleList(_KINDS[s.kind](s, self.trunk) for s in self.specs.values())
        for name, values in (("mean", manifest.mean), ("std", manifest.std)):
            self.register_buffer(name, 255 * torch.tensor(values).view(1, 3, 1, 1), False)

    def head(self, name: str) -> nn.Module:
        """Return the head of this name."""
        return self.heads[list(self.specs).index(name)]

    def features(self, windows: Tensor) -> dict[str, Tensor]:
        """Normalise RGB bytes, and return the trunk's feature maps."""
        images = (windows.permute(0, 3, 1, 2).float() - self.mean) / self.std
        if not self.half_trunk:
            return self.trunk(images)
        with torch.autocast(windows.device.type, torch.float16, cache_enabled=False):
            return {name: maps.float() for name, maps in self.trunk(images).items()}

    def logits(self, windows: Tensor, names: Iterable[str]) -> dict[str, Tensor]:
        """Run the trunk once, and return each named head's logits."""
        return self.read(self.features(windows), names, int(windows.shape[1]) == PATCH_PX)

    def read(
        self, features: dict[str, Tensor], names: Iterable[str], one_patch: bool
    ) -> dict[str, Tensor]:
        """Return each named head's logits from the trunk's feature maps."""
        logits = {}
        for name in names:
            head = self.head(name)
            if one_patch and isinstance(head, PatchHead):
                logits[name] = head.decide(head.summarise(features[head.source]))
            else:
                logits[name] = head(features)
        return logits

    def forward(self, windows: Tensor, names: Iterable[str]) -> list[Tensor]:
        """Return each named head's scores, in the order of `names`."""
        by_head = self.logits(windows, names).items()
        return [probabilities(self.specs[name], logits) for name, logits in by_head]
