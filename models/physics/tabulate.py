"""Write this package's two tables. This needs the development dependencies SpekPy and XrayDB."""

import json
from pathlib import Path

import numpy as np
import spekpy
import xraydb

from mammography.arrays import Array

FILTER_MM = {"Mo/Mo": 0.03, "Mo/Rh": 0.025, "Rh/Rh": 0.025, "Rh/Ag": 0.03, "W/Rh": 0.05, "W/Ag": 0.05, "W/Al": 0.7}
KVP = list(range(22, 41, 2))
THICKNESS_MM = list(range(10, 121, 10))
SIMULATED = [("Mo/Mo", 28), ("Rh/Rh", 29), ("W/Rh", 28), ("W/Ag", 30), ("W/Al", 30)]

# Density in g/cm³ and shares of the elements by mass (Hammerstein's breast tissues).
FAT = 0.93, {"H": 0.112, "C": 0.619, "N": 0.017, "O": 0.251, "P": 0.001}
GLAND = 1.04, {"H": 0.102, "C": 0.184, "N": 0.032, "O": 0.677, "P": 0.005}
HYDROXYAPATITE = 3.16, {"Ca": 0.3989, "P": 0.185, "O": 0.4141, "H": 0.002}
SELENIUM = 4.28, {"Se": 1.0}
DETECTOR_CM = 0.02


def per_cm(material: tuple[float, dict[str, float]], kev: Array) -> Array:
    density, shares = material
    return density * np.sum([share * xraydb.mu_elam(element, kev * 1000) for element, share in shares.items()], axis=0)


def detected_spectrum(beam: str, kvp: int, step_kev: float) -> tuple[Array, Array]:
    """Return energies, and the share of each in the signal of an energy-integrating detector, with no breast."""
    target, material = beam.split("/")
    tube = spekpy.Spek(kvp=kvp, th=16, targ=target, dk=step_kev)
    tube.multi_filter([("Be", 0.7), (material, FILTER_MM[beam]), ("Air", 600), ("C", 1.8)])  # Carbon is the paddle.
    kev, fluence = tube.get_spectrum()
    signal = fluence * kev * -np.expm1(-per_cm(SELENIUM, kev) * DETECTOR_CM)
    return kev[kev > 10], signal[kev > 10] / signal[kev > 10].sum()


def mineral_cm2_per_g(kev: Array) -> Array:
    tissue = (per_cm(FAT, kev) + per_cm(GLAND, kev)) / 2
    return (per_cm(HYDROXYAPATITE, kev) - tissue) / HYDROXYAPATITE[0]


def coefficients(beam: str, kvp: int) -> list[float]:
    kev, signal = detected_spectrum(beam, kvp, 0.25)
    tissue = (per_cm(FAT, kev) + per_cm(GLAND, kev)) / 2
    mineral = mineral_cm2_per_g(kev)
    return [round(float(np.average(mineral, weights=signal * np.exp(-tissue * mm / 10))), 2) for mm in THICKNESS_MM]


def spectrum(beam: str, kvp: int) -> dict[str, object]:
    kev, signal = detected_spectrum(beam, kvp, 1.0)
    columns = {
        "signal": signal,
        "fat_per_cm": per_cm(FAT, kev),
        "gland_per_cm": per_cm(GLAND, kev),
        "mineral_cm2_per_g": mineral_cm2_per_g(kev),
    }
    return {"kvp": kvp} | {name: [float(f"{value:.4g}") for value in column] for name, column in columns.items()}


def write(name: str, table: dict[str, object]) -> None:
    lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in table.items())
    Path(__file__).with_name(name).write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    axes: dict[str, object] = {"kvp": KVP, "thickness_mm": THICKNESS_MM}
    write("coefficients.json", axes | {beam: [coefficients(beam, kvp) for kvp in KVP] for beam in FILTER_MM})
    write("spectra.json", {beam: spectrum(beam, kvp) for beam, kvp in SIMULATED})
