"""Arteries with mineral in their walls, and the smooth lines that are mistaken for them."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, minimum_filter1d
from scipy.special import ndtri

from mammography.arrays import Array
from models.simulation.canvas import STEP_MM, Canvas, direction, log_uniform, wander

MARKED_COVERAGE = 0.05  # A reader outlines the artery where at least this share of its wall is calcified.
BRIDGED_MM = 1.5  # The outline runs on through gaps that are shorter than this.


@dataclass(frozen=True)
class Course:
    points: Array
    heading: Array
    tilt: Array  # The angle out of the image plane.
    radius: Array


@dataclass(frozen=True)
class Disease:
    """How a woman's arteries are calcified."""

    coverage: float  # The calcified share of the wall: 0.1 is a dotted line, and 0.9 a solid tram-track.
    wall_mg_cm2: float  # The mineral in the calcified parts of the wall.
    patchiness: float
    grain_along_mm: float
    grain_around_mm: float
    blood: float | None = None  # The vessel's own contrast, from 0 in gland to 1 in fat. None is random.

    @classmethod
    def draw(cls, rng: Generator, severity: float | None = None) -> "Disease":
        severity = rng.random() if severity is None else severity
        along, around = [
            (log_uniform(rng, 0.05, 0.18), log_uniform(rng, 0.06, 0.2)),  # granules
            (log_uniform(rng, 0.05, 0.2), log_uniform(rng, 0.2, 0.9)),  # rings
            (log_uniform(rng, 0.15, 0.8), log_uniform(rng, 0.12, 0.6)),  # plates and streaks
        ][rng.choice(3, p=[0.35, 0.3, 0.35])]
        wall = log_uniform(rng, 5.5, 20) * (1 - 0.4 * severity * rng.random())
        return cls(0.1 + 0.85 * severity**1.4, wall, rng.uniform(0.2, 1.3), along, around)


