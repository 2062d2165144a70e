"""A compressed breast, procedural or with a real image's tissue, with its chest wall on the left."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from scipy.special import expit

from mammography.arrays import Image, Mask
from models.datasets.examples import Example
from models.imaging import blur, resample, rescale
from models.preparation.breast import PIXEL_MM
from models.simulation import vessels
from models.simulation.blending import somewhere
from models.simulation.canvas import Canvas, texture

COARSE_MM = 0.25  # The anatomy has no finer detail than this, apart from the lines drawn on the canvas.


@dataclass(frozen=True)
class Build:
    """The size and density of a woman's breasts, which her four views have in common."""

    depth_mm: float  # From the chest wall to the nipple.
    half_height_mm: float
    thickness_mm: float
    density: float  # The share of gland in the middle of the breast.

    @classmethod
    def draw(cls, rng: Generator) -> "Build":
        depth = rng.uniform(75, 115)
        return cls(depth, depth * rng.uniform(0.75, 0.9), rng.uniform(35, 65), rng.uniform(0.1, 0.7))


@dataclass(frozen=True)
class Anatomy:
    thickness: Image  # mm
    gland: Image  # mm
    canvas: Canvas
    interior: Mask

    @property
    def tissue(self) -> Mask:
        return self.thickness > 0.5


def grow(rng: Generator, build: Build, view: str, pixel_mm: float) -> Anatomy:
    """Make a breast out of random textures."""
    size_mm = 2.3 * build.half_height_mm, build.depth_mm + 25
    shape = tuple(round(side / pixel_mm) for side in size_mm)
    coarse = tuple(round(side / COARSE_MM) for side in size_mm)
    y, x = (np.indices(coarse, np.float32) + 0.5) * COARSE_MM

    def noise(sigma_mm: float) -> Image:
        return texture(rng, coarse, sigma_mm / COARSE_MM)

    rise = (y - size_mm[0] / 2) / build.half_height_mm
    muscle = np.zeros(coarse, np.float32)
    if view == "MLO":
        rise = np.where(rise < 0.2, 0.6, 1.2) * (rise - 0.2)
        muscle = np.clip((build.depth_mm * 0.42 * (1 - y / (0.62 * size_mm[0])) - x) / 12, 0, 1) ** 0.6
    reach = ((x / build.depth_mm) ** 1.8 + np.abs(rise) ** 1.8) ** (1 / 1.8) + 0.004 * noise(12)
    inside_mm = (1 - reach) * build.half_height_mm
    thickness = _thickness(inside_mm, build)

    # Tissue has a power-law spectrum; the folded terms make the walls of fat lobules.
    clouds = sum(noise(sigma) * sigma**0.55 for sigma in (0.3, 0.6, 1.2, 2.5, 5.0, 9.0)) / 4.5
    lobules = sum(np.exp(-((noise(sigma) * sigma / 0.25) ** 2)) * expit(2 * noise(6)) for sigma in (2.5, 4, 6))
    cone = expit((inside_mm - 12) / 4) * expit((x - 0.25 * build.depth_mm) / 9)
    share = 0.08 + 0.018 * clouds + build.density * cone * expit(1.2 * clouds + 0.5)
    skin = 4 * np.exp(-((inside_mm / 1.2) ** 2))
    gland = np.clip(thickness * (share + 0.45 * muscle) + 0.8 * lobules + skin, 0, thickness)

    fine_thickness, fine_gland = (
        np.maximum(resample(each.astype(np.float32), shape), 0) for each in (thickness, gland)
    )
    anatomy = Anatomy(fine_thickness, fine_gland, Canvas(shape, pixel_mm), fine_thickness > 0.93 * build.thickness_mm)
    for finding, count in ((vessels.ligaments, 35), (vessels.vein, 3)):
        for _ in range(count):
            finding(anatomy.canvas, rng, somewhere(rng, anatomy.interior, pixel_mm))
    return anatomy


def borrow(example: Example, build: Build, pixel_mm: float) -> Anatomy:
    """Make a breast from a real image. Processing exaggerates fine detail, so that is halved first."""
    image, tissue, _ = example.arrays()
    levels = rescale(image.astype(np.float32), PIXEL_MM / pixel_mm)
    inside_mm = cv2.distanceTransform(tissue.astype(np.uint8), cv2.DIST_L2, 5) * np.float32(PIXEL_MM)
    thickness = _thickness(blur(resample(inside_mm, levels.shape), 1 / pixel_mm) - 0.5, build)
    share = np.clip(0.04 + (0.2 + 0.7 * build.density) * (levels + blur(levels, 1 / pixel_mm)) / 2, 0, 1)
    return Anatomy(thickness, thickness * share, Canvas(levels.shape, pixel_mm), thickness > 0.93 * thickness.max())


def _thickness(inside_mm: Image, build: Build) -> Image:
    """The breast is flat under the paddle, and rounded towards the skin."""
    rounded = np.clip(inside_mm / (0.4 * build.thickness_mm), 0, 1)
    return build.thickness_mm * np.sqrt(rounded * (2 - rounded))
