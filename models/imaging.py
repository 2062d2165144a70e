"""Filters that the models and the simulator share. Sizes are in pixels."""

import cv2
import numpy as np

from mammography.arrays import Array, Image, Mask


def resample(image: Array, shape: tuple[int, ...]) -> Array:
    """Resize without aliasing, and without blurring when the scale barely changes."""
    if image.shape == shape:
        return image
    shrinks = shape[0] < 0.8 * image.shape[0]
    return cv2.resize(image, shape[::-1], interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


def rescale(image: Array, factor: float) -> Array:
    return resample(image, tuple(max(1, round(side * factor)) for side in image.shape))


def resample_mask(mask: Mask, shape: tuple[int, ...]) -> Mask:
    levels = mask.astype(np.uint8) * np.uint8(255)
    shrinks = shape[0] < 0.5 * mask.shape[0]
    return cv2.resize(levels, shape[::-1], interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR) > 127


def blur(image: Image, sigma: float) -> Image:
    """Blur with a Gaussian. A wide one is computed on a coarser grid, so its cost does not grow with sigma."""
    step = int(sigma / 2.5)
    if step < 2:
        return cv2.GaussianBlur(image, (0, 0), sigma)
    rows, columns = image.shape
    padded = cv2.copyMakeBorder(image, 0, -rows % step, 0, -columns % step, cv2.BORDER_REFLECT)
    coarse = cv2.resize(padded, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
    coarse = cv2.GaussianBlur(coarse, (0, 0), sigma / step)
    return cv2.resize(coarse, padded.shape[::-1], interpolation=cv2.INTER_LINEAR)[:rows, :columns]


def blur_within(image: Image, weight: Image, sigma: float) -> Image:
    """Take the local mean over weighted pixels only, so that air does not darken the tissue beside it."""
    return blur(image * weight, sigma) / np.maximum(blur(weight, sigma), 1e-4)


def _disc(radius: float) -> Array:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(radius) + 1,) * 2)


def dilate(mask: Mask, radius: float) -> Mask:
    return cv2.dilate(mask.astype(np.uint8), _disc(radius)).astype(bool)


def erode(mask: Mask, radius: float) -> Mask:
    return cv2.erode(mask.astype(np.uint8), _disc(radius)).astype(bool)


def bounds(mask: Mask, margin: int = 0) -> tuple[slice, slice]:
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return (
        slice(max(0, top - margin), min(mask.shape[0], top + height + margin)),
        slice(max(0, left - margin), min(mask.shape[1], left + width + margin)),
    )


def regions(mask: Mask, reach: float) -> list[tuple[tuple[slice, slice], Mask]]:
    """Group marks that are under twice `reach` apart. Return each group's box, with `reach` to spare, and marks."""
    step = max(1, int(reach / 3))
    rows, columns = np.divmod(np.flatnonzero(mask), mask.shape[1])
    coarse = np.zeros((mask.shape[0] // step + 1, mask.shape[1] // step + 1), bool)
    coarse[rows // step, columns // step] = True
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(dilate(coarse, reach / step).astype(np.uint8))
    owner = labels[rows // step, columns // step]
    found = []
    for label in range(1, count):
        left, top, width, height = (int(value) * step for value in boxes[label, :4])
        box = slice(top, min(top + height, mask.shape[0])), slice(left, min(left + width, mask.shape[1]))
        marks = np.zeros_like(mask[box])
        marks[rows[owner == label] - top, columns[owner == label] - left] = True
        found.append((box, marks))
    return found
