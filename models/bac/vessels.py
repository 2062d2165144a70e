"""From logits to arteries. Whole vessels are judged, not pixels, and each is trimmed to its skeleton."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from skimage.morphology import skeletonize

from mammography.arrays import Array, Mask
from models.imaging import dilate, erode, regions
from models.preparation.breast import PIXEL_MM

ARTERY_WIDTH_MM = 2.1
GAP_MM = 3.0  # marks this close are one vessel
SPUR_MM = 1.2
SKIN_MM = 3.0
_SKIN_STEP = 10  # pixels
SURE_LOGIT = 6.0
COMPANION_SHARE = 0.25  # once an image has a vessel that passes, others need this share of the evidence


@dataclass(frozen=True, eq=False)
class Vessel:
    box: tuple[slice, slice]
    mask: Mask
    untrimmed: Mask
    length_mm: float
    evidence: float  # its length in millimetres, times its mean logit


def trace(logits: Array, tissue: Mask, threshold: float = 0.0, margin: float = 0.0) -> list[Vessel]:
    """A vessel is outlined down to `threshold`, but only what lies `margin` above that is evidence for it."""
    vessels, skin = [], None
    for box, marks in regions((logits > threshold) & tissue, GAP_MM / 2 / PIXEL_MM):
        centre = _pruned(skeletonize(marks))
        rows, columns = np.nonzero(centre)
        skin = _skin(tissue) if skin is None else skin
        if skin[(rows + box[0].start) // _SKIN_STEP, (columns + box[1].start) // _SKIN_STEP].mean() > 0.5:
            continue
        certainty = float(np.clip(logits[box][centre] - threshold - margin, 0, SURE_LOGIT).mean())
        centre = _extended(centre, marks)
        length, trimmed = _length_mm(centre), marks & dilate(centre, (ARTERY_WIDTH_MM / PIXEL_MM - 1) / 2)
        vessels.append(Vessel(box, trimmed, marks, length, length * certainty))
    return vessels


def _skin(tissue: Mask) -> Mask:
    """Mark the skin, which looks like an artery edge on. The nipple is smoothed away, as the skin runs under it."""
    per_mm = 1 / (_SKIN_STEP * PIXEL_MM)
    coarse = np.pad(tissue[::_SKIN_STEP, ::_SKIN_STEP], ((0, 0), (0, 1)))  # the crop may end at the nipple
    body = dilate(erode(coarse, 10 * per_mm), 10 * per_mm)
    return ~erode(body, SKIN_MM * per_mm)


def convincing(vessels: Sequence[Vessel], least_evidence: float) -> list[Vessel]:
    if not any(vessel.evidence >= least_evidence for vessel in vessels):
        return []
    return [vessel for vessel in vessels if vessel.evidence >= COMPANION_SHARE * least_evidence]


def painted(vessels: Sequence[Vessel], shape: tuple[int, ...], *, trimmed: bool = True) -> Mask:
    mask = np.zeros(shape, bool)
    for vessel in vessels:
        mask[vessel.box] |= vessel.mask if trimmed else vessel.untrimmed
    return mask


def _neighbours(skeleton: Mask) -> Array:
    counts = cv2.boxFilter(skeleton.astype(np.uint8), -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
    return (counts - 1) * skeleton


def _pruned(skeleton: Mask) -> Mask:
    """Remove the short branches that a ragged edge grows."""
    neighbours = _neighbours(skeleton)
    forks = neighbours > 2
    if not forks.any():
        return skeleton
    _, branches, stats, _ = cv2.connectedComponentsWithStats((skeleton & ~forks).astype(np.uint8))
    beside_fork = cv2.dilate(forks.astype(np.uint8), None) > 0
    twigs = np.intersect1d(branches[neighbours == 1], branches[beside_fork])
    spurs = twigs[(twigs > 0) & (stats[twigs, cv2.CC_STAT_AREA] < SPUR_MM / PIXEL_MM)]
    return skeletonize(skeleton & ~np.isin(branches, spurs))


def _extended(skeleton: Mask, marks: Mask) -> Mask:
    """Thinning stops short of a vessel's ends: carry on straight to the edge of the mark."""
    points, drawn = np.argwhere(skeleton), skeleton.astype(np.uint8)
    for end in np.argwhere(_neighbours(skeleton) == 1):
        outwards = end - points[np.abs(points - end).max(axis=1) <= 0.8 / PIXEL_MM].mean(axis=0)
        tip = np.rint(end + outwards * (ARTERY_WIDTH_MM / PIXEL_MM) / max(np.hypot(*outwards), 0.5)).astype(int)
        cv2.line(drawn, end[::-1].tolist(), tip[::-1].tolist(), 1)
    return (drawn > 0) & marks


def _length_mm(skeleton: Mask) -> float:
    """Add up the links between pixels, with Kulpa's correction for the staircase."""
    straight = (skeleton[1:] & skeleton[:-1]).sum() + (skeleton[:, 1:] & skeleton[:, :-1]).sum()
    falling, rising = skeleton[1:, 1:] & skeleton[:-1, :-1], skeleton[1:, :-1] & skeleton[:-1, 1:]
    corner = (skeleton[1:, 1:] | skeleton[:-1, :-1]) & (skeleton[1:, :-1] | skeleton[:-1, 1:])
    return float(0.948 * (straight + np.sqrt(2) * ((falling | rising) & ~corner).sum()) * PIXEL_MM)
