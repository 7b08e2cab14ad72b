"""Building blocks that the trunk and the heads share."""

from torch import nn


def convolution(channels_in: int, channels_out: int, size: int, dilation: int = 1) -> nn.Sequential:
    """Build a convolution that keeps its input's size, with batch normalisation and ReLU."""
    padding = size // 2 * dilation
    return nn.Sequential(
        nn.Conv2d(channels_in, channels_out, size, 1, padding, dilation, bias=False),
        nn.BatchNorm2d(channels_out),
        nn.ReLU(inplace=True),
    )


def separable(channels: int) -> nn.Sequential:
    """Build a depthwise 3 x 3 convolution followed by a pointwise one."""
    depthwise = nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False)
    return nn.Sequential(depthwise, *convolution(channels, channels, 1))
