"""Training examples for the soft-tissue network: mosaics of tiles, each around a mass or something that looks like one.

A mosaic shows a dozen findings for the cost of one whole view. Nearly every normal tile comes from an image that also
gives tiles with masses, so that neither "is a film" nor "was a small JPEG" predicts cancer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from mammography.arrays import Array, Image, Mask
from models.datasets.patches import cut
from models.imaging import blur, dilate, erode, resample_mask
from models.preparation.coarse import AIR, COARSE_MM, Coarse
from models.simulation import calcifications, devices, masses, vessels
from models.simulation.blending import SOFT_AS_MG_CM2, Finding, pick, somewhere
from models.simulation.canvas import Canvas, log_uniform, one_of, texture

TILE = 112
TILES = (4, 3)  # rows and columns
SCREENING_CANCER_MM = (7, 22)  # Screening finds smaller cancers than the clinics that outlined these.
_LARGEST_MM = 75  # A larger mass does not fit in a tile at any zoom.
_LOOKALIKES = 16  # for each image
_SIMULATED_SHARE = 0.06  # of lookalikes' tiles get a simulated cancer, as few outlined ones are very white


def _calcified_artery(canvas: Canvas, rng: Generator, middle: Array) -> None:
    vessels.artery(canvas, rng, middle, rng.uniform(0, 7), rng.uniform(30, 60), vessels.Disease.draw(rng))


_HARMLESS: dict[Finding, float] = {
    _calcified_artery: 2.0,
    calcifications.coarse: 2.0,
    calcifications.rim: 1.5,
    calcifications.rods: 0.7,
    devices.marker: 1.0,
    devices.clips: 1.0,
    devices.scar_wire: 0.3,
    vessels.skin_fold: 0.5,
}


@dataclass(frozen=True)
class Outlined:
    """One view with its masses, of which it may have none."""

    picture: Array
    tissue: Mask
    mass: Mask
    unsure: Mask  # thickened skin, and the surroundings of a mass
    lookalikes: Array  # (x, y) of the brightest lumps of normal tissue

    @classmethod
    def of(cls, fine: Array, fine_tissue: Mask, outlines: Mask, *, with_skin: bool = False) -> "Outlined":
        """`with_skin` says that the outlines take in thickened skin too."""
        coarse = Coarse.of(fine, fine_tissue)
        picture, tissue = coarse.picture, coarse.tissue
        mass = resample_mask(outlines, tissue.shape)
        unsure = dilate(mass, 7 / COARSE_MM)
        if with_skin:
            mass = dilate(erode(mass & erode(tissue, 4 / COARSE_MM), 2 / COARSE_MM), 2 / COARSE_MM)
        return cls(picture.astype(np.float16), tissue, mass & tissue, unsure, _lookalikes(picture, tissue, unsure))

    @property
    def mass_mm(self) -> float:
        return float(2 * np.sqrt(self.mass.sum() / np.pi) * COARSE_MM)


def _lookalikes(picture: Image, tissue: Mask, unsure: Mask) -> Array:
    filled = np.where(tissue, picture, 0)
    lumps = blur(filled, 2.5 / COARSE_MM) - 0.7 * blur(filled, 8 / COARSE_MM)
    # The skin line would otherwise take most of the places.
    lumps[~erode(np.pad(tissue, 1), 6 / COARSE_MM)[1:-1, 1:-1]] -= 0.5
    peaks = (lumps == cv2.dilate(lumps, np.ones((31, 31)))) & tissue & ~unsure
    return np.argwhere(peaks)[np.argsort(-lumps[peaks])[:_LOOKALIKES], ::-1]


class Mistake(NamedTuple):
    """Normal tissue that a network took for a mass."""

    view: Outlined
    centre: Array  # (x, y)


class _Tile(NamedTuple):
    picture: Image
    malignant: Mask
    benign: Mask
    normal: Mask


class Mosaics:
    def __init__(self, malignant: Sequence[Outlined], benign: Sequence[Outlined], normal: Sequence[Outlined]) -> None:
        self.mistakes: Sequence[Mistake] = []  # the worst first
        self.malignant, self.benign = (
            [each for each in views if 0 < each.mass_mm < _LARGEST_MM] for views in (malignant, benign)
        )
        self.all = [each for each in (*malignant, *benign, *normal) if len(each.lookalikes)]

    def __call__(self, rng: Generator) -> Sequence[Array]:
        """Return the picture, its malignant masses, its benign ones, and what is known to be neither."""
        rows = [[self._tile(rng) for _ in range(TILES[1])] for _ in range(TILES[0])]
        return [np.block([[tile[layer] for tile in row] for row in rows]) for layer in range(4)]

    def _tile(self, rng: Generator) -> _Tile:
        chance = rng.random()
        if chance >= 0.5:
            return self._lookalike_tile(rng)
        return self._mass_tile(rng, malignant=chance < 0.37 or not self.benign)

    def _mass_tile(self, rng: Generator, *, malignant: bool) -> _Tile:
        source = one_of(rng, self.malignant if malignant else self.benign)
        centre = np.argwhere(source.mass)[:, ::-1].mean(axis=0)
        if not source.mass[round(centre[1]), round(centre[0])]:  # It lies between two masses.
            centre = somewhere(rng, source.mass, 1.0)
        zoom = float(np.clip(log_uniform(rng, *SCREENING_CANCER_MM) / source.mass_mm, 0.5, 1.15))
        if rng.random() < 0.35:
            zoom = min(log_uniform(rng, 0.7, 1.15), 38 / source.mass_mm)
        picture, tissue, mass, unsure = _cut(source, centre, zoom, rng)
        if rng.random() < 0.1:  # In a fatty breast, balancing makes a mass far whiter than it is on most films.
            picture = picture + np.maximum(picture, 0) * blur(mass.astype(np.float32), 3) * rng.uniform(0.3, 1.2)
        picture, nothing = _restyled(picture, tissue, rng), np.zeros_like(mass)
        return _Tile(picture, mass if malignant else nothing, nothing if malignant else mass, ~unsure)

    def _lookalike_tile(self, rng: Generator) -> _Tile:
        if self.mistakes and rng.random() < 0.7:
            source, centre = self.mistakes[int(len(self.mistakes) * rng.random() ** 1.5)]
            zoom = log_uniform(rng, 0.75, 1.15)
        else:
            source, zoom = one_of(rng, self.all), log_uniform(rng, 0.5, 1.15)
            centre = source.lookalikes[int(len(source.lookalikes) * rng.random() ** 2)]
            if rng.random() < 0.15:
                centre = somewhere(rng, source.tissue, 1.0)
        # A real mass at the edge of this tile is neither learned from nor held against the network.
        picture, tissue, _, unsure = _cut(source, centre, zoom, rng)
        canvas = Canvas(picture.shape, COARSE_MM)
        if rng.random() < _SIMULATED_SHARE and tissue.mean() > 0.8:
            masses.suspicious_mass(canvas, rng, rng.uniform(0.4, 0.6, 2) * TILE * COARSE_MM)
            picture = _with(canvas, picture, rng)
            unsure = unsure | dilate(canvas.suspicious > 0, 7 / COARSE_MM)
        return _Tile(_restyled(picture, tissue, rng), (canvas.suspicious > 0) & tissue, np.zeros_like(tissue), ~unsure)


def _cut(source: Outlined, centre: Array, zoom: float, rng: Generator) -> tuple[Array, ...]:
    layers = source.picture, source.tissue, source.mass, source.unsure
    return cut(layers, centre + rng.normal(0, 9 / zoom, 2), TILE, rng, zoom)


def _with(canvas: Canvas, picture: Image, rng: Generator) -> Image:
    added = blur(canvas.soft + (canvas.mineral + canvas.arterial) / SOFT_AS_MG_CM2, 0.8) * rng.uniform(0.07, 0.25)
    white = rng.uniform(2, 4)
    return picture + white * np.tanh(added / white)


def _restyled(picture: Image, tissue: Mask, rng: Generator) -> Image:
    """Add the harmless things, and the differences between machines, that the outlined images have too few of."""
    if rng.random() < 0.2:
        canvas = Canvas(picture.shape, COARSE_MM)
        for _ in range(rng.integers(1, 3)):
            pick(rng, _HARMLESS)(canvas, rng, rng.uniform(0.2, 0.8, 2) * TILE * COARSE_MM)
        picture = _with(canvas, picture, rng)
    if rng.random() < 0.4:
        picture = blur(picture, rng.uniform(0.4, 0.9))
    for low, high in ((0.8, 2), (3, 12)):
        if rng.random() < 0.5:
            detail = picture - blur(picture, log_uniform(rng, low, high))
            picture = picture + detail * np.float32(rng.uniform(-0.3, 0.5))
    if rng.random() < 0.75:
        picture = picture + texture(rng, picture.shape, rng.uniform(0.55, 0.9)) * np.float32(rng.uniform(0.02, 0.17))
    picture = picture * log_uniform(rng, 0.8, 1.25) + rng.normal(0, 0.12)
    return np.where(tissue, picture, AIR).astype(np.float32)
