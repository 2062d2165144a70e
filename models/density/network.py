"""A view's density score: a linear function of our own measures and of ImageNet features of its texture."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mammography.arrays import Array
from models.backbone import WIDTHS, Backbone
from models.density import measures
from models.imaging import resample_mask, rescale
from models.preparation.coarse import AIR, COARSE_MM, Coarse
from models.runtime import checked

STAGES = 2
FEATURES = measures.COUNT + sum(WIDTHS[:STAGES])


class DensityNet(nn.Module):
    """The score runs from about 0 for category a to 3 for category d. Only the backbone is moved to a GPU."""

    mean: Tensor
    spread: Tensor
    weights: Tensor
    intercept: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone(STAGES).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        for name in ("mean", "spread", "weights"):
            self.register_buffer(name, torch.ones(FEATURES))
        self.register_buffer("intercept", torch.zeros(()))

    @torch.inference_mode()
    def features(self, coarse: Coarse, view: str) -> Array:
        image, picture = (rescale(each, COARSE_MM / measures.GRID_MM) for each in (coarse.image, coarse.picture))
        tissue = resample_mask(coarse.tissue, image.shape)
        core = measures.core_of(tissue, view)
        padding = [(0, -side % 16) for side in picture.shape]
        device = next(self.backbone.parameters()).device
        stages = self.backbone(torch.from_numpy(np.pad(picture, padding, constant_values=AIR))[None, None].to(device))
        inside, textures = torch.from_numpy(np.pad(core, padding))[None].to(device, torch.float32), []
        for blocks in stages:
            cells = blocks[-1][0]
            share = functional.adaptive_avg_pool2d(inside, cells.shape[:2])[0]
            textures.append(checked(torch.tensordot(share, cells) / share.sum()))
        return np.concatenate([measures.measure(image, tissue, core), *textures])

    def standardised(self, features: Array) -> Array:
        return (features - self.mean.numpy()) / self.spread.numpy()

    def score(self, features: Array) -> Array:
        return self.standardised(features) @ self.weights.numpy() + float(self.intercept)

    def strangeness(self, features: Array) -> Array:
        """Return how far a view's measures are from those that were learned from, in standard deviations."""
        return np.sqrt((self.standardised(features)[..., : measures.COUNT] ** 2).mean(axis=-1))


ARCHITECTURES = {"densitynet": DensityNet}
