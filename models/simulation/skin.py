"""Skin, which is a bright band with two edges wherever the beam grazes it."""

import cv2
import numpy as np
from numpy.random import Generator
from scipy.special import expit

from mammography.arrays import Image, Mask
from models.simulation.canvas import Canvas, log_uniform, texture


def thicken(canvas: Canvas, rng: Generator, tissue: Mask) -> None:
    """Draw skin as at the areola, or after surgery or radiotherapy: up to 5 mm thick, layered, and with pores."""

    def noise(sigma_mm: float) -> Image:
        return texture(rng, canvas.shape, sigma_mm / canvas.pixel_mm)

    depth = cv2.distanceTransform(tissue.astype(np.uint8), cv2.DIST_L2, 5).clip(0, 1e3) * canvas.pixel_mm
    depth += rng.uniform(0, 0.5) * noise(5)
    outer = rng.uniform(0, 3) * rng.integers(2)  # The nipple, or a fold in front of it, can set it back from the air.
    for _ in range(rng.integers(1, 3)):
        inner, edge = outer + log_uniform(rng, 0.6, 4), log_uniform(rng, 0.06, 0.4)
        band = expit((depth - outer) / edge) * expit((inner - depth) / edge)
        pores = 1 + rng.uniform(0, 0.25) * noise(log_uniform(rng, 0.12, 0.5))
        canvas.soft += band * pores * np.exp(0.4 * noise(6)) * log_uniform(rng, 0.8, 10)
        outer = inner + rng.uniform(0.3, 2.5)
