"""Find the breast, and put it on the models' grid: fixed pixel size, chest wall on the left, dense tissue bright."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from mammography.arrays import Array, Image, Mask
from mammography.errors import UnusableImageError
from mammography.images.borders import air_level
from models.imaging import blur, blur_within, bounds, dilate, erode, resample, resample_mask

PIXEL_MM = 0.1
OUTLINE_PIXEL_MM = 0.8
SMALLEST_BREAST_MM2 = 1000
# Shares of the image's range. Processed fat can be barely brighter than air; raw air is uneven with scatter
# and the heel effect, while raw tissue stands clear of it within a fraction of a millimetre.
AIR_MARGIN = 0.012
RAW_AIR_MARGIN = 0.1


@dataclass(frozen=True)
class Placement:
    """Where the models' grid lies in the stored image."""

    stored_shape: tuple[int, ...]
    box: tuple[slice, slice]  # counted after the flip
    flipped: bool

    def crop(self, stored: Array) -> Array:
        return (stored[:, ::-1] if self.flipped else stored)[self.box]

    def restore(self, mask: Mask) -> Mask:
        """Undo the resampling, crop and flip."""
        stored = np.zeros(self.stored_shape, bool)
        if mask.any():
            window = self.crop(stored)
            window[:] = resample_mask(mask, window.shape)
        return stored


@dataclass(frozen=True)
class Breast:
    image: Image  # the tissue's own range maps to about 0..1; nothing is clipped
    tissue: Mask
    placement: Placement

    def place(self, stored: Mask) -> Mask:
        """Bring a mask from the stored grid onto this one."""
        return resample_mask(self.placement.crop(stored), self.image.shape)

    def stored_point(self, x_mm: float, y_mm: float) -> tuple[float, float]:
        """Return the column and row in the stored image."""
        row, column = (
            span.start + min(mm / PIXEL_MM / side, 1) * (span.stop - span.start)
            for mm, side, span in zip((y_mm, x_mm), self.image.shape, self.placement.box, strict=True)
        )
        return (self.placement.stored_shape[1] - column if self.placement.flipped else column), row


@dataclass(frozen=True)
class Outline:
    """The whole image and its breast at OUTLINE_PIXEL_MM, with the chest wall on the left."""

    coarse: Image
    tissue: Mask
    flipped: bool


def find_breast(brightness: Image, spacing_mm: tuple[float, float], *, raw: bool = False) -> Breast:
    """The header's windows are ignored: vendors set them very differently, and they clip calcium."""
    return on_grid(brightness, spacing_mm, outline_of(brightness, spacing_mm, raw=raw), raw=raw)


