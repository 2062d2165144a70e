"""Milligrams of calcium hydroxyapatite from a raw image."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from scipy.interpolate import RegularGridInterpolator

from mammography.arrays import Array, Image, Mask
from mammography.calibration import Calibration
from mammography.images.header import Header, Kind, Technique
from models.bac.lumen import Signal
from models.imaging import blur_within, dilate, regions

SCATTER_FRACTION = 0.10  # behind a grid
MARGIN_MM = 0.2  # blur carries some of the signal beyond the mask
BACKGROUND_MM = 0.6
# What a maker's detectors add to every linear pixel, by the start of Manufacturer. Siemens's is from its quality
# control manual. The others have not been checked against a maker's document, and a calibration overrides them all.
OFFSETS = {"SIEMENS": 50.0, "HOLOGIC": 50.0, "LORAD": 50.0, "GE ": 0.0, "SIMULATOR": 0.0}

_SYMBOLS = {"MOLYBDENUM": "Mo", "RHODIUM": "Rh", "TUNGSTEN": "W", "SILVER": "Ag", "ALUMINUM": "Al", "ALUMINIUM": "Al"}


class UncalibratedError(Exception):
    """The message completes "the mass is an estimate, as ..."."""


@cache
def _table() -> dict[str, Any]:
    return json.loads(files("models.physics").joinpath("coefficients.json").read_text())


def coefficient(beam: str, kvp: float, thickness_mm: float) -> float:
    """Return the attenuation of hydroxyapatite, less that of the tissue it displaces, in cm²/g."""
    table = _table()
    axes = table["kvp"], table["thickness_mm"]
    if "/" not in beam or beam not in table:
        raise UncalibratedError("the target and filter are not among those tabulated")
    if not all(axis[0] <= value <= axis[-1] for axis, value in zip(axes, (kvp, thickness_mm), strict=True)):
        raise UncalibratedError("the kVp or the breast thickness is outside the tabulated range")
    return float(RegularGridInterpolator(axes, table[beam])((kvp, thickness_mm)))


def known_offset(technique: Technique) -> float | None:
    if technique.relationship != "LIN" or technique.has_intercept:
        return 0.0
    return next((offset for maker, offset in OFFSETS.items() if f"{technique.manufacturer} ".startswith(maker)), None)


@dataclass(frozen=True)
class Densitometer:
    cm2_per_g: float
    spacing_mm: tuple[float, float]
    log_scale: float = 1.0
    factor: float = 1.0
    offset: float | None = 0.0  # None if it is unknown, and then nothing is taken off

    @classmethod
    def for_image(cls, header: Header, calibrations: Sequence[Calibration]) -> "Densitometer":
        technique = header.technique
        calibration = next((each for each in calibrations if each.device == technique.device), None)
        if header.kind != Kind.RAW:
            raise UncalibratedError(f"the image is {header.kind}, not raw")
        if header.lossy:
            raise UncalibratedError("the raw image has had lossy compression")
        needed = {
            "anode target": technique.target,
            "filter": technique.filter,
            "kVp": technique.kvp,
            "breast thickness": technique.thickness_mm,
            "pixel intensity relationship": technique.relationship in ("LIN", "LOG"),
        }
        if missing := [name for name, value in needed.items() if not value]:
            raise UncalibratedError(f"the header gives no {' or '.join(missing)}")
        if not technique.grid and not calibration:
            raise UncalibratedError("no grid was used, so the scatter is unknown")
        log_scale = 1.0 if technique.relationship == "LIN" else calibration and calibration.log_scale
        if not log_scale:
            raise UncalibratedError("the device's logarithmic scale has not been calibrated with a phantom")
        assert technique.kvp and technique.thickness_mm and header.spacing_mm
        beam = "/".join(_SYMBOLS.get(name, name.capitalize()) for name in (technique.target, technique.filter))
        k = coefficient(beam, technique.kvp, technique.thickness_mm)
        if not calibration:
            return cls(k, header.spacing_mm, offset=known_offset(technique))
        offset = calibration.offset if technique.relationship == "LIN" else 0.0
        return cls(k, header.spacing_mm, log_scale, calibration.factor, offset)

    def mass_mg(self, brightness: Image, mask: Mask) -> float:
        return sum(signal.mineral_mg() for signal in self.signals(brightness, mask))

    def signals(self, brightness: Image, mask: Mask) -> list[Signal]:
        pixel_mm, found = float(np.mean(self.spacing_mm)), []
        for box, marks in regions(mask, 3 / pixel_mm):
            widened, patch = dilate(marks, MARGIN_MM / pixel_mm), self.without_offset(brightness[box])
            patch = patch - np.median(patch[marks])
            pixels_mg = self.pixels_mg(patch - _background(patch, widened, pixel_mm))
            found.append(Signal.of(pixels_mg, marks, widened, pixel_mm))
        return found

    def without_offset(self, brightness: Array) -> Array:
        return -np.log(np.maximum(np.exp(-brightness) - self.offset, 1)) if self.offset else brightness

    def pixels_mg(self, excess: Array) -> Array:
        """Turn brightness above the background into mass. It is signed, as clipping would turn noise into mass."""
        transmitted = 1 + np.expm1(-excess * self.log_scale) / (1 - SCATTER_FRACTION)
        pixel_cm2 = self.spacing_mm[0] * self.spacing_mm[1] / 100
        return -np.log(np.maximum(transmitted, 0.02)) * (self.factor * 1000 * pixel_cm2 / self.cm2_per_g)


def _background(patch: Image, inside: Mask, pixel_mm: float) -> Image:
    """Fill in the background across the vessel. A wider pass reaches the middle of loops and crossings."""
    outside = (~inside).astype(np.float32)
    wide = blur_within(patch, outside, 4 * BACKGROUND_MM / pixel_mm)
    return blur_within(np.where(inside, wide, patch), outside + np.float32(2e-3), BACKGROUND_MM / pixel_mm)
