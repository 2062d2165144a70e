"""Mass where the grey levels have no unit: from the marks' area, and their contrast against the tissue's texture."""

import cv2
import numpy as np

from mammography.arrays import Image, Mask
from models.imaging import blur, blur_within, regions
from models.preparation.breast import PIXEL_MM

# From `python -m models.bac.fitting`. They depend little on the network, so every newly trained model gets them.
FITTED = {"estimate_mg_cm2": 1.87, "estimate_exponent": 0.69, "estimate_low": 0.46, "estimate_high": 1.9}
CONTRAST_RANGE = (1.0, 60.0)  # beyond what the fit has seen, contrast counts no further
WALL_MM = 0.3
AROUND_MM = 4.0


def areas_and_contrasts(image: Image, tissue: Mask, marks: Mask) -> list[tuple[float, float]]:
    """Return each group of marks' area in mm² and contrast. A vendor's tone curve scales both terms alike."""
    found = []
    for box, own in regions(marks, AROUND_MM / PIXEL_MM):
        patch, outside = image[box], cv2.distanceTransform((~own).astype(np.uint8), cv2.DIST_L2, 3) * PIXEL_MM
        clear = (outside > WALL_MM) & tissue[box]
        excess = patch - blur_within(patch, clear.astype(np.float32) + np.float32(1e-4), 1 / PIXEL_MM)
        # The walls are where the mineral is seen edge on, and where the blood adds least.
        walls = own & (cv2.distanceTransform(own.astype(np.uint8), cv2.DIST_L2, 5) * PIXEL_MM <= WALL_MM + 1e-3)
        around = clear & (outside > 2 * WALL_MM) & (outside < AROUND_MM)
        band = np.abs(blur(patch, 0.12 / PIXEL_MM) - blur(patch, 0.32 / PIXEL_MM))[around]
        contrast = excess[walls].mean() / (np.median(band) + 1e-4) if band.size and walls.any() else 0
        found.append((float(own.sum() * PIXEL_MM**2), float(np.clip(contrast, *CONTRAST_RANGE))))
    return found


def estimated_mg(groups: list[tuple[float, float]], mg_cm2: float, exponent: float) -> float:
    return sum(area_mm2 / 100 * mg_cm2 * contrast**exponent for area_mm2, contrast in groups)
