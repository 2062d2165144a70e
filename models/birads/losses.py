from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.birads.detectors import STRIDE
from models.birads.mosaics import TILE


def _detection_loss(logits: Tensor, finding: Tensor, normal: Tensor) -> Tensor:
    """A view is scored by its peak, so the peaks are trained as well as the map. A finding counts once, at any size."""
    logits, finding, normal = (each.flatten(1) for each in (logits, finding, normal))
    present = finding.amax(dim=1)
    missed, false = functional.softplus(-logits), functional.softplus(logits)
    outline = (missed * finding).sum(dim=1) / finding.sum(dim=1).clamp(min=1)
    peak = present * functional.softplus(-logits.masked_fill(finding == 0, -30).amax(dim=1))
    return (0.3 * outline + 0.7 * peak + 2 * (false * normal).mean(dim=1) + 0.7 * (false * normal).amax(dim=1)).mean()


def category_entropy(logits: Tensor, categories: Tensor) -> Tensor:
    """Return the cross-entropy of each breast's three probabilities, from its two logits."""
    recall, benign = logits.float().unbind(dim=-1)
    not_recalled = functional.softplus(recall) + functional.softplus(torch.where(categories == 2, -benign, benign))
    return torch.where(categories == 0, functional.softplus(-recall), not_recalled)


def category_loss(network: nn.Module, batch: Sequence[Tensor]) -> Tensor:
    *inputs, categories = batch
    if len(categories) == 1:  # one breast is no sample to normalise by
        network.eval()
    return category_entropy(network(*inputs), categories[:, 0]).mean()


def mosaic_loss(network: nn.Module, batch: Sequence[Tensor]) -> Tensor:
    picture, malignant, benign, normal = batch
    logits = _by_tile(network(picture).float())
    malignant, benign = ((_by_tile(functional.avg_pool2d(each, STRIDE)) > 0.25).float() for each in (malignant, benign))
    mass = torch.maximum(malignant, benign)
    normal = _by_tile(-functional.max_pool2d(-normal, STRIDE)) * (1 - mass)
    # A benign mass was worth a recall too, so it counts for little against the first channel.
    malignancy = _detection_loss(logits[:, :1], malignant, normal + 0.3 * benign)
    return malignancy + 0.5 * _detection_loss(logits[:, 1:], mass, normal)


def _by_tile(cells: Tensor) -> Tensor:
    """Turn mosaics of cells into a batch of tiles."""
    side = TILE // STRIDE
    return cells.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 1, 4, 5).flatten(0, 2)


def calcification_loss(network: nn.Module, batch: Sequence[Tensor]) -> Tensor:
    contrast, *masks = batch
    logits = network(contrast).float()
    total = torch.zeros((), device=logits.device)
    for channel, (mask, weight) in enumerate(zip(masks, (1.0, 0.4), strict=True)):
        share = functional.avg_pool2d(mask, STRIDE)
        far = 1 - functional.max_pool2d((share > 0).float(), 5, 1, 2)
        total = total + weight * _detection_loss(logits[:, channel], (share > 0.25).float(), far)
    return total
