"""The building blocks of our convolutional networks."""

from torch import nn


def convolution(inputs: int, outputs: int, *, stride: int = 1, size: int = 3, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2 * dilation, dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def halving(inputs: int, outputs: int) -> nn.Sequential:
    """Return one level of an encoder. On the image itself a wider kernel costs next to nothing."""
    return nn.Sequential(
        convolution(inputs, outputs, stride=2, size=6 if inputs == 1 else 3), convolution(outputs, outputs)
    )


def rare_head(inputs: int, outputs: int) -> nn.Conv2d:
    """Return an output layer that starts by predicting nothing, as nearly every pixel is background."""
    head = nn.Conv2d(inputs, outputs, 1)
    assert head.bias is not None
    nn.init.constant_(head.bias, -4)
    return head
