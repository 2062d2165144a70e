"""Soft-tissue findings. Each takes a canvas, a generator and its centre."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from mammography.arrays import Array
from models.simulation.canvas import Canvas, direction, log_uniform, texture
from models.simulation.vessels import course, tube

# A margin has lobes, microlobes and fuzz. Each has a share, and a size relative to the lump's.
_MARGIN = ((0.8, 0.3), (0.45, 0.12), (0.25, 0.05))


def _lump(canvas: Canvas, rng: Generator, centre: Array, radius: float, ragged: float, depth_mm: float) -> None:
    box, x, y = canvas.window(centre, radius * 2.2)
    (cosine, sine), stretch = direction(rng.uniform(0, 7)), rng.uniform(1, 1.3)
    body = 1 - (((x * cosine + y * sine) / stretch) ** 2 + ((y * cosine - x * sine) * stretch) ** 2) / radius**2
    margin = sum(share * texture(rng, x.shape, max(0.6, radius * size / canvas.pixel_mm)) for share, size in _MARGIN)
    shape = np.maximum(body + ragged * margin * np.clip(body + 1.5, 0, 1), 0)
    canvas.soft[box] += depth_mm * np.minimum(shape, 1.2) ** (0.5 + ragged * rng.uniform(0.3, 1.2))


def _spicules(canvas: Canvas, rng: Generator, centre: Array, radius: float, count: int) -> None:
    for angle in rng.uniform(0, 2 * np.pi, count):
        length = radius * log_uniform(rng, 0.7, 2.6)
        middle = centre + direction(angle) * (radius * 0.5 + length / 2)
        path = course(rng, middle, angle + rng.normal(0, 0.15), length, log_uniform(rng, 0.2, 0.6), 0.1)
        narrowing = np.linspace(1.3, 0.3, len(path.points))
        tube(canvas, replace(path, radius=path.radius * narrowing), canvas.soft, rng.uniform(1, 3.5))


def suspicious_mass(canvas: Canvas, rng: Generator, centre: Array) -> None:
    """Draw an ill-defined mass, which is usually spiculated."""
    radius = log_uniform(rng, 4, 13)
    _lump(canvas, rng, centre, radius, rng.uniform(0.2, 0.5), (5 + radius) * rng.uniform(0.8, 1.7))
    if rng.random() < 0.7:
        _spicules(canvas, rng, centre, radius, int(rng.integers(8, 40)))
    canvas.stroke(canvas.suspicious, centre[None], np.array([radius * 1.15]))


def distortion(canvas: Canvas, rng: Generator, centre: Array) -> None:
    """Draw lines that converge on little or no mass."""
    radius = rng.uniform(5, 9)
    _lump(canvas, rng, centre, radius * 0.7, 0.5, rng.uniform(2, 7))
    _spicules(canvas, rng, centre, radius, int(rng.integers(25, 55)))
    canvas.stroke(canvas.suspicious, centre[None], np.array([radius * 1.2]))


def lymph_node(canvas: Canvas, rng: Generator, centre: Array) -> None:
    """Draw a benign node: small and sharply outlined, with a fatty hilum."""
    radius = log_uniform(rng, 2, 5)
    depth = radius * rng.uniform(1, 2.2)
    _lump(canvas, rng, centre, radius, 0.04, depth)
    _lump(canvas, rng, centre + direction(rng.uniform(0, 7)) * radius * 0.45, radius * 0.45, 0.1, -0.55 * depth)
    canvas.stroke(canvas.benign, centre[None], np.array([radius]))
