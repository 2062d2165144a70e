"""Full-resolution training patches: real tissue with simulated findings, as some vendor might show it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from mammography.arrays import Array, Image
from models.breast import PIXEL_MM
from models.contrast import fine_contrast
from models.datasets.examples import Example
from models.datasets.mining import Spot
from models.datasets.patches import cut
from models.imaging import erode
from models.simulation.blending import (
    BENIGN_CALCIFICATIONS,
    LOOKALIKES,
    SUSPICIOUS_CALCIFICATIONS,
    blend,
    pick,
    somewhere,
)
from models.simulation.canvas import Canvas, log_uniform, one_of
from models.simulation.vendor import restyle
from models.simulation.vessels import Disease, artery

PATCH = 224


@dataclass(frozen=True)
class Scenes:
    examples: Sequence[Example]  # their masks, where they have any, are BAC
    hard: Sequence[Spot] = ()

    def draw(self, rng: Generator, *, arteries: float, suspicious: float, benign: float) -> tuple[Image, Canvas]:
        """A patch's fine contrast and its truth, given the chance of each kind of finding."""
        image, tissue, labelled = self._background(rng)
        canvas, inner = Canvas(image.shape, PIXEL_MM), np.zeros_like(tissue)
        inner[40:-40, 40:-40] = tissue[40:-40, 40:-40]
        for chance, diseased in ((arteries, True), (arteries / 6, True), (0.35, False)):
            if rng.random() < chance:
                middle, length = somewhere(rng, inner, PIXEL_MM), log_uniform(rng, 14, 50)
                artery(canvas, rng, middle, rng.uniform(0, 7), length, Disease.draw(rng) if diseased else None)
        for chance, kinds in (
            (suspicious, SUSPICIOUS_CALCIFICATIONS),
            (benign, BENIGN_CALCIFICATIONS),
            (0.4, LOOKALIKES),
        ):
            if rng.random() < chance:
                pick(rng, kinds)(canvas, rng, somewhere(rng, inner, PIXEL_MM))
        image = blend(image, tissue, canvas, rng)
        if rng.random() < 0.75:
            image = restyle(image, rng, PIXEL_MM)
        if not tissue.all() and rng.random() < 0.3:  # the outline is not found alike on every device
            tissue = erode(tissue, rng.uniform(1, 12))
        canvas.bac |= labelled
        for mask in (canvas.bac, canvas.suspicious, canvas.benign):
            mask &= tissue
        return fine_contrast(image, tissue), canvas

    def _background(self, rng: Generator) -> tuple[Array, ...]:
        if self.hard and rng.random() < 0.3:
            example, centre = one_of(rng, self.hard)
            arrays, centre = example.arrays(), centre + rng.normal(0, 20, 2)
        else:
            arrays = one_of(rng, self.examples).arrays()
            on_label = rng.random() < 0.5 and arrays[2][::8, ::8].any()
            centre = somewhere(rng, arrays[2 if on_label else 1], 1.0)
        return cut(arrays, centre, PATCH, rng, 1.0 if rng.random() < 0.5 else log_uniform(rng, 0.6, 1.3))
