"""Find collimator shadows, shutters and frames, which are as bright as tissue but are not part of the breast."""

import cv2
import numpy as np
from pydicom import Dataset

from mammography.arrays import Array, Image, Mask
from mammography.attributes import numbers, term

PENUMBRA_MM = 3.0  # A border's edge is no softer or more askew than this.
FRAME_MM = 10.0  # A wider band of one value at the bottom may be what a decoder filled in.
THUMBNAIL_MM = 0.8
_SAMPLES_A_SIDE = 160
# These three are shares of the image's range of brightness.
_ABOVE_AIR = 0.1
_LEAST_STEP = 0.08
_FADED = 0.01

Box = tuple[slice, slice]


def thumbnail(image: Array, pixel_mm: float) -> Image:
    """Shrink an image to about THUMBNAIL_MM a pixel. Each is the mean of only four samples, which is quick."""
    step = max(1, round(THUMBNAIL_MM / 2 / pixel_mm))
    samples = image[::step, ::step].astype(np.float32)
    return cv2.resize(samples, [max(1, side // 2) for side in samples.shape[::-1]], interpolation=cv2.INTER_AREA)


def exposed_box(brightness: Image, pixel_mm: float) -> Box:
    """Return the box that leaves out the bright, straight-edged bands along the image's sides."""
    rows, columns = brightness.shape
    downwards, across = brightness[:, :: 1 + columns // _SAMPLES_A_SIDE], brightness[:: 1 + rows // _SAMPLES_A_SIDE].T
    air, brightest = np.percentile(downwards[::8], [1, 99.9])
    top, bottom, left, right = (
        _border_depth(lines, air, brightest - air, pixel_mm)
        for lines in (downwards, downwards[::-1], across, across[::-1])
    )
    if bottom * pixel_mm > FRAME_MM and not (top or left or right) and np.ptp(downwards[-bottom // 2 :]) == 0:
        bottom = 0  # The band stays, so that the image is later refused for its lost pixels.
    if top + bottom >= rows or left + right >= columns:
        return slice(0, rows), slice(0, columns)
    return slice(top, rows - bottom), slice(left, columns - right)


def _border_depth(lines: Image, air: float, span: float, pixel_mm: float) -> int:
    """Count the first lines that are a border: they hold no air, and end in one step along most of their length."""
    reach = max(1, round(PENUMBRA_MM / pixel_mm))
    airless = (lines[: max(0, len(lines) - 2 * reach)] > air + _ABOVE_AIR * span).mean(axis=1) > 0.95
    # The detector's outermost lines may be dead, so a border can begin a little way in.
    start = int(airless[:reach].argmax()) if len(airless) else 0
    depth = start + int(np.append(airless[start:], False).argmin())
    if depth == start:
        return 0
    # Places that run along a neighbouring side's border never get darker, and cannot show the step.
    smooth = cv2.resize(lines, (lines.shape[1], len(lines) // reach), interpolation=cv2.INTER_AREA)
    if not (darkens := smooth.min(axis=0) < np.median(lines[start]) - _LEAST_STEP * span).any():
        return 0
    drops = lines[: depth + reach, darkens] - lines[reach : depth + 2 * reach, darkens]
    steps = np.flatnonzero((drops[:depth] > _LEAST_STEP * span).mean(axis=1) > 0.65)
    if not len(steps):
        return 0
    # Skin or muscle along the chest wall can end in a step too. A border faces air, is even, or outshines the tissue.
    darkest, brightest = np.percentile(lines[(start + steps[-1]) // 2, darkens], [3, 97])
    most_behind, brightest_behind = np.percentile(lines[steps[-1] + reach, darkens], [75, 90])
    if (
        most_behind > air + _ABOVE_AIR * span
        and brightest - darkest > _LEAST_STEP * span
        and darkest < brightest_behind
    ):
        return 0
    fading = np.median(drops[steps[-1] : steps[-1] + reach], axis=1) > _FADED * span
    return int(steps[-1] + np.append(fading, False).argmin())


def stated_field(dataset: Dataset, brightness: Image, pixel_mm: float) -> Mask | None:
    """Return the area that the header's collimator and shutter leave open, or None if they hide nothing.

    Coordinates that were not updated when the image was flipped or cropped would cut through the breast. So an
    edge counts only if the tissue does not carry on across it.
    """
    field = None
    for device in ("Collimator", "Shutter"):
        for shape in set(term(dataset, f"{device}Shape").split("\\")):
            opening = _opening(dataset, device, shape, brightness.shape)
            if opening is not None and not _crosses_tissue(opening, brightness, pixel_mm):
                field = opening if field is None else field & opening
    return field


def _opening(dataset: Dataset, device: str, shape: str, size: tuple[int, ...]) -> Mask | None:
    """Draw the opening that the header states. DICOM counts from 1, and gives a point as its row and column."""

    def read(*keywords: str) -> list[int]:
        stated = (value for keyword in keywords for value in numbers(dataset, keyword.format(device)))
        return [int(np.clip(value, -(2**15), 2**15)) for value in stated]

    opening = np.zeros(size, np.uint8)
    edges = "{}LeftVerticalEdge", "{}RightVerticalEdge", "{}UpperHorizontalEdge", "{}LowerHorizontalEdge"
    if shape == "RECTANGULAR" and len(stated := read(*edges)) == 4:
        (left, right), (top, bottom) = sorted(stated[:2]), sorted(stated[2:])
        if max(left, top) <= 1 and right >= size[1] - 1 and bottom >= size[0] - 1:
            return None
        cv2.rectangle(opening, (left - 1, top - 1), (right - 1, bottom - 1), 1, cv2.FILLED)
    elif shape == "CIRCULAR" and len(stated := read("CenterOfCircular{}", "RadiusOfCircular{}")) == 3:
        cv2.circle(opening, (stated[1] - 1, stated[0] - 1), abs(stated[2]), 1, cv2.FILLED)
    elif shape == "POLYGONAL" and len(stated := read("VerticesOfThePolygonal{}")) >= 6 and len(stated) % 2 == 0:
        cv2.fillPoly(opening, [np.array(stated, np.int32).reshape(-1, 2)[:, ::-1] - 1], 1)
    else:
        return None
    return opening.view(bool) if cv2.countNonZero(opening) > 0.05 * opening.size else None


def _crosses_tissue(opening: Mask, brightness: Image, pixel_mm: float) -> bool:
    levels, inside = thumbnail(brightness, pixel_mm), thumbnail(opening, pixel_mm) > 0.5
    if not inside.any():
        return True
    air, brightest = np.percentile(levels, 1), np.percentile(levels[inside], 99)
    sums = [cv2.blur(each.astype(np.float32), (5, 5)) for each in (levels * inside, inside, levels * ~inside, ~inside)]
    edge = np.minimum(sums[1], sums[3]) > 0.35  # The edge is then two pixels wide.
    within, beyond = ((total[edge] / share[edge] - air) for total, share in (sums[:2], sums[2:]))
    span = brightest - air
    tissue = (within > _ABOVE_AIR * span) & (np.abs(within - beyond) < _ABOVE_AIR * span)
    return bool(tissue.sum() / 2 * THUMBNAIL_MM > FRAME_MM)


def air_level(small: Image) -> float:
    """Estimate the brightness of air from the darkest column, since the last one may be a paddle's edge."""
    return float(np.percentile(small, 20, axis=0).min())


def blank_borders(brightness: Image, box: Box, dataset: Dataset, pixel_mm: float) -> None:
    """Turn all that lies outside the box, the collimator or the shutter into air."""
    if brightness[box].shape != brightness.shape:
        air = air_level(thumbnail(brightness[box], pixel_mm))
        for lines, kept in ((brightness, box[0]), (brightness.T, box[1])):
            lines[: kept.start] = lines[kept.stop :] = air
    if (field := stated_field(dataset, brightness, pixel_mm)) is not None:
        small, inside = thumbnail(brightness, pixel_mm), thumbnail(field, pixel_mm) == 1
        np.putmask(brightness, ~field, np.percentile(small[inside] if inside.any() else small, 2))
