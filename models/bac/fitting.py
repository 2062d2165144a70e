"""`python -m models.bac.fitting DATA WORK` prints the constants of `lumen` and `estimate`, from simulated arteries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import typer
from rich.progress import track
from scipy.optimize import least_squares

from mammography.arrays import Array, Image, Mask
from models.bac.densitometry import Densitometer, coefficient
from models.bac.estimate import areas_and_contrasts, estimated_mg
from models.bac.lumen import Signal
from models.bac.model import BacModel
from models.bac.vessels import painted
from models.datasets.cesm import Cesm
from models.datasets.examples import Split, of_split
from models.imaging import resample_mask, rescale
from models.preparation.breast import PIXEL_MM, equalise_thickness, windowed
from models.preparation.contrast import fine_contrast
from models.runtime import Runtime
from models.simulation.exposure import spectra
from models.simulation.specimens import Specimen, specimens

BRANCHING_SEEDS, SLEEVE_SEEDS = range(44), range(100, 112)
_WINDOW_SHARE = 0.6  # a small patch spans less of the grey scale than a whole breast does


@dataclass(frozen=True)
class Case:
    true_mg: float
    blood: float
    sleeve: bool
    signals: list[Signal]  # in the raw image
    groups: list[tuple[float, float]]  # in the processed one


def _marked(model: BacModel, pixels: Image, pixel_mm: float, *, raw: bool) -> tuple[Image, Mask]:
    image = rescale(pixels, pixel_mm / PIXEL_MM)
    tissue = np.ones(image.shape, bool)
    image = windowed(equalise_thickness(image, tissue, PIXEL_MM) if raw else image, tissue, PIXEL_MM) * _WINDOW_SHARE
    vessels = model.vessels(model.logits(fine_contrast(image, tissue)), tissue)
    return image, painted(vessels, image.shape, trimmed=not raw)


def case_of(model: BacModel, specimen: Specimen, *, sleeve: bool) -> Case:
    brightness, pixel_mm = -np.log(specimen.raw.astype(np.float32)), specimen.pixel_mm
    k = coefficient(specimen.beam, spectra()[specimen.beam]["kvp"], specimen.thickness_mm)
    mask = resample_mask(_marked(model, brightness, pixel_mm, raw=True)[1], brightness.shape)
    image, marks = _marked(model, specimen.processed, specimen.processed_pixel_mm, raw=False)
    return Case(
        true_mg=float(specimen.arterial.sum()) * (pixel_mm / 10) ** 2,
        blood=specimen.blood,
        sleeve=sleeve,
        signals=Densitometer(k, (pixel_mm, pixel_mm)).signals(brightness, mask),
        groups=areas_and_contrasts(image, np.ones(image.shape, bool), marks),
    )


def fit_lumen(cases: Sequence[Case]) -> Array:
    """Return the gain and then the weights. The fit counts each artery's error, and the bias of each kind."""
    cases = [case for case in cases if case.signals]
    true = np.array([case.true_mg for case in cases])
    kinds = [
        np.array([(case.blood, case.sleeve) == (blood, sleeve) for case in cases])
        for blood in (0, 1)
        for sleeve in (False, True)
    ]

    def bias(errors: Array, true: Array) -> float:
        """Heavy arteries weigh most in it, as they do in the slope over exams."""
        return float(np.average(errors / true, weights=true**1.5) * np.sqrt(true.sum()))

    def residuals(values: Array) -> Array:
        found = [sum(each.mineral_mg(values[0], values[1:]) for each in case.signals) for case in cases]
        errors = np.array(found) - true
        biases = [1.5 * bias(errors[kind], true[kind]) for kind in kinds]
        return np.concatenate([errors / np.sqrt(true + 0.5), biases, 0.03 * values[1:]])

    return least_squares(residuals, np.append(1.0, np.zeros(len(cases[0].signals[0].cues)))).x


def fit_estimate(cases: Sequence[Case]) -> dict[str, float]:
    """Fit the estimate, and a range that holds nine arteries in ten."""
    cases = [case for case in cases if case.groups]
    true = np.array([case.true_mg for case in cases])

    def masses(values: Array) -> Array:
        return np.array([estimated_mg(case.groups, *values) for case in cases])

    def deviances(values: Array) -> Array:  # Poisson's, whose fit is unbiased in the sum
        found = masses(values)
        return np.sign(found - true) * np.sqrt(np.maximum(true * np.log(true / found) - true + found, 0))

    best = least_squares(deviances, [2.0, 0.5], bounds=(0.01, 20)).x
    names = "estimate_mg_cm2", "estimate_exponent", "estimate_low", "estimate_high"
    values = *best, *np.percentile(true / masses(best), [5, 95])
    return {name: round(float(value), 2) for name, value in zip(names, values, strict=True)}


def simulated_cases(data: Path, work: Path) -> Iterator[Case]:
    model = BacModel.load(None, Runtime.choose())
    backgrounds = of_split(Cesm(data, work / "cache").bac_free(), Split.TRAIN)
    for seed in track([*BRANCHING_SEEDS, *SLEEVE_SEEDS], "Exposing arteries"):
        sleeve = seed in SLEEVE_SEEDS
        yield from (case_of(model, each, sleeve=sleeve) for each in specimens(backgrounds, seed, sleeves=sleeve))


def main(data: Path, work: Path) -> None:
    cases = list(simulated_cases(data, work))
    gain, *weights = fit_lumen(cases).round(2).tolist()
    typer.echo(f"GAIN = {gain}\nCUE_WEIGHTS = {tuple(weights)}\nFITTED = {fit_estimate(cases)}")


if __name__ == "__main__":
    typer.run(main)
