"""From anatomy to pixels: a full spectrum through Beer-Lambert, then scatter, blur and noise."""

import json
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.random import Generator

from mammography.arrays import Array, Image, Mask
from models.imaging import blur, blur_within
from models.preparation.breast import equalise_thickness
from models.simulation.anatomy import Anatomy
from models.simulation.canvas import texture

RAW_BITS = 14
PROCESSED_BITS = 12
TISSUE_SIGNAL = 500  # Exposure control gives the middle of the breast this value. Air may saturate.


@cache
def spectra() -> dict[str, dict[str, Any]]:
    """Return each beam's spectrum, under a name such as "W/Rh" for its target and filter."""
    return json.loads(files("models.physics").joinpath("spectra.json").read_text())


def expose(anatomy: Anatomy, rng: Generator, beam: str) -> Array:
    """Simulate a linear For Processing image."""
    canvas, spectrum = anatomy.canvas, spectra()[beam]
    gland_cm = np.clip(anatomy.gland + canvas.soft * anatomy.tissue, 0, None) / 10
    fat_cm = anatomy.thickness / 10 - gland_cm
    mineral_g_cm2 = (canvas.arterial + canvas.mineral) / 1000
    primary = np.zeros(canvas.shape, np.float32)
    columns = (spectrum[name] for name in ("signal", "fat_per_cm", "gland_per_cm", "mineral_cm2_per_g"))
    for signal, fat, gland, mineral in zip(*columns, strict=True):
        primary += signal * np.exp(-fat * fat_cm - gland * gland_cm - mineral * mineral_g_cm2)

    primary = blur(primary, rng.uniform(0.03, 0.06) / canvas.pixel_mm)
    share = rng.uniform(0.07, 0.13)
    scatter = (
        share / (1 - share) * blur_within(primary, anatomy.interior.astype(np.float32) + 1e-3, 8 / canvas.pixel_mm)
    )
    relative = (primary + scatter) / np.median((primary + scatter)[anatomy.interior])
    noise = rng.uniform(0.007, 0.013) * 0.1 / canvas.pixel_mm
    relative += texture(rng, canvas.shape, rng.uniform(0.3, 0.6)) * np.sqrt(relative) * np.float32(noise)
    return np.rint(np.clip(relative * TISSUE_SIGNAL, 1, 2**RAW_BITS - 1)).astype(np.uint16)


def present(raw: Array, tissue: Mask, rng: Generator, pixel_mm: float, *, synthetic: bool = False) -> Array:
    """Make a For Presentation image. A synthetic one is blurred along the tube's sweep, then harshly sharpened."""
    image: Image = equalise_thickness(-np.log(raw.astype(np.float32)), tissue, pixel_mm)
    if synthetic:
        image = blur((image + np.roll(image, 1, axis=0) + np.roll(image, -1, axis=0)) / 3, 0.05 / pixel_mm)
    weight = tissue.astype(np.float32)
    for sigma_mm, gain in ((0.3, 1.8 if synthetic else 0.4), (3.0, 0.7)):
        image = image + np.float32(gain * rng.uniform(0.5, 1.3)) * (
            image - blur_within(image, weight, sigma_mm / pixel_mm)
        )
    low, high = np.percentile(image[::4, ::4][tissue[::4, ::4]], [8, 99])
    levels = 0.5 + 0.5 * np.tanh((image - low) / max(high - low, 0.6) * 1.4 - 0.8)
    return np.rint((0.06 + 0.94 * levels) * tissue * (2**PROCESSED_BITS - 1)).astype(np.uint16)
