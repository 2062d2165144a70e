"""The losses that the two BAC networks are trained with."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.bac.networks import PatchNet

CLUSTER_WEIGHT = 3  # calling a possible cancer benign is the worst mistake


def segmentation_loss(network: nn.Module, batch: Sequence[Tensor]) -> Tensor:
    """Add cross-entropy, Dice, and a penalty for each patch's worst false mark, however small it is."""
    contrast, bac, suspicious = batch
    logits = network(contrast).float()
    entropy = functional.binary_cross_entropy_with_logits(logits, bac, 1 + CLUSTER_WEIGHT * suspicious)
    marked = logits.sigmoid()
    dice = 1 - (2 * (marked * bac).sum() + 50) / (marked.sum() + bac.sum() + 50)
    near = functional.max_pool2d(functional.max_pool2d(bac, 4), 9, 1, 4)
    worst = (functional.avg_pool2d(logits, 4) - 100 * near).flatten(1).topk(6).values
    return 6 * entropy + dice + 0.1 * functional.softplus(worst).mean()


def patch_loss(network: nn.Module, batch: Sequence[Tensor]) -> Tensor:
    """Follow the paper: take the cross-entropy of patches centred on BAC, and of as many that are not.

    Neighbouring patches share one pass through the network. Each batch is cut at new offsets, turns and mirrorings.
    """
    assert isinstance(network, PatchNet)
    contrast, bac, _ = batch
    logits = network.decisions(contrast).float()
    centres = bac[..., network.PATCH // 2 :: network.STRIDE, network.PATCH // 2 :: network.STRIDE]
    inside = centres[..., : logits.shape[2], : logits.shape[3]] > 0
    positives, negatives = logits[inside], logits[~inside]
    negatives = negatives[torch.randperm(len(negatives))[: max(1, len(positives))]]
    return functional.softplus(torch.cat([-positives, negatives])).mean()
