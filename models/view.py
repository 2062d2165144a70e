"""One view, ready for both models."""

from dataclasses import dataclass

import numpy as np

from mammography.arrays import Image
from models.breast import Breast, find_breast
from models.contrast import fine_contrast


@dataclass(frozen=True)
class View:
    breast: Breast
    contrast: Image

    @classmethod
    def of(cls, breast: Breast) -> "View":
        return cls(breast, fine_contrast(breast.image, breast.tissue))

    @classmethod
    def from_pixels(cls, brightness: Image, spacing_mm: tuple[float, float], *, raw: bool = False) -> "View":
        return cls.of(find_breast(brightness.astype(np.float32, copy=False), spacing_mm, raw=raw))
