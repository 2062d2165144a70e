"""The shapes and colours in which BAC and the recall region are drawn, the same in every output."""

import cv2
import numpy as np

from mammography.arrays import Array, Mask
from mammography.findings import Region
from mammography.images.header import Header

Colour = tuple[int, int, int]
BAC_COLOUR: Colour = (255, 196, 0)
RECALL_COLOUR: Colour = (255, 96, 96)
MARGIN_MM = 0.6  # between a mask and its outline, so that the calcium itself stays visible


def outlines(mask: Mask, pixel_mm: float, *, holes: bool = True) -> list[Array]:
    """Trace around a mask. The loops are of column and row indices, and stay within the image."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if not width:
        return []
    margin = round(MARGIN_MM / pixel_mm)
    right, bottom = left + width + margin, top + height + margin
    left, top = max(0, left - margin), max(0, top - margin)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * margin + 1,) * 2)
    widened = cv2.dilate(mask[top:bottom, left:right].view(np.uint8), disc)
    which = cv2.RETR_LIST if holes else cv2.RETR_EXTERNAL
    contours = cv2.findContours(widened, which, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top))[0]
    return [cv2.approxPolyDP(contour, 1.0, closed=True)[:, 0] for contour in contours]


def polyline(loop: Array) -> list[float]:
    """Return a loop as DICOM's graphic data: closed, with the first pixel's centre at (0.5, 0.5)."""
    return (np.vstack([loop, loop[:1]]) + 0.5).ravel().tolist()


def circle(region: Region, header: Header) -> list[float]:
    """Return a region as DICOM's graphic data: the centre, then a point of the rim that is inside the image."""
    assert header.spacing_mm
    radius = region.radius_mm / min(header.spacing_mm)
    inwards = radius if region.column < header.shape[1] / 2 else -radius
    return np.clip([region.column, region.row, region.column + inwards, region.row], 0, header.shape[::-1] * 2).tolist()
