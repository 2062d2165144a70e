"""The 8-bit picture that most public models were trained on: the image under its own window or VOI table."""

import numpy as np
from scipy.special import expit

from mammography.arrays import Array, Image
from mammography.images.display import Display, Table, Window

_FLAT = 0.005  # A window hides a breast that varies by less than this share of its range.


def windowed(brightness: Image, display: Display, breast: Image) -> Array:
    """Dense tissue is white, and the darkest and brightest pixels are 0 and 255. `breast` is part of `brightness`."""
    lowest = np.floor(brightness.min())
    levels = np.arange(lowest, brightness.max() + 1, dtype=float)
    samples = (breast[::8, ::8] - lowest).astype(int)
    # Brightness is the stored value or its negative, whichever the pixels showed to be right. The window was made for
    # the stored values, so the sign is the one under which it shows the breast.
    curve = max((_grey(sign * levels, display) for sign in (1, -1)), key=lambda each: float(each[samples].std()))
    if curve[samples].std() < _FLAT:
        curve = levels
    if curve[-1] < curve[0]:
        curve = -curve
    table = np.rint(255 * (curve - curve.min()) / np.ptp(curve)).astype(np.uint8)
    return table[(brightness - lowest).astype(np.int32)]


def _grey(stored: Array, display: Display) -> Array:
    """Return grey levels from 0 to 1, or all 0 if the image has neither a VOI table nor a window."""
    if display.modality_table:
        stored = _looked_up(stored, display.modality_table)
    elif display.rescale:
        stored = stored * display.rescale[0] + display.rescale[1]
    if display.voi_table:
        return _looked_up(stored, display.voi_table) / max(1, display.voi_table.entries.max())
    return _under_window(stored, display.window) if display.window else np.zeros_like(stored)


def _looked_up(values: Array, table: Table) -> Array:
    return table.entries.take((values - table.first).astype(int), mode="clip").astype(float)


def _under_window(values: Array, window: Window) -> Array:
    if window.function == "SIGMOID":
        return expit(4 * (values - window.center) / window.width)
    offset = 1 if window.function == "LINEAR" else 0
    return np.clip((values - window.center + offset / 2) / max(window.width - offset, 1e-6) + 0.5, 0, 1)
