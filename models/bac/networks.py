"""The selectable BAC networks. Each maps fine contrast to one logit a pixel."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from models.layers import convolution, halving, rare_head


class VesselNet(nn.Module):
    """A U-Net that computes nothing at full resolution, and spends the saving on about 25 mm of context."""

    def __init__(self, widths: tuple[int, ...] = (32, 48, 64, 96, 128)) -> None:
        super().__init__()
        self.down = nn.ModuleList(halving(*pair) for pair in pairwise((1, *widths)))
        self.narrow = nn.ModuleList(nn.Conv2d(deep, shallow, 1) for shallow, deep in pairwise(widths))
        self.up = nn.ModuleList(convolution(width, width) for width in widths[:-1])
        self.head = rare_head(widths[0], 4)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for level in self.down:
            x = level(x)
            skips.append(x)
        for index in reversed(range(len(self.up))):
            x = self.up[index](functional.interpolate(self.narrow[index](x), scale_factor=2).add_(skips[index]))
        return functional.pixel_shuffle(self.head(x).contiguous(), 2)  # it is slow on channels-last input


class PatchNet(nn.Module):
    """Table I of "Detecting Cardiovascular Disease from Mammograms with Deep Learning", as a dense network.

    The fully connected layers are a 5 x 5 and a 1 x 1 convolution, so a 95 x 95 patch gives one decision and an image
    gives one every 16 pixels. At inference the last two poolings keep their resolution and later kernels are dilated
    instead, which computes the same function every 4 pixels.
    """

    PATCH = 95
    STRIDE = 16

    def __init__(self) -> None:
        super().__init__()
        widths = ((1, 32, 16), (16, 64, 32), (32, 128, 128, 128), (128, 256, 128, 128))
        self.stages = nn.ModuleList(
            nn.ModuleList(nn.Sequential(nn.Conv2d(*pair, 3), nn.BatchNorm2d(pair[1])) for pair in pairwise(stage))
            for stage in widths
        )
        self.dropout = nn.Dropout(0.5)
        self.hidden = nn.Conv2d(128, 128, 5)
        self.classes = nn.Conv2d(128, 2, 1)

    def decisions(self, x: Tensor, strided_pools: int = 4) -> Tensor:
        """Return the logit of each patch's centre pixel, for the patches that lie wholly inside `x`."""
        dilation = 1
        for index, stage in enumerate(self.stages):
            for layer, norm in stage:  # type: ignore[attr-defined]
                x = functional.conv2d(x, layer.weight, layer.bias, padding=dilation, dilation=dilation)
                x = functional.leaky_relu(norm(x), 0.5)
            x = functional.max_pool2d(x, 3, 2 if index < strided_pools else 1, dilation=dilation)
            dilation *= 1 if index < strided_pools else 2
        x = functional.conv2d(self.dropout(x), self.hidden.weight, self.hidden.bias, dilation=dilation)
        scores = self.classes(functional.leaky_relu(x, 0.5))
        return scores[:, 1:] - scores[:, :1]

    def forward(self, x: Tensor) -> Tensor:
        half = self.PATCH // 2
        coarse = self.decisions(functional.pad(x, (half, half + 4, half, half + 4), mode="replicate"), 2)
        size = [4 * (side - 1) + 1 for side in coarse.shape[2:]]
        return functional.interpolate(coarse, size, mode="bilinear", align_corners=True)[
            ..., : x.shape[2], : x.shape[3]
        ]


ARCHITECTURES: dict[str, type[nn.Module]] = {"vesselnet": VesselNet, "paper": PatchNet}
