"""Simulated pictures of fine contrast, for setting an integer network's ranges and for checking it."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from models.preparation.breast import PIXEL_MM
from models.preparation.contrast import fine_contrast
from models.simulation.blending import BENIGN_CALCIFICATIONS, SOFT_LINES, SUSPICIOUS_CALCIFICATIONS, blend, somewhere
from models.simulation.canvas import Canvas, texture
from models.simulation.vessels import Disease, artery

_AIR_COLUMNS = 40
_TEXTURES = {0.6: 0.01, 4: 0.012, 20: 0.03}  # the strength of the tissue's detail, by its size in pixels


@cache
def crowded_picture(seed: int, side: int) -> Tensor:
    """Return a square of tissue with arteries from faint to heavy, and one of each kind of calcification and line."""
    rng, shape = np.random.default_rng(seed), (side, side)
    tissue = np.ones(shape, bool)
    tissue[:, -_AIR_COLUMNS:] = False
    image = np.full(shape, 0.5, np.float32)
    for size, strength in _TEXTURES.items():
        image += strength * texture(rng, shape, size)
    canvas = Canvas(shape, PIXEL_MM)
    for severity in (0.1, 0.4, 0.7, 1):
        artery(canvas, rng, somewhere(rng, tissue, PIXEL_MM), rng.uniform(0, 7), 40, Disease.draw(rng, severity))
    for finding in (*SUSPICIOUS_CALCIFICATIONS, *BENIGN_CALCIFICATIONS, *SOFT_LINES):
        finding(canvas, rng, somewhere(rng, tissue, PIXEL_MM))
    return torch.from_numpy(fine_contrast(blend(image, tissue, canvas, rng), tissue))[None, None]
