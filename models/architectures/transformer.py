"""The frozen vision transformer whose features the second look reads."""

from pathlib import Path

import torch
from torch import Tensor, nn

from ..bundles.manifest import LookSpec
from ..bundles.pretrained import weights_file
from .trunk import timm_model


class _PerToken(nn.Module):
    """A linear layer as a convolution, which OpenVINO runs twice as fast in 8 bits."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(linear.in_features, linear.out_features, 1)
        self.convolution.weight = nn.Parameter(linear.weight[..., None, None])
        self.convolution.bias = linear.bias

    def forward(self, tokens: Tensor) -> Tensor:
        return self.convolution(tokens[:, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1)[:, 0]


class Transformer(nn.Module):
    """Turns RGB bytes of shape (N, side, side, 3) into tokens of shape (N, 1 + places, channels).

    The first token stands for the whole view. Each holds a middle layer's features, which know
    more of texture, and then the last layer's.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, spec: LookSpec, cache: Path) -> None:
        super().__init__()
        self.network = timm_model(spec.model, weights_file(spec, cache), img_size=spec.view_px)
        for name in ("mean", "std"):
            values = torch.tensor(self.network.pretrained_cfg[name])
            self.register_buffer(name, 255 * values.view(1, 3, 1, 1), False)
        self.eval().requires_grad_(False)

    def as_convolutions(self) -> nn.Module:
        """Make convolutions of the blocks' linear layers, and return the blocks."""
        blocks = self.network.blocks
        for name, layer in list(blocks.named_modules()):
            if type(layer) is nn.Linear:
                blocks.set_submodule(name, _PerToken(layer).requires_grad_(False).eval())
        return blocks

    def forward(self, views: Tensor) -> Tensor:
        """Return the tokens of a batch of views."""
        depth = len(self.network.blocks)
        layers = self.network.forward_intermediates(
            (views.permute(0, 3, 1, 2).float() - self.mean) / self.std,
            [depth * 2 // 3 - 1, depth - 1],
            return_prefix_tokens=True,
            norm=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        return torch.cat([torch.cat([whole[:, :1], places], 1) for places, whole in layers], 2)
