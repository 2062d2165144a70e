"""The three normalisations of the coarse image that FindingNet's mass networks read."""

from collections.abc import Callable

import numpy as np

from mammography.arrays import Array, Image, Mask
from models.imaging import blur_within
from models.preparation.coarse import AIR, COARSE_MM


def _windowed(image: Image, tissue: Mask) -> Array:
    return 4 * np.clip(image, 0, 1.3) - 1.8


def _equalised(image: Image, tissue: Mask) -> Array:
    """Remove any tone curve. The top tenth keeps more room than its share, since masses lie there."""
    levels = np.percentile(image[::2, ::2][tissue[::2, ::2]], [0.2, 5, 20, 40, 60, 80, 90, 96, 99, 99.9])
    return np.interp(image, levels, [-1.8, -1.4, -0.9, -0.4, 0.1, 0.7, 1.2, 1.7, 2.2, 2.6])


def _local(image: Image, tissue: Mask) -> Array:
    """Remove most of the large-scale shading, which vendors flatten to different degrees."""
    detail = image - 0.8 * blur_within(image, tissue.astype(np.float32), 15 / COARSE_MM)
    inside = detail[::2, ::2][tissue[::2, ::2]]
    return 2 * np.arcsinh((detail - inside.mean()) / (2 * inside.std() + 1e-6))


NORMALISATIONS: dict[str, Callable[[Image, Mask], Array]] = {
    "windowed": _windowed,
    "equalised": _equalised,
    "local": _local,
}


def normalised(name: str, image: Image, tissue: Mask) -> Image:
    return np.where(tissue, NORMALISATIONS[name](image, tissue), AIR).astype(np.float32)
