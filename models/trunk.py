"""The trunk: any timm backbone, under a feature pyramid where a head draws masks."""

from itertools import pairwise
from typing import Any

import timm
from torch import Tensor, nn
from torch.nn import functional

from .layers import convolution, separable

PYRAMID_CHANNELS = {"p4": 16, "p8": 48, "p16": 96, "p32": 128}  # Named by their stride in pixels.


class Trunk(nn.Module):
    """Gives named feature maps: `backbone`, its deepest, and the pyramid's.

    With a backbone that never pools over its whole input, a large window scores like a crop.
    """

    def __init__(self, name: str, pretrained: bool, pyramid: bool) -> None:
        super().__init__()
        indices = (-4, -3, -2, -1) if pyramid else (-1,)
        backbone: Any = timm.create_model(
            name, pretrained=pretrained, features_only=True, out_indices=indices
        )
        self.backbone, self.pyramid = backbone, pyramid
        self.channels = {"backbone": backbone.feature_info.channels()[-1]}
        self.strides = {"backbone": backbone.feature_info.reduction()[-1]}
        if not pyramid:
            return
        self.channels |= PYRAMID_CHANNELS
        self.strides |= {name: int(name[1:]) for name in PYRAMID_CHANNELS}
        widths = list(PYRAMID_CHANNELS.values())
        self.lateral = nn.ModuleList(
            nn.Conv2d(channels, width, 1)
            for channels, width in zip(backbone.feature_info.channels(), widths, strict=True)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.mix = nn.ModuleList([convolution(widths[0], widths[0], 3), *map(separable, widths[1:])])

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        maps = self.backbone(images)
        features = {"backbone": maps[-1]}
        if self.pyramid:
            features["p32"] = self.mix[3](self.lateral[3](maps[3]))
            for index, stride in ((2, 16), (1, 8), (0, 4)):
                coarse = self.narrow[index](features[f"p{stride * 2}"])
                merged = self.lateral[index](maps[index]) + functional.interpolate(coarse, None, 2.0)
                features[f"p{stride}"] = self.mix[index](merged)
        return features
