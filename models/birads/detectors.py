"""Networks that say where in one view the findings are. Each gives a logit for every 16 x 16 pixels of its input."""

from itertools import pairwise

from monai.networks.nets.resnet import resnet18
from safetensors.torch import load_file
from torch import nn

from models.layers import convolution, halving, rare_head

STRIDE = 16
PRETRAINED = "timm/resnet18.a1_in1k"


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

    def start_from_imagenet(self) -> None:
        from huggingface_hub import hf_hub_download  # only training needs it

        weights = load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
        weights["conv1.weight"] = weights["conv1.weight"].sum(dim=1, keepdim=True)
        own = self.state_dict()
        self.load_state_dict(own | {name: weights[name] for name in own if not name.startswith("head.")})


class CalcificationNet(nn.Sequential):
    """Reads fine contrast at full resolution. Its channels are suspicious and benign calcifications."""

    def __init__(self) -> None:
        levels = (halving(*pair) for pair in pairwise((1, 16, 32, 64, 96)))
        super().__init__(*levels, convolution(96, 96, dilation=2), rare_head(96, 2))
