"""Put simulated findings into a processed image, whose grey levels have no physical unit."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from mammography.arrays import Array, Image, Mask
from models.imaging import blur
from models.simulation import calcifications, devices, masses, vessels
from models.simulation.canvas import Canvas, log_uniform
from models.simulation.vendor import grain

Finding = Callable[[Canvas, Generator, Array], None]

SOFT_AS_MG_CM2 = 5.5  # A millimetre of gland in fat stops as much of a typical beam as this much mineral.

SUSPICIOUS_CALCIFICATIONS: dict[Finding, float] = {calcifications.cluster: 3, calcifications.casting: 1}
BENIGN_CALCIFICATIONS: dict[Finding, float] = {
    calcifications.scattered: 3,
    calcifications.rods: 2,
    calcifications.rim: 2,
    calcifications.coarse: 1,
    devices.clips: 0.5,
}
SOFT_LINES: dict[Finding, float] = {
    vessels.ligaments: 5,
    vessels.clear_artery: 2,
    vessels.vein: 2,
    vessels.skin_fold: 1.2,
    vessels.scar: 0.6,
}
LOOKALIKES: dict[Finding, float] = SOFT_LINES | {
    devices.scar_wire: 0.6,
    devices.marker: 0.5,
    devices.implant: 0.3,
    devices.lettering: 0.3,
    masses.lymph_node: 0.3,
}


def pick(rng: Generator, weights: dict[Finding, float]) -> Finding:
    shares = np.array(list(weights.values()), float)
    return list(weights)[rng.choice(len(shares), p=shares / shares.sum())]


def somewhere(rng: Generator, allowed: Mask, pixel_mm: float) -> Array:
    """Pick a random allowed point, or any point if none is allowed, as (x, y) in millimetres."""
    spots = np.argwhere(allowed[::8, ::8]) * 8
    spot = spots[rng.integers(len(spots))] if len(spots) else rng.uniform(0, allowed.shape)
    return (spot[::-1] + rng.uniform(0, 8, 2)) * pixel_mm


def blend(image: Image, tissue: Mask, canvas: Canvas, rng: Generator) -> Image:
    """Add a canvas to an image, at the scale that its noise implies: quantum noise is 1 to 3 mg/cm² a pixel."""
    added = canvas.arterial + canvas.mineral + SOFT_AS_MG_CM2 * canvas.soft
    added = blur(added, rng.uniform(0.025, 0.085) / canvas.pixel_mm)
    added *= grain(image) * tissue / np.float32(log_uniform(rng, 1.3, 3.3))
    headroom = np.maximum(np.float32(rng.uniform(1.1, 1.6)) - image, 0.15)
    return image + headroom * np.tanh(added / headroom)
