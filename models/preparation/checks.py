"""Refuse what does not look like a breast, so that an unforeseen fault in an image never reads as "nothing found"."""

import cv2
import numpy as np

from mammography.arrays import Image
from mammography.errors import UnusableImageError
from mammography.images.borders import thumbnail
from mammography.images.polarity import air_is_bright
from models.imaging import bounds, dilate
from models.preparation.breast import OUTLINE_PIXEL_MM, Breast, Outline, on_grid, outline_of

_REFUSAL = "the image does not look like a breast"
LARGEST_MM = (400, 330)  # along the chest wall, and away from it; the largest detectors are about 310 by 240


def checked_breast(brightness: Image, spacing_mm: tuple[float, float], *, raw: bool = False) -> Breast:
    """Do as `find_breast` does, if the image passes. Training skips the check, which scanned films may fail."""
    if air_is_bright(thumbnail(brightness, min(spacing_mm)), raw=raw):
        raise UnusableImageError(f"{_REFUSAL}: its background is brighter than its tissue")
    outline = outline_of(brightness, spacing_mm, raw=raw)
    if fault := why_not_a_breast(outline, brightness):
        raise UnusableImageError(f"{_REFUSAL}: {fault}")
    return on_grid(brightness, spacing_mm, outline, raw=raw)


def why_not_a_breast(outline: Outline, brightness: Image) -> str | None:
    return _wrong_levels(outline, brightness) or _wrong_shape(outline)


def _wrong_levels(outline: Outline, brightness: Image) -> str | None:
    coarse, tissue = outline.coarse, outline.tissue
    air = np.percentile(coarse, 1)
    span = np.percentile(coarse[tissue], 99) - air
    if np.mean(coarse[tissue] < air + 0.012 * span) > 0.45:
        return "much of what its outline holds is as dark as air"
    if np.sum(coarse[~dilate(tissue, 4)] > air + 0.2 * span) > 0.6 * tissue.sum():
        return "it holds other large bright objects"
    rows, columns = (
        (at[::16] * full / small).astype(int)
        for at, full, small in zip(np.nonzero(tissue), brightness.shape, tissue.shape, strict=True)
    )
    upright = brightness[:, ::-1] if outline.flipped else brightness
    if np.median(np.abs(upright[rows, columns] - upright[rows, columns - 1])) > 0.2 * span:
        return "its pixels are scrambled, or mostly noise"
    return None


def _wrong_shape(outline: Outline) -> str | None:
    """Each limit lies well beyond what real screening images reach."""
    shape = outline.tissue[bounds(outline.tissue)]
    height, depth = (side * OUTLINE_PIXEL_MM for side in shape.shape)
    if height > LARGEST_MM[0] or depth > LARGEST_MM[1]:
        return f"at its stated pixel spacing it measures {height:.0f} by {depth:.0f} mm"
    fifth = max(1, shape.shape[1] // 5)
    at_chest, at_nipple = shape[:, :fifth].mean(), shape[:, -fifth:].mean()
    if at_chest < 0.45 or depth > 1.3 * height:
        return "it has no chest wall on its left or right"
    if at_nipple > 0.95 * at_chest:
        return "it does not narrow towards a nipple"
    if shape.sum() < 0.5 * cv2.contourArea(cv2.convexHull(cv2.findNonZero(shape.astype(np.uint8)))):
        return "its outline is hollow or ragged"
    return None
