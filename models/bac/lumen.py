"""How much of an artery's signal is its blood and wall, and not mineral.

In fat, blood stands out as BLOOD_MG_PER_MM3 of mineral would. In gland it does not show at all. So the correction
cannot be a fixed one: the share that is visible has to be read from each vessel.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import expit
from skimage.morphology import skeletonize

from mammography.arrays import Array, Mask
from models.imaging import blur, blur_within

BLOOD_MG_PER_MM3 = 0.055
MOST_SOFT_SHARE = 0.7
# From `python -m models.bac.fitting`. The gain restores faint mineral that the marks miss.
GAIN = 1.05
CUE_WEIGHTS = (12.35, 2.95, -41.71, 19.29, 1.89)
_RING = 0.2  # the step of the profile across a vessel, as a share of its radius
_RINGS = 8


@dataclass(frozen=True)
class Signal:
    """What one group of marks shows above its background."""

    measured_mg: float
    blood_mg: float  # what a lumen of this volume would add in fat
    cues: Array

    @classmethod
    def of(cls, pixels_mg: Array, marks: Mask, widened: Mask, pixel_mm: float) -> "Signal":
        pixels_mg = pixels_mg.astype(np.float32)
        depths = cv2.distanceTransform(marks.astype(np.uint8), cv2.DIST_L2, 5)
        # Across a strip, the distances to its edge add up to its radius squared.
        blood = BLOOD_MG_PER_MM3 * np.pi * float(depths.sum()) * pixel_mm**3
        # A mark that is darker than its surroundings holds no calcium, and must not cancel another's.
        measured = max(float(pixels_mg[widened].sum()), 0.0)
        middle = depths > 0.6 * cv2.dilate(depths, np.ones((2 * round(0.7 / pixel_mm) + 1,) * 2, np.uint8))
        # Mineral is patchy and lines the wall. Blood fills the gaps and the middle, and runs on beyond the marks.
        in_gaps = np.percentile(blur(pixels_mg, 0.1 / pixel_mm)[middle], 20) * marks.sum() / (measured + blood)
        beyond = np.clip(pixels_mg[widened & ~marks].sum() / blood, -3, 3)
        hollowness = _hollowness(pixels_mg, widened, depths, pixel_mm)
        return cls(measured, blood, np.array([1, in_gaps, hollowness, beyond, np.log(measured / blood + 0.3)]))

    def mineral_mg(self, gain: float = GAIN, weights: Array | tuple[float, ...] = CUE_WEIGHTS) -> float:
        soft = self.blood_mg * float(expit(self.cues @ weights))
        return gain * (self.measured_mg - min(soft, MOST_SOFT_SHARE * self.measured_mg))


def _hollowness(pixels_mg: Array, widened: Mask, depths: Array, pixel_mm: float) -> float:
    """Return how far from the centre line a quarter of the signal lies, over how far three quarters do.

    That is 0.41 for a thin tube and 0.31 for a solid one, however wide the marks were drawn.
    """
    centre = skeletonize(blur((depths > 0).astype(np.float32), 0.2 / pixel_mm) > 0.5)
    if not centre.any():
        centre = depths == depths.max()
    radii = blur_within(depths, centre.astype(np.float32), 1 / pixel_mm).clip(1, None)
    across = cv2.distanceTransform((~centre).astype(np.uint8), cv2.DIST_L2, 5) / radii
    rings = np.minimum((across[widened] / _RING).astype(int), _RINGS - 1)
    profile = np.bincount(rings, pixels_mg[widened], _RINGS) / np.maximum(np.bincount(rings, minlength=_RINGS), 1)
    within = np.cumsum(np.append(0, profile.clip(1e-12)))
    quarter, three_quarters = np.interp([0.25, 0.75], within / within[-1], np.arange(_RINGS + 1))
    return float(quarter / three_quarters)
