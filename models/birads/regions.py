"""The place that drove a recall suggestion."""

import cv2
import numpy as np

from mammography.arrays import Array
from models.birads.networks import Attention

SALIENCY_PIXEL_MM = 1.6


def focus_mm(attention: Attention) -> tuple[float, float, float]:
    """x, y and radius of the hill around the peak."""
    cells = attention.cells
    labels = cv2.connectedComponents((cells >= 0.7 * cells.max()).astype(np.uint8))[1]
    hill = labels == labels.flat[cells.argmax()]
    row, column = np.average(np.argwhere(hill) + 0.5, axis=0, weights=cells[hill] + 1e-12) * attention.cell_mm
    return float(column), float(row), float(np.clip(np.sqrt(hill.sum() / np.pi) * attention.cell_mm + 5, 8, 40))


def saliency(attention: Attention, size_mm: tuple[float, float]) -> Array:
    """Eight bits, over exactly the view's height and width."""
    rows, columns = (max(1, round(side / SALIENCY_PIXEL_MM)) for side in size_mm)
    zoom = attention.cell_mm / SALIENCY_PIXEL_MM
    matrix = np.array([[zoom, 0, (zoom - 1) / 2], [0, zoom, (zoom - 1) / 2]])
    levels = cv2.warpAffine(
        attention.cells.astype(np.float32), matrix, (columns, rows), borderMode=cv2.BORDER_REPLICATE
    )
    return np.rint(levels * 255).astype(np.uint8)