def outline_of(brightness: Image, spacing_mm: tuple[float, float], *, raw: bool) -> Outline:
    coarse = resample(brightness, _shape_at(brightness.shape, spacing_mm, OUTLINE_PIXEL_MM))
    tissue = _largest_object(coarse, raw=raw)
    edge = max(1, tissue.shape[1] // 4)
    flipped = bool(tissue[:, -edge:].sum() > tissue[:, :edge].sum())
    if flipped:
        coarse, tissue = coarse[:, ::-1], tissue[:, ::-1]
    closed = np.pad(tissue, ((0, 0), (1, 0)), constant_values=True)
    return Outline(coarse, ndimage.binary_fill_holes(closed)[:, 1:], flipped)


def on_grid(brightness: Image, spacing_mm: tuple[float, float], found: Outline, *, raw: bool) -> Breast:
    outline, flipped = found.tissue, found.flipped
    if flipped:
        brightness = brightness[:, ::-1]
    rows, columns = (
        slice(int(span.start * full / small), int(np.ceil(span.stop * full / small)))
        for span, full, small in zip(bounds(outline, 1), brightness.shape, outline.shape, strict=True)
    )
    cropped = np.ascontiguousarray(brightness[rows, columns])
    image = resample(cropped, _shape_at(cropped.shape, spacing_mm, PIXEL_MM))
    smooth = blur(outline[bounds(outline, 1)].astype(np.float32), 0.8)
    tissue = cv2.resize(smooth, image.shape[::-1], interpolation=cv2.INTER_LINEAR) > 0.5
    if raw:
        image = equalise_thickness(image, tissue, PIXEL_MM)
    return Breast(windowed(image, tissue, PIXEL_MM), tissue, Placement(brightness.shape, (rows, columns), flipped))


def equalise_thickness(attenuation: Image, tissue: Mask, pixel_mm: float) -> Image:
    """Lift the thin edge of a raw image to the level of its middle, as vendors' processing does."""
    weight = tissue.astype(np.float32)
    level = np.percentile(attenuation[::8, ::8][tissue[::8, ::8]], 45)
    return attenuation + weight * np.maximum(level - blur_within(attenuation, weight, 1.5 / pixel_mm), 0)


def _shape_at(shape: tuple[int, ...], spacing_mm: tuple[float, float], pixel_mm: float) -> tuple[int, ...]:
    return tuple(max(1, round(side * spacing / pixel_mm)) for side, spacing in zip(shape, spacing_mm, strict=True))


def _largest_object(coarse: Image, *, raw: bool) -> Mask:
    # Decoders fill what a cut-off stream lacks with one value, which may be black or grey.
    rounding = 1e-5 * float(np.abs(coarse).max())
    rows = 1 + np.flatnonzero((np.abs(coarse - coarse[-1, -1]) > rounding).any(axis=1)).max(initial=-1)
    if not rows:
        raise UnusableImageError("the image is blank")
    air = air_level(coarse[:rows])
    span = np.percentile(coarse[:rows], 98) - air
    if span <= 8 * np.median(np.abs(np.diff(coarse, axis=0))) + rounding:
        raise UnusableImageError("the image is blank")
    uneven = raw or _has_uneven_air((coarse[:rows] - air) / span)
    bright = coarse > air + (RAW_AIR_MARGIN if uneven else AIR_MARGIN) * span
    filled_with_air, bright[rows:] = not bright[-1, -1], False

    # Opening cuts off labels, paddle edges and other thin things that touch the breast.
    solid = dilate(erode(ndimage.binary_fill_holes(bright), 3), 3)
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(solid.astype(np.uint8))
    areas = boxes[1:, cv2.CC_STAT_AREA]
    if count < 2 or areas.max() * OUTLINE_PIXEL_MM**2 < SMALLEST_BREAST_MM2:
        raise UnusableImageError("no breast was found in the image")
    outline: Mask = labels == 1 + areas.argmax()

    # A breast tapers, or leaves the detector. One that stops along a wide row has lost the rest of its pixels.
    widths = outline.sum(axis=1)
    if rows < len(coarse) - 3 and widths[max(0, rows - 3)] > (0.6 if filled_with_air else 0.15) * widths.max():
        raise UnusableImageError("the image is cut off: its lower part is empty")
    return outline


def _has_uneven_air(levels: Image) -> bool:
    """Some processed images keep their air. Unlike dark fat, it is smooth, and few pixels lie between it and tissue."""
    faint = (levels > AIR_MARGIN) & (levels < RAW_AIR_MARGIN)
    between = (levels >= RAW_AIR_MARGIN) & (levels < 2 * RAW_AIR_MARGIN)
    if faint.sum() < max(0.25 * np.sum(levels >= RAW_AIR_MARGIN), 4 * between.sum()):
        return False
    return bool(np.median(np.abs(levels - blur(levels, 1.5))[faint]) < AIR_MARGIN / 4)


def windowed(image: Image, tissue: Mask, pixel_mm: float) -> Image:
    step = round(OUTLINE_PIXEL_MM / pixel_mm)
    samples, inside = image[::step, ::step], tissue[::step, ::step]
    core = erode(inside, 6)  # the fall-off at the skin would stretch the window
    low, middle, high = np.percentile(samples[core if core.any() else inside], [1, 50, 99.5])
    if middle in (low, high) and np.mean(samples[inside] == middle) > 0.8:
        raise UnusableImageError("the image is blank or saturated: it shows no tissue detail")
    return (image - np.float32(low)) * np.float32(0.9 / max(high - low, 1e-6)) + np.float32(0.1)
