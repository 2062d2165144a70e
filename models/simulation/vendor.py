"""What differs between vendors' processed images, drawn at random. Images run from about 0 to 1."""

import cv2
import numpy as np
from numpy.random import Generator

from mammography.arrays import Image
from models.imaging import blur, resample, rescale
from models.simulation.canvas import log_uniform, texture


def grain(image: Image) -> Image:
    """Estimate the size of the noise around each pixel."""
    local = blur(np.abs(image - blur(image, 1.0)), 15)
    return 1.5 * np.maximum(local, 0.75 * blur(local, 60)) + np.float32(1e-3)


def tone_curve(image: Image, rng: Generator) -> Image:
    levels = np.clip(image, 0, None) ** np.float32(log_uniform(rng, 0.6, 1.6))
    if rng.random() < 0.4:
        steepness, middle = rng.uniform(2.5, 6), rng.uniform(0.3, 0.65)
        floor, ceiling = np.tanh(-steepness * middle / 2), np.tanh(steepness * (1 - middle) / 2)
        levels = (np.tanh((levels - middle) * (steepness / 2)) - float(floor)) / float(ceiling - floor)
    return levels


def jpeg(image: Image, quality: int) -> Image:
    levels = np.clip(image * 255 + 0.5, 0, 255).astype(np.uint8)
    encoded = cv2.imencode(".jpg", levels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE).astype(np.float32) / 255


def acquire(image: Image, rng: Generator, pixel_mm: float, noise_rng: Generator | None = None) -> tuple[Image, float]:
    """Return the same breast as another device might show it, and that device's pixel size.

    With a `noise_rng` of its own, one seed of `rng` gives the same device for images of any size.
    """
    noise = float(np.median(grain(image)[::8, ::8][image[::8, ::8] >= np.median(image[::8, ::8])]))
    detector_mm = rng.uniform(0.11, 0.145) if rng.random() < 0.45 else pixel_mm
    if rng.random() < 0.3:
        image = blur(image, rng.uniform(0.04, 0.09) / pixel_mm)
    image = rescale(image, pixel_mm / detector_mm)
    if rng.random() < 0.65:
        image = image + texture(noise_rng or rng, image.shape, rng.uniform(0.3, 0.8)) * np.float32(
            noise * rng.uniform(0.2, 1.2)
        )
    if rng.random() < 0.2:  # Some devices reduce noise and keep edges.
        image = cv2.bilateralFilter(image, 5, noise * rng.uniform(1, 3), 1.5)
    for low_mm, high_mm in ((0.08, 0.3), (0.4, 3.0)):
        if rng.random() < 0.45:
            detail = image - blur(image, log_uniform(rng, low_mm, high_mm) / detector_mm)
            image = image + detail * np.float32(rng.uniform(0.2, 1.5))
    image = tone_curve((image + np.float32(rng.uniform(0.03, 0.2))) * np.float32(rng.uniform(0.6, 0.95)), rng)
    if rng.random() < 0.6:  # Some store eight bits, which also saturates.
        image = jpeg(image, int(rng.integers(70, 98))) if rng.random() < 0.4 else np.rint(image.clip(0, 1) * 255) / 255
    return image, detector_mm


def restyle(image: Image, rng: Generator, pixel_mm: float) -> Image:
    """Return the image as another device might show it, on its original grid."""
    return resample(acquire(image, rng, pixel_mm)[0], image.shape)
