"""One trunk, and the heads that share its feature maps."""

from itertools import pairwise
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from .manifest import PATCH_PX, PATCH_STRIDE_PX, HeadSpec, Manifest

FEATURE_CHANNELS = {4: 16, 8: 48, 16: 96, 32: 128}  # By stride in pixels.


def _convolution(channels_in: int, channels_out: int, size: int, groups: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels_in, channels_out, size, padding=size // 2, groups=groups, bias=False),
        nn.BatchNorm2d(channels_out),
        nn.ReLU(inplace=True),
    )


def _separable(channels: int, size: int) -> nn.Sequential:
    depthwise = nn.Conv2d(channels, channels, size, padding=size // 2, groups=channels, bias=False)
    return nn.Sequential(depthwise, *_convolution(channels, channels, 1))


class Trunk(nn.Module):
    """A timm backbone under a feature pyramid.

    Nothing here pools over the whole input, so a large window scores like a training crop.
    """

    def __init__(self, name: str, pretrained: bool) -> None:
        super().__init__()
        backbone: Any = timm.create_model(
            name, pretrained=pretrained, features_only=True, out_indices=(1, 2, 3, 4)
        )
        self.backbone = backbone
        widths = list(FEATURE_CHANNELS.values())
        self.lateral = nn.ModuleList(
            nn.Conv2d(channels, width, 1)
            for channels, width in zip(backbone.feature_info.channels(), widths, strict=True)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.mix = nn.ModuleList(
            [_convolution(widths[0], widths[0], 3), *(_separable(w, 3) for w in widths[1:])]
        )

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        maps = self.backbone(images)
        features = {32: self.mix[3](self.lateral[3](maps[3]))}
        for index, stride in ((2, 16), (1, 8), (0, 4)):
            context = functional.interpolate(self.narrow[index](features[stride * 2]), None, 2.0)
            features[stride] = self.mix[index](self.lateral[index](maps[index]) + context)
        return features


class DenseHead(nn.Sequential):
    """Logits for each `stride_px` cell."""

    def __init__(self, spec: HeadSpec) -> None:
        channels = FEATURE_CHANNELS[spec.feature_stride_px]
        factor = spec.feature_stride_px // spec.stride_px
        logits = nn.Conv2d(channels, len(spec.classes) * factor**2, 3, padding=1)
        with torch.no_grad():
            # Defects are rare, and the cells under one feature start out equal: no chequerboard.
            logits.weight.copy_(logits.weight[:: factor**2].repeat_interleave(factor**2, 0))
            logits.get_parameter("bias").fill_(-4.0 if spec.role == "defects" else 0.0)
        super().__init__(_separable(channels, 3), logits, nn.PixelShuffle(factor))


class PatchHead(nn.Module):
    """Logits for the 224 px window around each 64 px cell, from pooled features."""

    def __init__(self, spec: HeadSpec) -> None:
        super().__init__()
        channels = FEATURE_CHANNELS[spec.feature_stride_px]
        self.size = PATCH_PX // spec.feature_stride_px
        self.stride = PATCH_STRIDE_PX // spec.feature_stride_px
        self.classify = nn.Sequential(
            nn.Conv2d(2 * channels, 64, 1), nn.ReLU(), nn.Conv2d(64, len(spec.classes), 1)
        )

    def forward(self, features: Tensor) -> Tensor:
        window = (self.size, self.stride, (self.size - self.stride) // 2)
        mean = functional.avg_pool2d(features, *window, count_include_pad=False)
        return self.classify(torch.cat([mean, functional.max_pool2d(features, *window)], 1))


class Network(nn.Module):
    """RGB bytes of shape (N, H, W, 3) in, with sides a multiple of 64; one map per head out."""

    mean: Tensor
    std: Tensor

    def __init__(self, manifest: Manifest, pretrained: bool = False) -> None:
        super().__init__()
        self.specs = manifest.heads
        self.trunk = Trunk(manifest.trunk, pretrained)
        kinds = {"dense": DenseHead, "patch": PatchHead}
        self.heads = nn.ModuleDict({name: kinds[s.kind](s) for name, s in self.specs.items()})
        for name, values in (("mean", manifest.mean), ("std", manifest.std)):
            self.register_buffer(name, 255 * torch.tensor(values).view(1, 3, 1, 1), False)

    def logits(self, windows: Tensor) -> dict[str, Tensor]:
        features = self.trunk((windows.permute(0, 3, 1, 2).float() - self.mean) / self.std)
        return {
            name: head(features[self.specs[name].feature_stride_px])
            for name, head in self.heads.items()
        }

    def forward(self, windows: Tensor) -> list[Tensor]:
        """Probabilities in the manifest's order of heads. Defects may overlap; the rest do not."""
        return [
            logits.sigmoid() if self.specs[name].role == "defects" else logits.softmax(1)
            for name, logits in self.logits(windows).items()
        ]
