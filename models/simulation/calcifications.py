"""Calcifications that are not arterial. Each takes a canvas, a generator and its centre."""

import numpy as np
from numpy.random import Generator

from mammography.arrays import Array
from models.simulation.canvas import Canvas, direction, log_uniform, texture, wander
from models.simulation.vessels import course, tapered, tube

MG_CM2_PER_MM = 150  # Calcifications are porous, and have about half the density of the pure mineral.


def specks(canvas: Canvas, rng: Generator, centres: Array, sizes_mm: Array, peak_mg_cm2: float, ragged: float) -> None:
    """Each speck is a small cloud of points, bent and stretched as far as it is `ragged`."""
    count, points = len(centres), 48
    cloud = rng.normal(0, 0.25, (count, points, 2)).clip(-0.5, 0.5)
    stretch = 1 + ragged * rng.exponential(0.7, (count, 1)).clip(0, 3)
    along = cloud[..., 0] * stretch
    across = cloud[..., 1] / np.sqrt(stretch) + ragged * rng.normal(0, 0.4, (count, 1)) * np.abs(along)
    angle = rng.uniform(0, 7, (count, 1))
    offsets = direction(angle) * along[..., None] + direction(angle + np.pi / 2) * across[..., None]
    peaks = peak_mg_cm2 * np.exp(rng.normal(0, 0.35, count)) * np.sqrt(sizes_mm / sizes_mm.mean())
    amounts = peaks * (0.45 * sizes_mm**2 * np.sqrt(stretch[:, 0]) + 0.015) / points
    canvas.deposit(canvas.mineral, centres[:, None] + offsets * sizes_mm[:, None, None], np.repeat(amounts, points))


def cluster(canvas: Canvas, rng: Generator, centre: Array) -> None:
    """Draw suspicious grouped or segmental microcalcifications, from amorphous to coarse and pleomorphic."""
    count = int(log_uniform(rng, 7, 140))
    spread = np.sqrt(count) * log_uniform(rng, 0.22, 0.8)
    stretch, angle = log_uniform(rng, 1, 2.2), rng.uniform(0, 7)
    axes = np.stack([direction(angle) * stretch, direction(angle + np.pi / 2) / stretch])
    groups = rng.normal(0, spread * 0.7, (rng.integers(1, 7), 2)) @ axes
    offsets = (groups - groups.mean(axis=0))[rng.integers(len(groups), size=count)]
    centres = centre + offsets + rng.normal(0, spread * 0.6, (count, 2)).clip(-1.2 * spread, 1.2 * spread) @ axes
    sizes = log_uniform(rng, 0.15, 0.45) * np.exp(rng.normal(0, 0.35, count))
    specks(canvas, rng, centres, sizes, log_uniform(rng, 11, 40), rng.uniform(0.2, 1))
    canvas.stroke(canvas.suspicious, centres, np.full(count, 1.5))


def casting(canvas: Canvas, rng: Generator, centre: Array) -> None:
    """Draw suspicious fine linear and branching casts, which fill ducts instead of lining a wall."""
    heading, peak = rng.uniform(0, 7), log_uniform(rng, 14, 45)
    for _ in range(rng.integers(2, 7)):
        start, length = centre + rng.normal(0, 2.5, 2), rng.uniform(3, 14)
        duct = course(rng, start, heading + rng.normal(0, 0.6), length, log_uniform(rng, 0.08, 0.25), 0.4)
        broken = np.clip(wander(rng, len(duct.points), 0.25) - rng.uniform(-0.2, 0.8), 0, 1)
        tube(canvas, duct, canvas.mineral, broken * peak / (2 * duct.radius))
        count = int(length * rng.uniform(0.4, 1.3)) + 1
        centres = duct.points[rng.integers(len(duct.points), size=count)] + rng.normal(0, 0.9, (count, 2))
        specks(canvas, rng, centres, 0.25 * np.exp(rng.normal(0, 0.4, count)), peak, 1)
        canvas.stroke(canvas.suspicious, duct.points[::15], np.full(len(duct.points[::15]), 1.5))


def scattered(canvas: Canvas, rng: Generator, centre: Array) -> None:
    """Draw a few benign round and punctate calcifications, far apart."""
    for _ in range(rng.integers(1, 6)):
        point, radius = centre + rng.normal(0, 9, 2), log_uniform(rng, 0.1, 0.9)
        box, x, y = canvas.window(point, radius + 0.3)
        chord = 2 * np.sqrt(np.maximum((radius + 0.03) ** 2 - x**2 - (y * rng.uniform(1, 1.3)) ** 2, 0))
        canvas.mineral[box] += chord * MG_CM2_PER_MM * rng.uniform(0.3, 0.9)
        if radius > 0.25:
            canvas.stroke(canvas.benign, point[None], np.array([radius + 1]))


def rods(canvas: Canvas, rng: Generator, centre: Array) -> None:
    """Draw benign, smooth, solid secretory calcifications that point one way."""
    heading = rng.uniform(0, 7)
    for _ in range(rng.integers(1, 8)):
        point, radius = centre + rng.normal(0, 5, 2), log_uniform(rng, 0.14, 0.55)
        rod = course(rng, point, heading + rng.normal(0, 0.25), log_uniform(rng, 1.5, 12), radius, 0.1)
        tube(canvas, rod, canvas.mineral, MG_CM2_PER_MM * rng.uniform(0.3, 0.9) * tapered(len(rod.points)))
        canvas.stroke(canvas.benign, rod.points[::10], rod.radius[::10] + 1)


def rim(canvas: Canvas, rng: Generator, centre: Array) -> None:
    """Draw the benign eggshell of an oil cyst, or a lucent-centred skin calcification."""
    radius, shell = log_uniform(rng, 0.5, 7), rng.uniform(0.08, 0.25)
    box, x, y = canvas.window(centre, radius * 1.2 + 0.3)
    uneven = 1 + 0.04 * texture(rng, x.shape, radius * 0.5 / canvas.pixel_mm)
    squared = (x**2 + (y * rng.uniform(1, 1.4)) ** 2) * uneven
    chord = 2 * (np.sqrt(np.maximum(radius**2 - squared, 0)) - np.sqrt(np.maximum((radius - shell) ** 2 - squared, 0)))
    flakes = np.clip(rng.uniform(0.2, 2) + texture(rng, x.shape, log_uniform(rng, 0.15, 1) / canvas.pixel_mm), 0, 1)
    canvas.mineral[box] += chord * flakes * MG_CM2_PER_MM * log_uniform(rng, 0.1, 0.6)
    canvas.benign[box] |= squared < (radius + 0.3) ** 2


def coarse(canvas: Canvas, rng: Generator, centre: Array) -> None:
    """Draw a benign popcorn or dystrophic lump."""
    radius = log_uniform(rng, 1.2, 5)
    box, x, y = canvas.window(centre, radius * 1.6)
    body = 1 - (x**2 + (y * rng.uniform(1, 2)) ** 2) / radius**2
    lumps = body + 0.4 * texture(rng, x.shape, radius * rng.uniform(0.1, 0.3) / canvas.pixel_mm)
    solid = np.sqrt(np.clip(lumps - 0.15, 0, 1)) * (body > -0.8)
    canvas.mineral[box] += solid * MG_CM2_PER_MM * rng.uniform(0.3, 1.2)
    canvas.benign[box] |= body > -0.3
