"""The breast for soft tissue: 0.4 mm a pixel, with the same contrast at each scale on any machine."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from mammography.arrays import Array, Image, Mask
from models.imaging import blur, blur_within, erode, resample_mask, rescale
from models.preparation.breast import PIXEL_MM

COARSE_MM = 0.4
AIR = -2.0
# Vendors' processing, and film, differ most in how strong they make detail of each size. So the image is split into
# bands at these blurs, and each band is brought to the strength that it has in a typical digital mammogram.
_BLURS_MM = (0.45, 1.0, 2.2, 5.0, 12.0)
_STRENGTHS = (0.10, 0.15, 0.18, 0.21, 0.24, 0.3)
_SKIN_MM = 5.6


@dataclass(frozen=True)
class Coarse:
    image: Image
    tissue: Mask
    picture: Image  # the image with its bands balanced

    @classmethod
    def of(cls, image: Array, tissue: Mask) -> Self:
        """Shrink an image on the models' grid, and blur away the finest detail, which the outlined images lack."""
        small = blur(rescale(np.asarray(image, np.float32), PIXEL_MM / COARSE_MM), 0.7)
        inside = resample_mask(tissue, small.shape)
        return cls(small, inside, _balanced(small, inside))


def _balanced(image: Image, tissue: Mask) -> Image:
    weight = tissue.astype(np.float32)
    core = erode(np.pad(tissue[::2, ::2], 1), _SKIN_MM / (2 * COARSE_MM))[1:-1, 1:-1]
    if core.sum() < 50:
        core = tissue[::2, ::2]
    levels = [image, *(blur_within(image, weight, mm / COARSE_MM) for mm in _BLURS_MM)]
    bands = [finer - coarser for finer, coarser in pairwise(levels)]
    bands.append(levels[-1] - np.median(levels[-1][::2, ::2][core]))
    gains = np.array(_STRENGTHS) / [np.percentile(np.abs(band[::2, ::2][core]), 75) + 1e-5 for band in bands]
    # A band that an image nearly lacks holds only noise or shading, which must not be raised far above its neighbour.
    gains[0] = min(gains[0], 1.3 * gains[1])
    gains[-1] = min(gains[-1], 0.5 * gains[-2])
    gains[-2] = min(gains[-2], 1.2 * gains[-3])
    picture = sum(band * np.float32(gain) for band, gain in zip(bands, gains, strict=True))
    return np.where(tissue, 2 * np.arcsinh(picture / 2), AIR).astype(np.float32)
