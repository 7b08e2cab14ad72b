"""Heads that classify the 224 px patch around each 64 px cell, from the trunk's pooled features."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..bundles.manifest import PATCH_PX, PATCH_STRIDE_PX, HeadSpec
from .trunk import Trunk

Pooling = tuple[int | tuple[int, ...], int, int]  # Size, stride and padding, in feature cells.
_NEIGHBOURS = 3


class PatchHead(nn.Module):
    """Classifies each patch of a window. A single patch goes through `summarise` and `decide`."""

    classify: nn.Module

    def __init__(self, spec: HeadSpec, trunk: Trunk) -> None:
        super().__init__()
        self.source = spec.features
        self.channels = trunk.channels[spec.features]
        size, stride = (px // trunk.strides[spec.features] for px in (PATCH_PX, PATCH_STRIDE_PX))
        self.pooling = (size, stride, (size - stride + 1) // 2)

    def pool(self, maps: Tensor, pooling: Pooling) -> Tensor:
        """Pool feature maps over each patch."""
        return functional.avg_pool2d(maps, *pooling, count_include_pad=False)

    def summarise(self, maps: Tensor) -> Tensor:
        """Reduce one patch's maps to what `decide` needs. No weights enter, so it can be cached."""
        return self.pool(maps, _whole(maps))

    def decide(self, summary: Tensor) -> Tensor:
        """Return the logits of one patch from its summary."""
        return self.classify(summary)

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        """Return the logits of every patch in a window."""
        return self.classify(self.pool(features[self.source], self.pooling))


def _whole(maps: Tensor) -> Pooling:
    return tuple(map(int, maps.shape[2:])), 1, 0


class LinearHead(PatchHead):
    """Classifies the mean of a patch's features with one linear layer."""

    def __init__(self, spec: HeadSpec, trunk: Trunk) -> None:
        super().__init__(spec, trunk)
        self.classify = nn.Conv2d(self.channels, len(spec.classes), 1)


class MlpHead(PatchHead):
    """Classifies the mean and the maximum of a patch's features with one hidden layer."""

    def __init__(self, spec: HeadSpec, trunk: Trunk) -> None:
        super().__init__(spec, trunk)
        self.classify = nn.Sequential(
            nn.Conv2d(2 * self.channels, 64, 1), nn.ReLU(), nn.Conv2d(64, len(spec.classes), 1)
        )

    def pool(self, maps: Tensor, pooling: Pooling) -> Tensor:
        return torch.cat([super().pool(maps, pooling), functional.max_pool2d(maps, *pooling)], 1)


class AttentionHead(MlpHead):
    """Weighs each place by its max and mean over channels, then pools by max and by mean."""

    def __init__(self, spec: HeadSpec, trunk: Trunk) -> None:
        super().__init__(spec, trunk)
        self.attention = nn.Sequential(nn.BatchNorm2d(2), nn.Conv2d(2, 1, 3, padding=1))
        self.classify = nn.Conv2d(2 * self.channels, len(spec.classes), 1)

    def pool(self, maps: Tensor, pooling: Pooling) -> Tensor:
        across = torch.cat([maps.amax(1, keepdim=True), maps.mean(1, keepdim=True)], 1)
        return super().pool(maps * self.attention(across).sigmoid(), pooling)

    def summarise(self, maps: Tensor) -> Tensor:
        return maps

    def decide(self, summary: Tensor) -> Tensor:
        return self.classify(self.pool(summary, _whole(summary)))


class Neighbours(nn.Module):
    """A vote of the three nearest stored examples, by Euclidean distance."""

    examples: Tensor
    labels: Tensor

    def __init__(self, count: int, channels: int, classes: int) -> None:
        super().__init__()
        self.voters = min(_NEIGHBOURS, count)
        self.register_buffer("examples", torch.zeros(count, channels))
        self.register_buffer("labels", torch.zeros(count, classes))  # One-hot.

    def forward(self, pooled: Tensor) -> Tensor:
        """Return the log of each class's votes."""
        # Half the squared distance, negated, less a term that is the same for every example.
        nearness = pooled.permute(0, 2, 3, 1) @ self.examples.T - self.examples.square().sum(1) / 2
        nearest = nearness.topk(self.voters).indices
        weights = 1 - 0.01 * torch.arange(self.voters, device=pooled.device)  # Breaks ties.
        logits = ((self.labels[nearest] * weights[:, None]).sum(-2) + 0.01).log()
        if pooled.requires_grad:  # A vote has no gradient, and an activation map needs one.
            by_class = (nearness[..., None] + self.labels.log()).amax(-2)
            logits = logits + by_class - by_class.detach()
        return logits.permute(0, 3, 1, 2)


class KnnHead(PatchHead):
    """Classifies the mean of a patch's features by its nearest stored examples."""

    def __init__(self, spec: HeadSpec, trunk: Trunk) -> None:
        super().__init__(spec, trunk)
        self.classify = Neighbours(spec.examples, self.channels, len(spec.classes))
