"""Cut turned, mirrored and scaled patches out of whole images."""

import cv2
import numpy as np
from numpy.random import Generator

from mammography.arrays import Array


def cut(arrays: tuple[Array, ...], centre: Array, size: int, rng: Generator, zoom: float = 1.0) -> tuple[Array, ...]:
    """Cut an image and its masks around (x, y). Unzoomed patches turn by right angles, which keeps their noise."""
    angle = rng.integers(4) * np.pi / 2 if zoom == 1 else rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * [rng.choice([-1, 1]), 1] / zoom
    reach = int(0.71 * size / zoom) + 3
    middle = np.clip(np.rint(centre), 0, np.array(arrays[0].shape[::-1]) - 1).astype(int)
    left, top = np.maximum(middle - reach, 0)
    box = slice(top, middle[1] + reach), slice(left, middle[0] + reach)
    matrix = np.column_stack([turn, middle - (left, top) - turn @ (size // 2, size // 2)])

    def warp(array: Array, interpolation: int, border: int) -> Array:
        return cv2.warpAffine(
            array, matrix, (size, size), flags=interpolation | cv2.WARP_INVERSE_MAP, borderMode=border
        )

    image = warp(
        arrays[0][box].astype(np.float32), cv2.INTER_NEAREST if zoom == 1 else cv2.INTER_CUBIC, cv2.BORDER_REFLECT
    )
    masks = (warp(each[box].astype(np.uint8), cv2.INTER_NEAREST, cv2.BORDER_CONSTANT) > 0 for each in arrays[1:])
    return image, *masks
