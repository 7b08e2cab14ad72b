"""Runs a network's convolutions in 8 bits, from the ranges of their inputs on real images."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_LEAST_SHARE = 0.05  # Of a layer's widest channel: one that was quiet here may not be elsewhere.
_KEPT = 0.99  # The share of images whose extremes are within a range.


def _convolutions(part: nn.Module) -> dict[str, nn.Conv2d]:
    return {
        name: module
        for name, module in part.named_modules()
        if type(module) is nn.Conv2d and module.padding_mode == "zeros"
    }


@torch.inference_mode()
def measure_ranges(
    part: nn.Module, run: Callable[[Tensor], object], pictures: Iterable[np.ndarray]
) -> dict[str, Tensor]:
    """Measure the least, mean and greatest input of each channel of a part's convolutions."""
    seen: dict[str, list[Tensor]] = defaultdict(list)

    def note(name: str, _: nn.Module, inputs: tuple[Tensor]) -> None:
        values = inputs[0][0].flatten(1)
        seen[name].append(torch.stack([values.amin(1), values.mean(1), values.amax(1)]))

    hooks = [
        module.register_forward_pre_hook(partial(note, name))
        for name, module in _convolutions(part).items()
    ]
    for rgb in pictures:
        run(torch.from_numpy(rgb)[None])
    for hook in hooks:
        hook.remove()
    ranges = {}
    for name, each in seen.items():
        lows, means, highs = torch.stack(each).unbind(1)
        ranges[name] = torch.stack(
            [lows.quantile(1 - _KEPT, 0), means.mean(0), highs.quantile(_KEPT, 0)]
        )
    return ranges


class Int8Conv(nn.Module):
    """A convolution that rounds as a CPU will. Each input channel's step moves into the weights."""

    per_step: Tensor
    weight: Tensor
    weight_step: Tensor
    bias: Tensor

    @torch.no_grad()
    def __init__(self, plain: nn.Conv2d, ranges: Tensor, weight_bits: int) -> None:
        super().__init__()
        low, mean, high = ranges
        self.levels = (-128, 127) if low.min() < 0 else (0, 255)
        self.layout: Any = (plain.stride, plain.padding, plain.dilation, plain.groups)
        reach = torch.maximum(high, -low)
        step = reach.clamp(min=max(_LEAST_SHARE * float(reach.max()), 1e-6)) / self.levels[1]

        def by_input(values: Tensor) -> Tensor:
            grouped = values.view(plain.groups, -1)
            return grouped.repeat_interleave(plain.out_channels // plain.groups, 0)[..., None, None]

        exact = plain.weight * by_input(step)
        weight_step = exact.abs().amax((1, 2, 3)).clamp(min=1e-12) / (2 ** (weight_bits - 1) - 1)
        weight = (exact / weight_step.view(-1, 1, 1, 1)).round() * weight_step.view(-1, 1, 1, 1)
        # What the rounding of the weights takes from an average input goes back in the bias.
        bias = ((exact - weight) * by_input(mean / step)).sum((1, 2, 3))
        self.register_buffer("per_step", 1 / step.view(1, -1, 1, 1))
        self.register_buffer("weight", weight)
        self.register_buffer("weight_step", weight_step)
        self.register_buffer("bias", bias if plain.bias is None else bias + plain.bias)

    def forward(self, maps: Tensor) -> Tensor:
        """Convolve the rounded input with the rounded weights."""
        steps = torch.fake_quantize_per_tensor_affine(maps * self.per_step, 1.0, 0, *self.levels)
        zeros = torch.zeros(len(self.weight_step), dtype=torch.int32)
        weight = torch.fake_quantize_per_channel_affine(
            self.weight, self.weight_step, zeros, 0, -128, 127
        )
        return functional.conv2d(steps, weight, self.bias, *self.layout)


def to_int8(part: nn.Module, ranges: Mapping[str, Tensor], weight_bits: int) -> None:
    """Replace each convolution of this part of a network that has ranges."""
    for name, plain in _convolutions(part).items():
        if name in ranges:
            part.set_submodule(name, Int8Conv(plain, ranges[name], weight_bits).eval())
