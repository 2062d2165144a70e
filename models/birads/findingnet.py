"""The network that versions 0.1 and 0.2 shipped. Sites have models that were tuned from it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mammography.arrays import Image
from mammography.findings import RegionKind
from models.birads.classifier import Attention, Encoding
from models.birads.detectors import STRIDE, CalcificationNet, MassNet, smoothed
from models.birads.normalisations import NORMALISATIONS, normalised
from models.birads.two_view import TwoViewNet
from models.preparation.breast import PIXEL_MM
from models.preparation.coarse import COARSE_MM
from models.preparation.view import View
from models.runtime import Runtime, checked

CALCIFIED_DISCOUNT = 2.0  # logits; a clear cancer stands well above this


class PeakFusion(nn.Module):
    """A finding is as suspicious as its peaks in the two views, and a breast as its most suspicious kind of finding."""

    def __init__(self) -> None:
        super().__init__()
        # For soft tissue, suspicious calcifications and benign ones
        self.gain = nn.Parameter(torch.ones(3))
        self.bias = nn.Parameter(torch.zeros(3))
        self.stronger_share = nn.Parameter(torch.tensor([0.6, 0.6, 0.5]))

    def kinds(self, peaks: Tensor) -> Tensor:
        return self.gain * peaks + self.bias

    def forward(self, cc: Tensor, mlo: Tensor) -> Tensor:
        kinds = self.kinds(torch.lerp(torch.minimum(cc, mlo), torch.maximum(cc, mlo), self.stronger_share))
        return torch.stack([kinds[..., :2].logsumexp(dim=-1), kinds[..., 2]], dim=-1)


class FindingNet(TwoViewNet):
    """Masses in context at 0.4 mm and calcifications at 0.1 mm, each mapped over the view and read at its peak."""

    fusion: PeakFusion

    def __init__(self) -> None:
        super().__init__()
        self.masses = nn.ModuleDict({name: MassNet() for name in NORMALISATIONS})
        self.calcifications = CalcificationNet()
        self.fusion = PeakFusion()

    @staticmethod
    def inputs(view: View, name: str) -> list[Image]:
        coarse = view.coarse
        return [*(normalised(each, coarse.image, coarse.tissue) for each in NORMALISATIONS), view.contrast]

    def maps(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Return the logits of soft-tissue findings, suspicious calcifications and benign ones."""
        opinions = [network(each).float() for network, each in zip(self.masses.values(), inputs, strict=False)]
        maps = torch.stack(opinions).mean(dim=0), *self.calcifications(inputs[-1]).float().chunk(2, dim=1)
        soft, suspicious, benign = map(smoothed, maps)
        # At 0.4 mm a coarse or rim calcification looks like a mass. At 0.1 mm it is plain what it is.
        calcified = functional.max_pool2d(
            functional.adaptive_avg_pool2d(benign.sigmoid(), (soft.shape[2], soft.shape[3])), 3, 1, 1
        )
        return [soft - CALCIFIED_DISCOUNT * calcified, suspicious, benign]

    def forward(self, *inputs: Tensor) -> Tensor:
        halves = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
        return self.fusion(*(torch.cat([each.amax(dim=(2, 3)) for each in self.maps(half)], dim=1) for half in halves))

    @torch.inference_mode()
    def encode(self, view: View, name: str, runtime: Runtime) -> Encoding:
        maps = tuple(
            checked(each)[0, 0] for each in self.maps([runtime.batch(each) for each in self.inputs(view, name)])
        )
        return Encoding(np.array([each.max() for each in maps]), maps)

    def attention(self, view: View, name: str, encoding: Encoding, runtime: Runtime) -> Attention:
        index = int(self.fusion.kinds(torch.from_numpy(encoding.features))[:2].argmax())
        kind: RegionKind = "calcifications" if index else "soft tissue"
        logits = encoding.maps[index] * float(self.fusion.gain[index]) + float(self.fusion.bias[index])
        return Attention(kind, 1 / (1 + np.exp(-logits.clip(-30, 30))), STRIDE * (PIXEL_MM if index else COARSE_MM))

    def fuse(self, cc: Tensor | None, mlo: Tensor | None) -> Tensor | None:
        return self.fusion(mlo if cc is None else cc, cc if mlo is None else mlo)
