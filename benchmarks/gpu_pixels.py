"""A JPEG that is decoded, reduced and cut into windows without leaving the device."""

from functools import lru_cache

import torch
from torch import Tensor
from torchvision.io import ImageReadMode, decode_jpeg

from soffit.models.inference.sliding_window import Size
from soffit.models.inference.tiling import Box


class DevicePixels:
    """The `Windowed` pixels of a JPEG."""

    def __init__(self, jpeg: bytes, device: torch.device) -> None:
        data = torch.frombuffer(bytearray(jpeg), dtype=torch.uint8)
        decoded = decode_jpeg(data, ImageReadMode.RGB, device)
        assert isinstance(decoded, Tensor)
        self.size: Size = (decoded.shape[2], decoded.shape[1])
        self._levels = {self.size: decoded}

    def window(self, level: Size, box: Box) -> tuple[Tensor, None]:
        if level not in self._levels:
            whole = self._levels[self.size]
            across, down = (
                _shares(*pair, whole.device) for pair in zip(self.size, level, strict=True)
            )
            self._levels[level] = (down @ whole.float() @ across.T).round().to(torch.uint8)
        pixels = self._levels[level]
        if box.within(*level) == box:
            return pixels[:, *box.slices].permute(1, 2, 0), None
        rows = _mirrored(box.top, box.bottom, level[1], pixels.device)
        columns = _mirrored(box.left, box.right, level[0], pixels.device)
        return pixels[:, rows[:, None], columns].permute(1, 2, 0), None


@lru_cache(16)
def _shares(length: int, reduced: int, device: torch.device) -> Tensor:
    """Return how much of each pixel is in each larger one, as in OpenCV's resizing by area."""
    edges = torch.linspace(0, length, reduced + 1, dtype=torch.float64)
    covered = (edges[:, None] - torch.arange(length)).clamp(0, 1).diff(dim=0)
    return (covered * reduced / length).float().to(device)


def _mirrored(start: int, end: int, length: int, device: torch.device) -> Tensor:
    inside = length - start
    places = torch.arange(end - start, device=device) % (2 * inside)
    return start + torch.minimum(places, 2 * inside - 1 - places)