def course(rng: Generator, middle: Array, heading: float, length_mm: float, radius_mm: float, bends: float) -> Course:
    """Make a smooth random path in three dimensions, which passes through `middle`."""
    count = max(8, int(length_mm / STEP_MM))
    scale = log_uniform(rng, 1.3, 7) * max(1.0, radius_mm / 0.6)
    headings = heading + bends * (wander(rng, count, scale) + 0.25 * wander(rng, count, 0.9))
    tilt = np.clip(bends * 0.7 * wander(rng, count, scale), -1.4, 1.4)
    points = np.cumsum(direction(headings) * (np.cos(tilt) * STEP_MM)[:, None], axis=0)
    radius = radius_mm * np.linspace(1.1, 0.9, count) * np.exp(rng.uniform(0.03, 0.13) * wander(rng, count, 1.0))
    return Course(points - points[count // 2] + middle, headings, tilt, radius)


def tube(canvas: Canvas, path: Course, layer: Array, per_mm: Array | float) -> None:
    """Project a solid cylinder, adding `per_mm` for each millimetre that a ray travels inside it."""
    samples = max(3, int(2 * path.radius.max() / (0.6 * canvas.pixel_mm)))
    across = (np.arange(samples) + 0.5) * 2 / samples - 1
    points = (
        path.points[:, None] + (direction(path.heading + np.pi / 2) * path.radius[:, None])[:, None] * across[:, None]
    )
    chords = np.sqrt(1 - across**2)
    canvas.deposit(layer, points, np.outer(per_mm * np.pi * path.radius**2 * STEP_MM, chords / chords.sum()))


def tapered(count: int) -> Array:
    return np.sqrt(np.sin(np.linspace(0.01, np.pi - 0.01, count)))


def artery(
    canvas: Canvas, rng: Generator, middle: Array, heading: float, length_mm: float, disease: Disease | None
) -> None:
    """Draw a branching artery. With no disease, only its soft tissue shows."""
    radius = log_uniform(rng, 0.25, 1.0) if rng.random() < 0.9 else rng.uniform(0.9, 1.3)
    trunk = course(rng, middle, heading, length_mm, radius, log_uniform(rng, 0.15, 1.3))
    paths = [trunk]
    for _ in range(rng.poisson(length_mm / 80)):
        fork = rng.integers(len(trunk.points))
        turn = rng.choice([-1, 1]) * rng.uniform(0.4, 1.2)
        size = max(0.22, radius * rng.uniform(0.55, 0.9))
        branch = course(rng, middle, trunk.heading[fork] + turn, length_mm * rng.uniform(0.2, 0.5), size, 0.45)
        paths.append(replace(branch, points=branch.points - branch.points[0] + trunk.points[fork]))
    blood = rng.uniform(0, 1.1)  # In fat an artery stands out, and in gland it has no contrast at all.
    if disease and disease.blood is not None:
        blood = disease.blood
    for path in paths:
        count = len(path.points)
        tube(canvas, path, canvas.soft, blood * tapered(count) * np.clip(1 + 0.3 * wander(rng, count, 5), 0, 1.2))
        if disease:
            _calcify(canvas, rng, path, disease)


def _calcify(canvas: Canvas, rng: Generator, path: Course, disease: Disease) -> None:
    count, girth = len(path.points), 2 * np.pi * float(path.radius.mean())
    around = max(16, int(girth / 0.06))
    angle = np.linspace(0, 2 * np.pi, around, endpoint=False)

    def grain(along_mm: float, around_mm: float) -> Array:
        noise = rng.standard_normal((count, around), np.float32)
        noise = gaussian_filter1d(noise, around_mm * around / girth, axis=1, mode="wrap")
        noise = cv2.GaussianBlur(noise, (1, 0), sigmaX=0.1, sigmaY=along_mm / STEP_MM)
        return noise / noise.std()

    fine = grain(0.05, 0.06)
    roughness = rng.uniform(0.05, 0.65)
    field = np.sqrt(1 - roughness**2) * grain(disease.grain_along_mm, disease.grain_around_mm) + roughness * fine
    patches = disease.patchiness * (wander(rng, count, log_uniform(rng, 1.5, 7)) + 0.4 * wander(rng, count, 0.6))
    patches -= 3 * (1 - tapered(count)) ** 2
    # Early disease keeps to one wall.
    one_wall = rng.uniform(0, 1.4) * (1 - disease.coverage) * np.cos(angle - 1.5 * wander(rng, count, 6)[:, None])
    softness = log_uniform(rng, 0.3, 2.5)
    calcified = np.clip((field + patches[:, None] + one_wall + ndtri(disease.coverage)) / softness + 0.15, 0, 1)

    marked = gaussian_filter1d(calcified.mean(axis=1), 0.4 / STEP_MM) > MARKED_COVERAGE
    bridge = int(BRIDGED_MM / STEP_MM)
    marked = minimum_filter1d(maximum_filter1d(marked, bridge), bridge)
    canvas.stroke(canvas.bac, path.points[marked][::4], path.radius[marked][::4] + 0.08)

    wall = (
        disease.wall_mg_cm2 * calcified * np.exp(rng.uniform(0.05, 0.45) * fine + 0.2 * wander(rng, count, 1)[:, None])
    )
    radius = path.radius[:, None] * (1 + rng.uniform(0.02, 0.12) * fine[::-1])
    sideways, lengthways = radius * np.cos(angle), radius * np.sin(angle) * np.sin(path.tilt)[:, None]
    points = (
        path.points[:, None]
        + direction(path.heading + np.pi / 2)[:, None] * sideways[..., None]
        + direction(path.heading)[:, None] * lengthways[..., None]
    )
    canvas.deposit(canvas.arterial, points, wall * STEP_MM * girth / around)


def clear_artery(canvas: Canvas, rng: Generator, middle: Array) -> None:
    artery(canvas, rng, middle, rng.uniform(0, 7), rng.uniform(25, 60), None)


def vein(canvas: Canvas, rng: Generator, middle: Array) -> None:
    path = course(
        rng, middle, rng.uniform(0, 7), rng.uniform(30, 70), log_uniform(rng, 0.4, 1.8), rng.uniform(0.1, 0.6)
    )
    tube(canvas, path, canvas.soft, rng.uniform(0.4, 1.4) * tapered(len(path.points)))


def ligaments(canvas: Canvas, rng: Generator, middle: Array) -> None:
    """Draw Cooper's ligaments, which are sheets seen edge on: thin arcs that cross or run side by side."""
    heading, (apart_mm, fan) = rng.uniform(0, 7), ((2, 0.5), (0.7, 0.06))[rng.integers(2)]
    for _ in range(rng.integers(1, 5)):
        centre, turn = middle + rng.normal(0, apart_mm, 2), rng.normal(0, fan)
        radius = log_uniform(rng, 0.06, 0.3)
        path = course(rng, centre, heading + turn, rng.uniform(6, 35), radius, fan * rng.uniform(0.1, 0.7))
        count = len(path.points)
        depth = log_uniform(rng, 0.4, 2.5) * np.exp(0.3 * wander(rng, count, 2))
        tube(canvas, path, canvas.soft, depth / (2 * radius) * tapered(count) ** 2)


def skin_fold(canvas: Canvas, rng: Generator, middle: Array) -> None:
    """Draw a bright band with a line of trapped air beside it."""
    path = course(rng, middle, rng.uniform(0, 7), rng.uniform(25, 60), log_uniform(rng, 0.25, 1.5), 0.08)
    fade = tapered(len(path.points))
    tube(canvas, path, canvas.soft, rng.uniform(0.7, 2.5) * fade)
    beside = path.points + direction(path.heading + np.pi / 2) * path.radius[:, None] * 1.3
    tube(canvas, replace(path, points=beside, radius=path.radius * 0.5), canvas.soft, -rng.uniform(0.5, 4) * fade)


def scar(canvas: Canvas, rng: Generator, middle: Array) -> None:
    """Draw a band so dense that it saturates. Sharpening then lifts its two edges, like an artery's walls."""
    path = course(rng, middle, rng.uniform(0, 7), rng.uniform(12, 45), log_uniform(rng, 0.4, 1.6), 0.25)
    count = len(path.points)
    tube(canvas, path, canvas.soft, log_uniform(rng, 1.5, 9) * tapered(count) * np.exp(0.3 * wander(rng, count, 3)))
