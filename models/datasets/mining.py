"""Hard negatives: the places in whole images where a network is most wrong."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from mammography.arrays import Array, Image, Mask
from models.breast import PIXEL_MM
from models.datasets.examples import Example
from models.imaging import dilate
from models.simulation.vendor import restyle

Spot = tuple[Example, Array]  # and (x, y) in pixels

_CELL = 96  # pixels; one spot a cell
_SPOTS_AN_IMAGE = 5


def mine(logits: Callable[[Image, Mask], Array], examples: Sequence[Example], count: int, rng: Generator) -> list[Spot]:
    """`logits` may be coarser than the image. Labelled findings are no mistakes, and are left out."""
    found: list[tuple[float, Spot]] = []
    for index in rng.permutation(len(examples))[:count]:
        image, tissue, mask = examples[index].arrays()
        scores = logits(restyle(image.astype(np.float32), rng, PIXEL_MM), np.array(tissue))
        step = round(image.shape[0] / scores.shape[0])
        if mask.any():
            scores = np.where(dilate(mask, 15)[::step, ::step], -np.inf, scores)
        cell = _CELL // step
        padded = np.pad(scores, [(0, -side % cell) for side in scores.shape], constant_values=-np.inf)
        peaks = padded.reshape(padded.shape[0] // cell, cell, -1, cell).max(axis=(1, 3))
        for flat in np.argsort(peaks, axis=None)[-_SPOTS_AN_IMAGE:]:
            row, column = np.unravel_index(flat, peaks.shape)
            found.append((peaks[row, column], (examples[index], (np.array([column, row]) + 0.5) * _CELL)))
    found.sort(key=lambda scored: -scored[0])
    return [spot for _, spot in found[: max(1, len(found) * 2 // 3)]]
