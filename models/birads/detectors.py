"""Networks that say where in one view the findings are. Each gives a logit for every 16 x 16 pixels of its input."""

from itertools import pairwise

import numpy as np
import torch
from monai.networks.nets.resnet import resnet18
from torch import Tensor, nn
from torch.nn import functional

from mammography.arrays import Array, Mask
from models.backbone import WIDTHS, Backbone
from models.layers import convolution, halving, rare_head

STRIDE = 16
_TAPS = (2, 5, 8)  # These blocks of the third stage, joined, describe a mass better than the last alone.
CHANNELS = WIDTHS[2] * len(_TAPS)


def in_whole_cells(image: Array, fill: float = 0) -> Array:
    """Pad the bottom and the right, so that each side is a multiple of the stride."""
    return np.pad(image, [(0, -side % STRIDE) for side in image.shape], constant_values=fill)


def share_of_cells(mask: Mask) -> Array:
    """Return how much of each cell the mask covers."""
    padded = in_whole_cells(mask)
    return padded.reshape(len(padded) // STRIDE, STRIDE, -1, STRIDE).mean(axis=(1, 3))


def smoothed(logits: Tensor) -> Tensor:
    """A finding raises the cells around it too, and chance does not."""
    return torch.lerp(logits, functional.avg_pool2d(logits, 3, 1, 1, count_include_pad=False), 0.4)


class MassNet(nn.Sequential):
    """ResNet-18 to its third stage, for masses, asymmetries and distortion in their context."""

    def __init__(self) -> None:
        super().__init__()
        resnet = resnet18(
            spatial_dims=2, n_input_channels=1, conv1_t_stride=2, feed_forward=False, bias_downsample=False
        )
        for name in ("conv1", "bn1", "act", "maxpool", "layer1", "layer2", "layer3"):
            self.add_module(name, getattr(resnet, name))
        self.add_module("head", nn.Sequential(nn.Dropout2d(0.15), convolution(256, 64, dilation=2), rare_head(64, 1)))


class SoftTissueNet(nn.Module):
    """ConvNeXt on the balanced picture. Its channels are a malignant mass and any mass."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone(stages=3)
        self.scale = nn.BatchNorm2d(CHANNELS, affine=False, momentum=0.03)
        self.head = nn.Sequential(nn.Dropout2d(0.2), nn.Conv2d(CHANNELS, 64, 1), nn.GELU(), rare_head(64, 2))

    def features(self, picture: Tensor) -> Tensor:
        """The picture's sides are multiples of 16."""
        blocks = self.backbone(picture)[-1]
        return self.scale(torch.cat([blocks[at] for at in _TAPS], dim=-1).permute(0, 3, 1, 2))

    def forward(self, picture: Tensor) -> Tensor:
        return self.head(self.features(picture))


class CalcificationNet(nn.Sequential):
    """Reads fine contrast at full resolution. Its channels are suspicious and benign calcifications."""

    def __init__(self) -> None:
        levels = (halving(*pair) for pair in pairwise((1, 16, 32, 64, 96)))
        super().__init__(*levels, convolution(96, 96, dilation=2), rare_head(96, 2))
