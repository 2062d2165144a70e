"""Weigh a view's marks in its raw image, if the pixels show that this can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mammography.arrays import Image, Mask
from mammography.calibration import Calibration
from mammography.errors import UnusableImageError
from mammography.images.pixels import read_brightness
from models.bac.densitometry import Densitometer, UncalibratedError
from models.imaging import blur, dilate, regions
from models.preparation.files import PreparedView

# The fine detail of two images of one exposure correlates by about 0.9, and that of two exposures hardly at all.
LEAST_CORRELATION = 0.7
LEAST_NOISE = 0.0015  # of one pixel, as a share of the signal; an exposure has about 0.01
LEAST_ATTENUATION = 0.5  # from air to the densest tissue, as a logarithm; even a thin breast gives twice this
LARGEST_OFFSET = 50  # that any known detector adds
HARMLESS_BIAS = 1.03
SPREAD = (0.75, 1.35)  # true mass over measured, in nine simulated exams of ten


@dataclass(frozen=True)
class Weight:
    mass_mg: float
    range_mg: tuple[float, float] | None = None  # if the detector's offset is unknown, and could matter


def weigh(prepared: PreparedView, calibrations: Sequence[Calibration], mask: Mask) -> Weight:
    """`mask` is on the stored grid. Raises UncalibratedError, with the reason, if the mass cannot be measured."""
    image, partner = prepared.header, prepared.choice.raw
    if partner and not (image.locations_preserved and partner.shape == image.shape):
        raise UncalibratedError("the raw image is not known to line up with the processed one")
    densitometer = Densitometer.for_image(partner or image, calibrations)
    if not mask.any():
        return Weight(0.0)
    try:
        raw = read_brightness(prepared.files[partner], partner) if partner else prepared.brightness
    except UnusableImageError as error:
        raise UncalibratedError(f"the raw image cannot be used ({error})") from error
    if np.ptp(raw[mask]) == 0:
        raise UncalibratedError("the raw image is blank")

    pixel_mm = float(np.mean(densitometer.spacing_mm))
    places = [(box, dilate(marks, 1 / pixel_mm)) for box, marks in regions(mask, 3 / pixel_mm)]
    if partner and correlation(raw, prepared.brightness, places, pixel_mm) < LEAST_CORRELATION:
        raise UncalibratedError("the raw image's pixels do not match the processed one's")
    if noise(raw, places) * densitometer.log_scale < LEAST_NOISE:
        raise UncalibratedError("the raw image is too smooth: it has had lossy compression or processing")
    if np.ptp(np.percentile(raw[::8, ::8], [0.1, 99.9])) * densitometer.log_scale < LEAST_ATTENUATION:
        raise UncalibratedError("the raw image's values are not on the scale that its header states")

    mass = densitometer.mass_mg(raw, mask)
    if densitometer.offset is None:
        signal = float(np.exp(-np.median(raw[mask])))
        if (bias := signal / max(signal - LARGEST_OFFSET, signal / 3)) > HARMLESS_BIAS:
            return Weight(mass, (mass * SPREAD[0], mass * bias * SPREAD[1]))
    return Weight(mass)


Places = Sequence[tuple[tuple[slice, slice], Mask]]


def correlation(one: Image, other: Image, places: Places, pixel_mm: float) -> float:
    """Correlate the images' fine detail around the marks. Each place is scaled alone, as vendors' contrast is local."""

    def detail(patch: Image, near: Mask) -> Image:
        values = (blur(patch, 0.06 / pixel_mm) - blur(patch, 0.25 / pixel_mm))[near]
        return (values - values.mean()) / (values.std() + np.float32(1e-9))

    return float(np.concatenate([detail(one[box], near) * detail(other[box], near) for box, near in places]).mean())


def noise(image: Image, places: Places) -> float:
    """Estimate a pixel's noise from the mixed second difference, to which edges and slopes add little."""
    values = [np.diff(np.diff(image[box], axis=0), axis=1)[near[1:, 1:]] for box, near in places]
    return float(np.median(np.abs(np.concatenate(values)))) * 0.74
