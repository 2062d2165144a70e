"""Tell an artery from a line of suspicious calcifications, which usually has other specks around it."""

from collections.abc import Sequence

import cv2
import numpy as np

from mammography.arrays import Image, Mask
from models.bac.vessels import Vessel, painted
from models.imaging import blur
from models.preparation.breast import PIXEL_MM

SPECK_MM = 0.13  # the scale at which a speck is sought
SPECK_STRENGTH = 5.5  # times the usual curvature of the tissue there
BESIDE_MM = 1.0  # nearer specks belong to a mark
FIELD_MM = 8.0
LEAST_SPECKS = 6
BEYOND_DOUBT = 2.0  # times the evidence that makes BAC present; no line of simulated specks came near it
SPECKS_PER_MM = 0.3  # of the mark's length, so that a long artery may pass by a cluster


def undoubted(vessels: Sequence[Vessel], contrast: Image, tissue: Mask, sure_evidence: float) -> list[Vessel]:
    """Return the vessels that are unmistakable, or do not lie in a field of specks which no mark accounts for."""
    marks = painted(vessels, contrast.shape, trimmed=False)
    return [
        vessel
        for vessel in vessels
        if vessel.evidence >= BEYOND_DOUBT * sure_evidence
        or specks_around(vessel, marks, contrast, tissue) < max(LEAST_SPECKS, SPECKS_PER_MM * vessel.length_mm)
    ]


def specks_around(vessel: Vessel, marks: Mask, contrast: Image, tissue: Mask) -> int:
    reach = round(FIELD_MM / PIXEL_MM)
    box = tuple(slice(max(0, span.start - reach), span.stop + reach) for span in vessel.box)
    own = np.zeros(contrast.shape, bool)
    own[vessel.box] = vessel.untrimmed
    field = (_distance_mm(own[box]) < FIELD_MM) & (_distance_mm(marks[box]) > BESIDE_MM)
    field &= _distance_mm(~tissue[box]) > BESIDE_MM
    if not field.any():
        return 0
    # A speck curves down in every direction, and a ligament only across itself.
    smooth = blur(contrast[box], SPECK_MM / PIXEL_MM)
    xx, yy, xy = (cv2.Sobel(smooth, -1, *order) for order in ((2, 0), (0, 2), (1, 1)))
    curvature = -(xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)
    peaks = curvature == cv2.dilate(curvature, np.ones((5, 5), np.uint8))
    usual = np.median(np.abs(xx + yy)[field]) / 2
    return int(np.count_nonzero(field & peaks & (curvature > SPECK_STRENGTH * usual)))


def _distance_mm(marks: Mask) -> Image:
    return cv2.distanceTransform((~marks).astype(np.uint8), cv2.DIST_L2, 3) * np.float32(PIXEL_MM)
