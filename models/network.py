"""One trunk, and the heads that share its feature maps."""

import torch
from torch import Tensor, nn

from .heads import KINDS
from .manifest import Manifest
from .trunk import Trunk


class Network(nn.Module):
    """RGB bytes of shape (N, H, W, 3) in, with sides a multiple of 64; one map per head out."""

    mean: Tensor
    std: Tensor

    def __init__(self, manifest: Manifest, pretrained: bool = False) -> None:
        super().__init__()
        self.specs = manifest.heads
        self.trunk = Trunk(manifest.trunk, pretrained, manifest.pyramid)
        heads = {name: KINDS[spec.kind](spec, self.trunk) for name, spec in self.specs.items()}
        self.heads = nn.ModuleDict(heads)
        for name, values in (("mean", manifest.mean), ("std", manifest.std)):
            self.register_buffer(name, 255 * torch.tensor(values).view(1, 3, 1, 1), False)

    def logits(self, windows: Tensor) -> dict[str, Tensor]:
        features = self.trunk((windows.permute(0, 3, 1, 2).float() - self.mean) / self.std)
        return {name: head(features) for name, head in self.heads.items()}

    def forward(self, windows: Tensor) -> list[Tensor]:
        """Probabilities in the manifest's order of heads. Defects may overlap; the rest do not."""
        return [
            logits.sigmoid() if self.specs[name].role in ("defects", "presence") else logits.softmax(1)
            for name, logits in self.logits(windows).items()
        ]
