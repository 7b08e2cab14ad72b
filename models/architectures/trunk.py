"""The trunk: any timm backbone, under a feature pyramid where a head draws masks."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from torch import Tensor, nn
from torch.nn import functional

from ...config.errors import BadInputError, first_line
from ..bundles.manifest import PATCH_PX, PATCH_STRIDE_PX
from .layers import convolution, separable

PYRAMID_CHANNELS = {"p4": 16, "p8": 48, "p16": 96, "p32": 128}  # Named by their stride in pixels.


def timm_settings(name: str) -> Any:  # noqa: ANN401
    """Return timm's settings for a model on its own list. Other names could name any file."""
    try:
        settings = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:
        settings = None
    if settings is None:
        raise BadInputError(f"timm has no model '{name}'. An example: resnet50.a1_in1k")
    return settings


def timm_model(name: str, pretrained: bool | Path, **options: Any) -> Any:  # noqa: ANN401
    """Build a timm model with random weights, its published ones, or those in a file."""
    settings, file = timm_settings(name), pretrained
    if pretrained is True:
        if not settings.hf_hub_id:
            raise BadInputError(f"'{name}' has no published safetensors weights")
        try:  # Left alone, timm would fall back to a pickle.
            file = hf_hub_download(settings.hf_hub_id, "model.safetensors")
        except (OSError, EntryNotFoundError) as error:
            raise BadInputError(
                f"Cannot fetch the weights of '{name}': {first_line(error)}"
            ) from error
    if pretrained:
        options["pretrained_cfg_overlay"] = {"file": str(file), "custom_load": False}
    try:
        return timm.create_model(name, pretrained=bool(pretrained), **options)
    except (RuntimeError, AssertionError, TypeError) as error:
        raise BadInputError(f"'{name}' cannot be a trunk: {first_line(error)}") from error


class Trunk(nn.Module):
    """Gives named feature maps: `backbone`, its deepest, and the pyramid's."""

    def __init__(self, name: str, pretrained: bool, pyramid: bool) -> None:
        super().__init__()
        self.fixed_size = timm_settings(name).fixed_input_size
        options = {"img_size": PATCH_PX} if self.fixed_size else {}
        indices = (-4, -3, -2, -1) if pyramid else (-1,)
        backbone = timm_model(name, pretrained, features_only=True, out_indices=indices, **options)
        self.backbone, self.pyramid = backbone, pyramid
        self.channels_last = getattr(backbone, "output_fmt", None) == "NHWC"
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
        self.mix = nn.ModuleList(
            [convolution(widths[0], widths[0], 3), *map(separable, widths[1:])]
        )

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        """Return the named feature maps of a batch of normalised images."""
        maps = [m.permute(0, 3, 1, 2) if self.channels_last else m for m in self.backbone(images)]
        features = {"backbone": maps[-1]}
        if self.pyramid:
            features["p32"] = self.mix[3](self.lateral[3](maps[3]))
            for index, stride in ((2, 16), (1, 8), (0, 4)):
                coarse = self.narrow[index](features[f"p{stride * 2}"])
                fine = self.lateral[index](maps[index])
                merged = fine + functional.interpolate(coarse, None, 2.0)
                features[f"p{stride}"] = self.mix[index](merged)
        return features

    @torch.no_grad()
    def is_local(self) -> bool:
        """Tell whether one pass over a window can stand for its patches.

        It cannot if features depend on far pixels, as with attention or squeeze-and-excitation.
        """
        stride = self.strides["backbone"]
        if self.fixed_size or PATCH_STRIDE_PX % stride or PATCH_PX % stride:
            return False
        noise = torch.randn(1, 3, 128, 1536, generator=torch.Generator().manual_seed(0))
        strips = noise.repeat(2, 1, 1, 1).to(next(self.parameters()).device)
        strips[1, ..., 1152:] = 2
        plain, changed = self(strips)["backbone"]
        on_grid = plain.shape[1:] == (128 // stride, 1536 // stride)
        return on_grid and bool((plain - changed)[..., 0].norm() <= 1e-3 * plain[..., 0].norm())
