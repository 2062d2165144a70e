"""The layers that simulated findings are drawn on, in physical units. Points are (x, y) in millimetres."""

from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from mammography.arrays import Array, Image, Mask

T = TypeVar("T")

STEP_MM = 0.045  # The points of a path are this far apart, which is finer than any detector's pixel.


class Canvas:
    def __init__(self, shape: tuple[int, ...], pixel_mm: float) -> None:
        self.shape = shape
        self.pixel_mm = pixel_mm
        self.arterial: Image = np.zeros(shape, np.float32)  # mg/cm² of hydroxyapatite in artery walls
        self.mineral: Image = np.zeros(shape, np.float32)  # mg/cm² of any other, and metal as its equivalent
        self.soft: Image = np.zeros(shape, np.float32)  # mm of gland or blood in the place of fat
        self.bac: Mask = np.zeros(shape, bool)
        self.suspicious: Mask = np.zeros(shape, bool)
        self.benign: Mask = np.zeros(shape, bool)

    @property
    def arterial_mg(self) -> float:
        return float(self.arterial.sum(dtype=np.float64)) * (self.pixel_mm / 10) ** 2

    def deposit(self, layer: Image, points: Array, amounts: Array) -> None:
        """Share each amount (the layer's unit times mm²) among its four nearest pixels, conserving the total."""
        x, y = (points.reshape(-1, 2) / self.pixel_mm - 0.5).T
        amounts = amounts.ravel() / self.pixel_mm**2
        keep = (amounts != 0) & (x >= 0) & (y >= 0) & (x < self.shape[1] - 1) & (y < self.shape[0] - 1)
        x, y, amounts = x[keep], y[keep], amounts[keep]
        column, row = x.astype(int), y.astype(int)
        right, down, index = x - column, y - row, row * self.shape[1] + column
        for shift, share in ((0, (1 - down) * amounts), (self.shape[1], down * amounts)):
            np.add.at(layer.reshape(-1), index + shift, (share * (1 - right)).astype(np.float32))
            np.add.at(layer.reshape(-1), index + shift + 1, (share * right).astype(np.float32))

    def window(self, centre: Array, radius_mm: float) -> tuple[tuple[slice, slice], Image, Image]:
        """Return a box around a point, and each pixel's x and y offset from it."""
        spans, offsets = [], []
        for middle, side in zip(centre, self.shape[::-1], strict=True):
            start = min(max(int((middle - radius_mm) / self.pixel_mm), 0), side - 1)
            stop = min(max(int((middle + radius_mm) / self.pixel_mm) + 2, start + 1), side)
            spans.append(slice(start, stop))
            offsets.append(((np.arange(start, stop) + 0.5) * self.pixel_mm - middle).astype(np.float32))
        x, y = np.meshgrid(*offsets)
        return (spans[1], spans[0]), x, y

    def stroke(self, mask: Mask, points: Array, radii_mm: Array) -> None:
        for point, radius in zip((points / self.pixel_mm - 0.5) * 8, radii_mm / self.pixel_mm * 8, strict=True):
            cv2.circle(mask.view(np.uint8), (round(point[0]), round(point[1])), round(radius), 1, -1, shift=3)


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def one_of(rng: Generator, choices: Sequence[T]) -> T:
    return choices[int(rng.integers(len(choices)))]


def direction(angle: Array | float) -> Array:
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1)


def wander(rng: Generator, count: int, scale_mm: float) -> Array:
    """Make smooth noise of unit variance along a path."""
    knots = np.arange(count) * STEP_MM * 2 / scale_mm
    smooth = gaussian_filter1d(rng.standard_normal(int(knots[-1]) + 18), 2.0) * 2.66
    return np.interp(knots + 8, np.arange(smooth.size), smooth)


def texture(rng: Generator, shape: tuple[int, ...], sigma: float) -> Image:
    """Make smooth noise of about unit variance, correlated over `sigma` pixels."""
    step = max(1.0, sigma / 1.5)
    rows, columns = (int(side / step) + 2 for side in shape)
    noise = cv2.GaussianBlur(rng.standard_normal((rows + 8, columns + 8), np.float32), (0, 0), sigma / step)
    noise = noise[4:-4, 4:-4] / noise.std()
    return cv2.resize(noise, None, fx=step, fy=step, interpolation=cv2.INTER_CUBIC)[: shape[0], : shape[1]]
