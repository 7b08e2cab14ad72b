"""Building blocks that the trunk and the heads share."""

from torch import nn


def convolution(channels_in: int, channels_out: int, size: int, dilation: int = 1) -> nn.Sequential:
    padding = size // 2 * dilation
    return nn.Sequential(
        nn.Conv2d(channels_in, channels_out, size, 1, padding, dilation, bias=False),
        nn.BatchNorm2d(channels_out),
        nn.ReLU(inplace=True),
    )


def separable(channels: int) -> nn.Sequential:
    depthwise = nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False)
    return nn.Sequential(depthwise, *convolution(channels, channels, 1))
