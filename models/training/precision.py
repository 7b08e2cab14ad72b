"""Trains in bfloat16 where the hardware makes that faster."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def _in_float32(layer: nn.Conv2d, maps: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return nn.Conv2d.forward(layer, maps.float()).to(maps.dtype)


@contextmanager
def reduced_precision(network: nn.Module, device: torch.device) -> Iterator[None]:
    # On a CPU, the gradients of these layers take ten times as long in bfloat16.
    slow = [
        layer
        for layer in network.modules()
        if device.type == "cpu"
        and isinstance(layer, nn.Conv2d)
        and layer.groups > 1
        and (layer.kernel_size, layer.stride) != ((3, 3), (1, 1))
    ]
    for layer in slow:
        vars(layer)["forward"] = partial(_in_float32, layer)
    try:
        with torch.autocast(device.type, torch.bfloat16, has_bfloat16(device)):
            yield
    finally:
        for layer in slow:
            del vars(layer)["forward"]
