"""Man-made things in and on a breast. Each takes a canvas, a generator and its centre."""

import cv2
import numpy as np
from numpy.random import Generator

from mammography.arrays import Array
from models.simulation.canvas import STEP_MM, Canvas, log_uniform, texture
from models.simulation.vessels import course, tube

METAL_MG_CM2_PER_MM = 600


def clips(canvas: Canvas, rng: Generator, centre: Array) -> None:
    for _ in range(rng.integers(1, 5)):
        point, bends = centre + rng.normal(0, 5, 2), rng.choice([0.02, 2.0])
        clip = course(rng, point, rng.uniform(0, 7), rng.uniform(2.5, 8), rng.uniform(0.15, 0.4), bends)
        tube(canvas, clip, canvas.mineral, METAL_MG_CM2_PER_MM * rng.uniform(0.3, 1))
        canvas.stroke(canvas.benign, clip.points[::10], clip.radius[::10] + 1)


def scar_wire(canvas: Canvas, rng: Generator, centre: Array) -> None:
    """Draw a solid or evenly beaded wire, as is taped over a scar."""
    wire = course(rng, centre, rng.uniform(0, 7), rng.uniform(20, 60), log_uniform(rng, 0.12, 0.6), 0.2)
    beads = np.sin(np.arange(len(wire.points)) * STEP_MM * rng.uniform(2, 6)) > rng.choice([-2, 0])
    tube(canvas, wire, canvas.mineral, beads * METAL_MG_CM2_PER_MM * log_uniform(rng, 0.06, 1))


def marker(canvas: Canvas, rng: Generator, centre: Array) -> None:
    """Draw a nipple pellet, or the ring around a mole."""
    ring = rng.random() < 0.5
    radius = rng.uniform(4, 8) if ring else rng.uniform(0.7, 1.3)
    box, x, y = canvas.window(centre, radius + 2)
    distance = np.hypot(x, y * (rng.uniform(1, 2) if ring else 1))
    inside = rng.uniform(0.3, 0.9) - np.abs(distance - radius) if ring else radius - distance
    canvas.mineral[box] += np.clip(inside / 0.12, 0, 1) * (log_uniform(rng, 8, 60) if ring else METAL_MG_CM2_PER_MM)


def implant(canvas: Canvas, rng: Generator, centre: Array) -> None:
    """Draw an implant whose shell passes through `centre`. Its capsule may have flakes of mineral."""
    radius = rng.uniform(30, 55)
    box, x, y = canvas.window(centre - [radius, 0], radius + 1)
    depth = radius - np.hypot(x, y)
    canvas.soft[box] += np.sqrt(np.maximum(depth, 0) * radius) * log_uniform(rng, 0.5, 4)
    flakes = np.clip(texture(rng, x.shape, 1 / canvas.pixel_mm) + rng.uniform(-2, 2), 0, 1)
    canvas.mineral[box] += np.exp(-((depth / 0.25) ** 2)) * flakes * log_uniform(rng, 8, 50)


def lettering(canvas: Canvas, rng: Generator, centre: Array) -> None:
    ink = np.zeros(canvas.shape, np.uint8)
    text = "".join(rng.choice(list("RLCMO-IH 0123456789"), rng.integers(3, 9)))
    origin = tuple(int(value / canvas.pixel_mm) for value in centre)
    size = rng.uniform(0.08, 0.3) / canvas.pixel_mm
    cv2.putText(ink, text, origin, cv2.FONT_HERSHEY_SIMPLEX, size, 255, int(rng.integers(1, 6)), cv2.LINE_AA)
    canvas.mineral += ink * np.float32(log_uniform(rng, 0.15, 1.5))
