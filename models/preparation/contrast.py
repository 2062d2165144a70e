"""The input of the full-resolution networks: fine detail in units of the local noise."""

import numpy as np

from mammography.arrays import Image, Mask
from models.imaging import blur, blur_within
from models.preparation.breast import PIXEL_MM


def fine_contrast(image: Image, tissue: Mask) -> Image:
    """Dividing by the noise removes the tone curve and most else that vendors do. Air is zero."""
    weight = tissue.astype(np.float32)
    share = np.maximum(blur(weight, 2 / PIXEL_MM), 1e-4)
    detail = (image - blur(image * weight, 2 / PIXEL_MM) / share) * weight
    noise = blur(np.abs(detail - blur(detail, 0.15 / PIXEL_MM)) * weight, 2 / PIXEL_MM) / share
    # Where fat was clipped to black there is no noise to measure, so the wider surroundings set a floor.
    noise = np.maximum(noise, 0.75 * blur_within(noise, weight, 7 / PIXEL_MM))
    return _arcsinh(detail / (4 * noise + np.float32(4e-3)))


def _arcsinh(values: Image) -> Image:
    """NumPy's own is four times slower on processors without AVX-512."""
    return np.copysign(np.log(np.abs(values) + np.sqrt(values * values + 1)), values)
