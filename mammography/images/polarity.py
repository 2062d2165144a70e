"""Tell from a thumbnail whether an image's grey levels are inverted, whatever its header says."""

import cv2
import numpy as np

from mammography.arrays import Image, Mask

# Ligaments and vessels are thin bright lines, so the detail of tissue is skewed upwards: by 0.5 in a typical
# mammogram, and by no less than -0.2 in the densest. Beyond this much either way, the texture leaves no doubt.
SURE_SKEW = 0.25
_AIR, _RAW_AIR = 0.06, 0.3  # Air may span these shares of the range. It is uneven in a raw image.
_EDGE = 10  # This many pixels of skin and fall-off are left out, since they have a skew of their own.


def air_is_bright(small: Image, *, raw: bool) -> bool:
    """Air makes up most of an image's rim. Muscle or an implant can be white there, but only along the chest wall."""
    if min(small.shape) < 2 * _EDGE:
        return False
    darkest, brightest = np.percentile(small, [1, 99])
    rim = np.concatenate([small[2], small[-3], small[:, 2], small[:, -3]])
    near = (_RAW_AIR if raw else _AIR) * (brightest - darkest)
    bright, dark = np.mean(rim > brightest - near), np.mean(rim < darkest + near)
    return bool(bright > max(0.3, 1.5 * dark))


def is_inverted(small: Image, padded: Mask | None = None, *, raw: bool, header_in_doubt: bool = False) -> bool:
    """`padded` is padding that would be shown white. It may be so by design, and then only the texture can tell."""
    if not air_is_bright(small, raw=raw):
        return padded is not None and _skew(small, ~padded) < (SURE_SKEW if header_in_doubt else -SURE_SKEW)
    darkest, brightest = np.percentile(small, [1, 99])
    return _skew(small, small < brightest - (_RAW_AIR if raw else _AIR) * (brightest - darkest)) < SURE_SKEW


def _skew(small: Image, tissue: Mask) -> float:
    square = np.ones((2 * _EDGE + 1,) * 2, np.uint8)
    core = cv2.erode(cv2.morphologyEx(tissue.astype(np.uint8), cv2.MORPH_CLOSE, square), square) > 0
    detail = small - cv2.GaussianBlur(small, (0, 0), 2)
    values = (detail / (cv2.GaussianBlur(np.abs(detail), (0, 0), 5) + 1e-6))[core].clip(-6, 6)
    return float(np.mean((values - values.mean()) ** 3) / (values.std() ** 3 + 1e-6)) if len(values) else 0.0
