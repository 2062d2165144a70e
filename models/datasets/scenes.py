"""Full-resolution training patches: real tissue with simulated findings, as some vendor might show it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from mammography.arrays import Array, Image
from models.datasets.examples import Example
from models.datasets.mining import Spot
from models.datasets.patches import cut
from models.imaging import erode
from models.preparation.breast import PIXEL_MM
from models.preparation.contrast import fine_contrast
from models.simulation import skin
from models.simulation.blending import (
    BENIGN_CALCIFICATIONS,
    LOOKALIKES,
    SUSPICIOUS_CALCIFICATIONS,
    blend,
    pick,
    somewhere,
)
from models.simulation.canvas import Canvas, log_uniform, one_of, texture
from models.simulation.vendor import restyle
from models.simulation.vessels import Disease, artery

PATCH = 224


@dataclass(frozen=True)
class Scenes:
    examples: Sequence[Example]  # their masks, where they have any, are BAC
    hard: Sequence[Spot] = ()

    def draw(self, rng: Generator, *, arteries: float, suspicious: float, benign: float) -> tuple[Image, Canvas]:
        """Return a patch's fine contrast and its truth, given the chance of each kind of finding."""
        if self.hard and rng.random() < 0.15:
            return self._mistake(rng)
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
        if not tissue.all() and rng.random() < 0.3:
            skin.thicken(canvas, rng, tissue)
        if rng.random() < 0.25:  # soft tissue is seldom as even as a drawn tube
            mottle = texture(rng, image.shape, log_uniform(rng, 0.2, 0.7) / PIXEL_MM)
            canvas.soft *= 1 + np.float32(rng.uniform(0.05, 0.25)) * mottle
        image = blend(image, tissue, canvas, rng)
        if rng.random() < 0.75:
            image = restyle(image, rng, PIXEL_MM)
        if not tissue.all() and rng.random() < 0.3:  # the outline is not found alike on every device
            tissue = erode(tissue, rng.uniform(1, 12))
        canvas.bac |= labelled
        for mask in (canvas.bac, canvas.suspicious, canvas.benign):
            mask &= tissue
        return fine_contrast(image, tissue), canvas

    def _hard_spot(self, rng: Generator) -> Spot:
        """Draw a mistake. The worse it is, the more likely."""
        return self.hard[int(len(self.hard) * rng.random() ** 1.7)]

    def _mistake(self, rng: Generator) -> tuple[Image, Canvas]:
        spot = self._hard_spot(rng)
        image, tissue, labelled = _cut(spot.seen, spot.centre_in_seen + rng.normal(0, 25, 2), rng)
        canvas = Canvas(image.shape, PIXEL_MM)
        canvas.bac |= labelled & tissue
        return fine_contrast(image, tissue), canvas

    def _background(self, rng: Generator) -> tuple[Array, ...]:
        if self.hard and rng.random() < 0.2:
            spot = self._hard_spot(rng)
            arrays, centre = spot.example.arrays(), spot.centre + rng.normal(0, 20, 2)
        else:
            arrays = one_of(rng, self.examples).arrays()
            on_label = rng.random() < 0.5 and arrays[2][::8, ::8].any()
            centre = somewhere(rng, arrays[2 if on_label else 1], 1.0)
        return _cut(arrays, centre, rng)


def _cut(arrays: tuple[Array, ...], centre: Array, rng: Generator) -> tuple[Array, ...]:
    return cut(arrays, centre, PATCH, rng, 1.0 if rng.random() < 0.5 else log_uniform(rng, 0.6, 1.3))
