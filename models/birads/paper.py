"""The BI-RADS paper's network."""

import cv2
import numpy as np
import torch
from monai.networks.nets.resnet import resnet50
from torch import Tensor, nn

from mammography.arrays import Image
from models.birads.classifier import Attention, Encoding
from models.birads.detectors import STRIDE
from models.birads.two_view import TwoViewNet
from models.imaging import blur, rescale
from models.preparation.breast import PIXEL_MM
from models.preparation.view import View
from models.runtime import Runtime, checked


class MultiViewNet(TwoViewNet):
    """The multi-view CNN of the BI-RADS paper: a ResNet-50 with larger strides for each view, pooled and joined."""

    CROP = (2200, 1600)
    scale: Tensor

    def __init__(self, scale: float = 1.0) -> None:
        super().__init__()
        self.branches = nn.ModuleDict({name: self.branch() for name in ("CC", "MLO")})
        self.fusion = nn.Linear(2 * 2048, 3)
        self.register_buffer("scale", torch.tensor(scale))  # below 1 for the paper's experiment on resolution

    @staticmethod
    def branch() -> nn.Module:
        branch = resnet50(spatial_dims=2, n_input_channels=1, conv1_t_stride=2, feed_forward=False)
        branch.maxpool.stride = 3
        block = branch.layer1[0]
        block.conv2.stride = block.downsample[0].stride = (2, 2)  # type: ignore[index,assignment]
        return branch

    def inputs(self, view: View, name: str) -> list[Image]:
        return paper_inputs(view, name, float(self.scale))

    def forward(self, cc: Tensor, mlo: Tensor) -> Tensor | None:
        return self.fuse(self.branches["CC"](cc), self.branches["MLO"](mlo))

    @torch.inference_mode()
    def encode(self, view: View, name: str, runtime: Runtime) -> Encoding:
        crop = self.inputs(view, name)[0]
        return Encoding(checked(self.branches[name](runtime.batch(crop)))[0])

    def attention(self, view: View, name: str, encoding: Encoding, runtime: Runtime) -> Attention:
        """Return the paper's saliency: the gradient of category 0's score with respect to each pixel."""
        assert isinstance(self.fusion, nn.Linear)
        weights = (self.fusion.weight[0] - self.fusion.weight[1:].mean(dim=0)).chunk(2)[name == "MLO"].detach()
        crop = runtime.batch(self.inputs(view, name)[0]).requires_grad_()
        (self.branches[name](crop).float().cpu() @ weights).sum().backward()
        assert crop.grad is not None
        gradient = cv2.resize(np.abs(checked(crop.grad))[0, 0], self.CROP[::-1])
        rows, columns = view.breast.image.shape
        top = max(0, (rows - self.CROP[0]) // 2)
        whole = np.pad(gradient, ((top, rows), (0, columns)))[:rows, :columns] * view.breast.tissue
        cells = blur(whole, STRIDE)[STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE]
        return Attention("soft tissue", cells / max(cells.max(), 1e-30), STRIDE * PIXEL_MM)

    def fuse(self, cc: Tensor | None, mlo: Tensor | None) -> Tensor | None:
        if cc is None or mlo is None:
            return None
        scores = self.fusion(torch.cat([cc, mlo], dim=-1)).float()
        return torch.stack(
            [scores[..., 0] - scores[..., 1:].logsumexp(dim=-1), scores[..., 2] - scores[..., 1]], dim=-1
        )


def paper_inputs(view: View, name: str, scale: float) -> list[Image]:
    """Return the image equalised, z-scored, and cropped from the chest wall, which is already on the left."""
    image, tissue, (rows, columns) = view.breast.image, view.breast.tissue, MultiViewNet.CROP
    levels = np.percentile(image[::8, ::8][tissue[::8, ::8]], np.linspace(0, 100, 256))
    equalised = (np.interp(image, levels, np.linspace(0, 1, 256)) * tissue).astype(np.float32)
    top = max(0, (image.shape[0] - rows) // 2)
    crop = equalised[top : top + rows, :columns]
    crop = rescale(np.pad(crop, ((0, rows - crop.shape[0]), (0, columns - crop.shape[1]))), scale)
    return [(crop - crop.mean()) / crop.std()]
