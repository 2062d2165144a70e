"""The shipped BI-RADS network: masses matched between the two views, and calcifications at full resolution."""

from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn

from mammography.arrays import Image
from models.birads.classifier import Attention, Encoding
from models.birads.detectors import (
    CHANNELS,
    STRIDE,
    CalcificationNet,
    SoftTissueNet,
    in_whole_cells,
    share_of_cells,
    smoothed,
)
from models.birads.two_view import TwoViewNet
from models.preparation.breast import PIXEL_MM
from models.preparation.coarse import AIR, COARSE_MM
from models.preparation.landmarks import find_nipple
from models.preparation.view import View
from models.runtime import Runtime, checked

CANDIDATES = 12  # the most suspicious cells of a view, which the head looks at again
# A finding lies about as far behind the nipple in the CC as in the MLO. Two candidates that do not are penalised, but
# only so far, as a cancer may show in one view alone.
DEPTH_TOLERANCE_MM = 15.0
MOST_PENALTY = 1.5  # logits
CC_SHARE = 0.6  # The MLO counts for less, as its lymph nodes and muscle give more false peaks.
LONE_VIEW_DISCOUNT = 0.5  # logits; normal breasts' highest scores are about this much higher from one view
_IN_AIR = -1.0  # in place of a cell's depth
_SOFTNESS = 0.25  # logits; pairs that are this close to the best one add to it


class Summary(NamedTuple):
    """What is kept of one view. It is passed around as one vector."""

    features: Tensor  # of each candidate
    logits: Tensor
    depths_mm: Tensor
    calcifications: Tensor  # the peak logits of suspicious and of benign ones

    @classmethod
    def of(cls, vector: Tensor) -> Self:
        features, logits, depths, peaks = vector.split([CANDIDATES * CHANNELS, CANDIDATES, CANDIDATES, 2], dim=-1)
        return cls(features.unflatten(-1, (CANDIDATES, CHANNELS)), logits, depths, peaks)

    def vector(self) -> Tensor:
        return torch.cat([self.features.flatten(-2), self.logits, self.depths_mm, self.calcifications], dim=-1)


class Head(nn.Module):
    """Turns two views' summaries into a breast's logits. It is the part that learns from screening exams."""

    calcification_gains: Tensor
    calcification_offsets: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.correction = nn.Parameter(torch.zeros(CHANNELS))
        # These are for suspicious and benign calcifications. Training sets the first offset, so that both kinds of
        # suspicion are on one scale. The first gain is steep, so that only clear peaks count and noise does not.
        self.register_buffer("calcification_gains", torch.tensor([2.5, 0.65]))
        self.register_buffer("calcification_offsets", torch.tensor([0.0, -0.76]))

    def soft_tissue(self, cc: Summary, mlo: Summary) -> Tensor:
        first, second = (view.logits + view.features @ self.correction for view in (cc, mlo))
        apart = (cc.depths_mm[..., :, None] - mlo.depths_mm[..., None, :]) / DEPTH_TOLERANCE_MM
        pairs = CC_SHARE * first[..., :, None] + (1 - CC_SHARE) * second[..., None, :]
        pairs = pairs - (apart**2 / 4).clamp(max=MOST_PENALTY)
        # A lone view is given in both places, and would otherwise confirm its own findings.
        alone = ((cc.logits == mlo.logits) & (cc.depths_mm == mlo.depths_mm)).all(dim=-1)
        return (pairs.flatten(-2) / _SOFTNESS).logsumexp(dim=-1) * _SOFTNESS - LONE_VIEW_DISCOUNT * alone

    def calcifications(self, cc: Tensor, mlo: Tensor) -> Tensor:
        """Combine the two views' peaks. The stronger view counts for 60%."""
        peaks = torch.lerp(torch.minimum(cc, mlo), torch.maximum(cc, mlo), 0.6)
        return self.calcification_gains * peaks + self.calcification_offsets

    def forward(self, cc_vector: Tensor, mlo_vector: Tensor) -> Tensor:
        cc, mlo = Summary.of(cc_vector), Summary.of(mlo_vector)
        suspicious, benign = self.calcifications(cc.calcifications, mlo.calcifications).unbind(dim=-1)
        # A breast is as suspicious as its more suspicious kind of finding. Benign calcifications never lower that.
        return torch.stack([torch.maximum(self.soft_tissue(cc, mlo), suspicious), benign], dim=-1)


class ScreenNet(TwoViewNet):
    fusion: Head

    def __init__(self) -> None:
        super().__init__()
        self.soft_tissue = SoftTissueNet()
        self.calcifications = CalcificationNet()
        self.fusion = Head()

    def inputs(self, view: View, name: str) -> list[Image]:
        """Return the balanced picture, each of its cells' depth behind the nipple, and the fine contrast."""
        tissue = view.coarse.tissue
        picture, share = in_whole_cells(view.coarse.picture, AIR), share_of_cells(tissue)
        nipple, inwards = find_nipple(tissue, COARSE_MM, name)
        centres = (np.moveaxis(np.indices(share.shape)[::-1], 0, -1) + 0.5) * STRIDE * COARSE_MM
        depths = np.where(share > 0.5, np.maximum((centres - nipple) @ inwards, 0), _IN_AIR)
        return [picture, depths.astype(np.float32), view.contrast]

    def summarise(self, picture: Tensor, depths: Tensor, contrast: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the view's summary, and its maps of masses and of suspicious calcifications."""
        features = self.soft_tissue.features(picture)
        masses = smoothed(self.soft_tissue.head(features).float()[:, :1]).masked_fill(depths == _IN_AIR, -30)
        calcifications = smoothed(self.calcifications(contrast).float())
        logits, cells = masses.flatten(1).topk(CANDIDATES)
        chosen = features.flatten(2).gather(2, cells[:, None].expand(-1, CHANNELS, -1)).transpose(1, 2)
        summary = Summary(chosen.float(), logits, depths.flatten(1).gather(1, cells), calcifications.amax(dim=(2, 3)))
        return summary.vector(), masses[:, 0], calcifications[:, 0]

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.fusion(self.summarise(*inputs[:3])[0], self.summarise(*inputs[3:])[0])

    @torch.inference_mode()
    def encode(self, view: View, name: str, runtime: Runtime) -> Encoding:
        picture, depths, contrast = self.inputs(view, name)
        exact_depths = torch.from_numpy(depths)[None, None].to(runtime.device)
        outputs = self.summarise(runtime.batch(picture), exact_depths, runtime.batch(contrast))
        summary, *maps = (checked(each)[0] for each in outputs)
        return Encoding(summary, tuple(maps))

    def attention(self, view: View, name: str, encoding: Encoding, runtime: Runtime) -> Attention:
        summary = Summary.of(torch.from_numpy(encoding.features))
        gain, offset = float(self.fusion.calcification_gains[0]), float(self.fusion.calcification_offsets[0])
        masses, calcifications = encoding.maps[0], gain * encoding.maps[1] + offset
        soft_tissue = float(self.fusion.soft_tissue(summary, summary))
        if calcifications.max() > soft_tissue:
            return Attention("calcifications", expit(calcifications), STRIDE * PIXEL_MM)
        return Attention("soft tissue", expit(masses - masses.max() + soft_tissue), STRIDE * COARSE_MM)

    def fuse(self, cc: Tensor | None, mlo: Tensor | None) -> Tensor | None:
        return self.fusion(mlo if cc is None else cc, cc if mlo is None else mlo)
