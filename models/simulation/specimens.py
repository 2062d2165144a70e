"""Small exposures of one artery each, with its true mass: what the rules for mass are fitted on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from mammography.arrays import Array, Image
from models.datasets.examples import Example
from models.imaging import erode
from models.simulation.anatomy import Anatomy, Build, borrow, grow
from models.simulation.blending import somewhere
from models.simulation.canvas import Canvas, log_uniform, one_of
from models.simulation.exposure import expose, present, spectra
from models.simulation.vendor import acquire
from models.simulation.vessels import Disease, artery

SIDE_MM = 36
PER_BREAST = 25
_RANDOM_STREAM = 105


@dataclass(frozen=True)
class Specimen:
    raw: Array
    pixel_mm: float
    beam: str
    thickness_mm: float
    arterial: Image  # mg/cm² of hydroxyapatite
    blood: float
    processed: Image  # The same exposure, as some vendor would show it.
    processed_pixel_mm: float


def specimens(backgrounds: Sequence[Example], seed: int, *, sleeves: bool = False) -> Iterator[Specimen]:
    """Cut specimens from one breast, which is procedural for even seeds and has real tissue for odd ones."""
    rng = np.random.default_rng([_RANDOM_STREAM, seed])
    build, pixel_mm = Build.draw(rng), one_of(rng, (0.07, 0.085, 0.1, 0.1))
    if seed % 2 and backgrounds:
        breast = borrow(one_of(rng, backgrounds), build, pixel_mm)
    else:
        breast = grow(rng, build, "CC", pixel_mm)
    side = round(SIDE_MM / pixel_mm)
    thick = np.pad(breast.thickness[::8, ::8] > 0.5 * build.thickness_mm, 1)
    middles = erode(thick, side / 12)[1:-1, 1:-1].repeat(8, axis=0).repeat(8, axis=1)
    if not middles.any():
        return
    for _ in range(PER_BREAST):
        left, top = (somewhere(rng, middles, 1.0) - side / 2).astype(int)
        yield _specimen(rng, breast, (slice(top, top + side), slice(left, left + side)), build.thickness_mm, sleeves)


def _specimen(
    rng: Generator, breast: Anatomy, box: tuple[slice, slice], thickness_mm: float, sleeves: bool
) -> Specimen:
    pixel_mm, tissue = breast.canvas.pixel_mm, breast.tissue[box]
    canvas = Canvas(tissue.shape, pixel_mm)
    canvas.soft += breast.canvas.soft[box]
    blood = one_of(rng, (0.0, 1.0, rng.uniform(0, 1.1)))
    disease = replace(Disease.draw(rng), blood=blood)
    if rng.random() < 0.35:  # Thin, even plates hide the lumen better than granules do.
        along, around = log_uniform(rng, 0.4, 2.5), log_uniform(rng, 0.3, 1.5)
        disease = replace(disease, wall_mg_cm2=log_uniform(rng, 3, 12), grain_along_mm=along, grain_around_mm=around)
    if sleeves:
        sleeve(canvas, rng, blood)
    else:
        artery(canvas, rng, np.full(2, SIDE_MM / 2), rng.uniform(0, 7), 0.9 * SIDE_MM, disease)
    beam = one_of(rng, list(spectra()))
    raw = expose(Anatomy(breast.thickness[box], breast.gland[box], canvas, tissue), rng, beam)
    shown = present(raw, tissue, rng, pixel_mm, synthetic=rng.random() < 0.15).astype(np.float32) / 4095
    processed, processed_mm = acquire(shown, rng, pixel_mm) if rng.random() < 0.8 else (shown, pixel_mm)
    return Specimen(raw, pixel_mm, beam, thickness_mm, canvas.arterial, blood, processed, processed_mm)


def sleeve(canvas: Canvas, rng: Generator, blood: float) -> None:
    """Draw a wavy tube across the canvas, whose wall has a thickness and whose patches go all the way round it.

    It shares no code with `artery`, so that a rule fitted on both does not rest on the habits of either.
    """
    pixel_mm, (rows, columns) = canvas.pixel_mm, canvas.shape
    y, x = (np.indices(canvas.shape, np.float32) + 0.5) * pixel_mm
    swing, wavelength, phase = rng.uniform(0.5, 4), rng.uniform(18, 45), rng.uniform(0, 7)
    angle = 2 * np.pi * x / wavelength + phase
    slant = np.hypot(1, swing * 2 * np.pi / wavelength * np.cos(angle))
    radius, wall_mm, wall_mg_cm2 = rng.uniform(0.35, 1.1), rng.uniform(0.03, 0.18), log_uniform(rng, 4, 22)
    outer = radius + rng.uniform(0, 0.15)

    def chord(of_radius: float) -> Array:
        """Average three rays a pixel, since the wall can be thinner than one."""
        centre = rows * pixel_mm / 2 + swing * np.sin(angle)
        rays = [(y + shift * pixel_mm - centre) / slant for shift in (-1 / 3, 0, 1 / 3)]
        return np.mean([2 * np.sqrt(np.maximum(of_radius**2 - ray**2, 0)) for ray in rays], axis=0)

    patches = gaussian_filter1d(rng.normal(size=columns), rng.uniform(0.5, 3) / pixel_mm)
    grain = gaussian_filter(rng.normal(size=canvas.shape), rng.uniform(0.08, 0.35) / pixel_mm)
    calcified = np.clip(1.5 * patches / patches.std() + rng.uniform(0.3, 2), 0, 1)
    calcified = calcified * np.clip(1 + rng.uniform(0.2, 1) * grain / grain.std(), 0, 2)
    inside = (x > 2) & (x < columns * pixel_mm - 2)
    canvas.arterial += inside * calcified * wall_mg_cm2 * (chord(radius) - chord(radius - wall_mm)) / wall_mm
    canvas.soft += inside * blood * chord(outer)
