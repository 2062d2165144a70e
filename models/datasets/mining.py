"""Hard negatives: the places in whole images where a network is most wrong."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from mammography.arrays import Array, Image
from models.datasets.examples import Example
from models.imaging import dilate
from models.preparation.breast import PIXEL_MM
from models.preparation.contrast import fine_contrast
from models.simulation import skin
from models.simulation.blending import SOFT_LINES, blend, pick, somewhere
from models.simulation.canvas import Canvas
from models.simulation.vendor import restyle

IMAGES = 30  # each round
_LOOKALIKES_AN_IMAGE = 25
_SPOTS_AN_IMAGE = 5
_CELL = 96  # pixels; one spot a cell
_REACH = 240  # pixels kept around a spot


@dataclass(frozen=True)
class Spot:
    example: Example
    centre: Array  # (x, y) in pixels
    # Most mistakes need one vendor's look, which another draw seldom repeats, so the very pixels are kept too.
    seen: tuple[Array, ...]
    centre_in_seen: Array


def mine(logits: Callable[[Image], Array], examples: Sequence[Example], rng: Generator) -> list[Spot]:
    """Return the worst mistakes first. `logits` takes fine contrast, and may answer on a coarser grid."""
    found: list[tuple[float, Spot]] = []
    for index in rng.permutation(len(examples))[:IMAGES]:
        image, tissue, mask = (np.array(each) for each in examples[index].arrays())
        image = image.astype(np.float32)
        if rng.random() < 0.5:
            image = blend(image, tissue, _lookalikes(tissue, rng), rng)
        image = restyle(image, rng, PIXEL_MM)
        scores = logits(fine_contrast(image, tissue))
        step = round(image.shape[0] / scores.shape[0])
        if mask.any():  # A labelled finding is no mistake.
            scores = np.where(dilate(mask, 15)[::step, ::step], -np.inf, scores)
        for peak, centre in _peaks(scores, _CELL // step):
            left, top = corner = np.maximum(centre - _REACH, 0)
            box = slice(top, centre[1] + _REACH), slice(left, centre[0] + _REACH)
            seen = tuple(each[box].copy() for each in (image, tissue, mask))
            found.append((peak, Spot(examples[index], centre, seen, centre - corner)))
    found.sort(key=lambda scored: -scored[0])
    return [spot for _, spot in found[: max(1, len(found) * 2 // 3)]]


def _lookalikes(tissue: Array, rng: Generator) -> Canvas:
    canvas = Canvas(tissue.shape, PIXEL_MM)
    for _ in range(_LOOKALIKES_AN_IMAGE):
        pick(rng, SOFT_LINES)(canvas, rng, somewhere(rng, tissue, PIXEL_MM))
    if rng.random() < 0.3:
        skin.thicken(canvas, rng, tissue)
    return canvas


def _peaks(scores: Array, cell: int) -> list[tuple[float, Array]]:
    padded = np.pad(scores, [(0, -side % cell) for side in scores.shape], constant_values=-np.inf)
    peaks = padded.reshape(padded.shape[0] // cell, cell, -1, cell).max(axis=(1, 3))
    rows, columns = np.unravel_index(np.argsort(peaks, axis=None)[-_SPOTS_AN_IMAGE:], peaks.shape)
    return [(peaks[at], np.array(at[::-1]) * _CELL + _CELL // 2) for at in zip(rows, columns, strict=True)]
