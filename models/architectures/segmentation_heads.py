"""Heads that draw masks: they turn the trunk's feature pyramid into logits on a fine grid."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..bundles.manifest import HeadSpec
from .layers import convolution, separable
from .trunk import Trunk

Features = dict[str, Tensor]


def _cells(spec: HeadSpec, channels: int, feature_stride_px: int) -> nn.Sequential:
    """Build the layers that give logits for each `stride_px` cell under a feature."""
    factor = feature_stride_px // spec.stride_px
    logits = nn.Conv2d(channels, len(spec.classes) * factor**2, 3, padding=1)
    with torch.no_grad():
        # Defects are rare, and the cells under one feature start out equal: no chequerboard.
        logits.weight.copy_(logits.weight[:: factor**2].repeat_interleave(factor**2, 0))
        logits.get_parameter("bias").fill_(-4.0 if spec.role == "defects" else 0.0)
    return nn.Sequential(logits, nn.PixelShuffle(factor))


class LineHead(nn.Module):
    """Draws masks of thin things. It is light, since it runs at full resolution."""

    def __init__(self, spec: HeadSpec, trunk: Trunk) -> None:
        super().__init__()
        channels = trunk.channels["p4"]
        self.layers = nn.Sequential(separable(channels), _cells(spec, channels, 4))

    def forward(self, features: Features) -> Tensor:
        """Return logits by class and cell."""
        return self.layers(features["p4"])


class AreaHead(nn.Module):
    """Draws masks of wide things. It runs only on reduced copies, so it can afford wide context."""

    def __init__(self, spec: HeadSpec, trunk: Trunk) -> None:
        super().__init__()
        self.deep = convolution(trunk.channels["backbone"], 128, 1)
        self.around = convolution(128, 128, 3)
        self.gather = convolution(128 + trunk.channels["p16"], 96, 1)
        self.context = nn.ModuleList(convolution(96, 96, 3, dilation) for dilation in (1, 2))
        self.narrow = nn.Conv2d(96, trunk.channels["p8"], 1)
        self.drop = nn.Dropout2d(0.1)
        self.cells = nn.Sequential(separable(trunk.channels["p8"]), _cells(spec, 48, 8))

    def forward(self, features: Features) -> Tensor:
        """Return logits by class and cell."""
        deep = self.deep(features["backbone"])
        deep = functional.interpolate(self.drop(deep + self.around(deep)), None, 2.0)
        wide = self.gather(torch.cat([deep, features["p16"]], 1))
        for layer in self.context:
            wide = wide + layer(wide)
        return self.cells(functional.interpolate(self.narrow(wide), None, 2.0) + features["p8"])
