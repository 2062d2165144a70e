"""Measure by how much two simulated exposures of one breast differ in BAC, for the limits in `mammography.change`.

Both exposures show the same arteries with the same mineral. Their place and direction in the breast, the tissue over
them, the compressed thickness, the beam, the scatter, the noise and the image processing all differ.
"""

import math
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import torch
import typer
from numpy.random import Generator

from mammography.arrays import Array
from mammography.change import AREA, MASS, Repeatability
from mammography.findings import Findings
from mammography.folders import open_study
from mammography.images.header import Kind
from mammography.images.views import STANDARD_VIEWS
from models.bac.model import BacModel
from models.bac.task import BacTask
from models.pipeline import Pipeline
from models.runtime import Runtime
from models.simulation.anatomy import Build, grow
from models.simulation.canvas import log_uniform, one_of
from models.simulation.dicom import Exam
from models.simulation.exposure import PROCESSED_BITS, RAW_BITS, expose, present, spectra
from models.simulation.vessels import Disease, artery

PIXEL_MM = 0.1
_STREAM = 811  # No other simulation draws from this stream, so nothing was trained or tuned on these breasts.


def write_exposure(folder: Path, breast: int, exposure: int) -> list[Path]:
    """Write the raw and processed CC and MLO images of one breast. It is small, to save time."""
    fixed, varying = np.random.default_rng([_STREAM, breast, 0]), np.random.default_rng([_STREAM, breast, exposure])
    thickness = fixed.uniform(35, 65) * varying.normal(1, 0.06)
    build = replace(Build.draw(fixed), depth_mm=70, half_height_mm=50, thickness_mm=thickness)
    disease, length_mm = Disease.draw(fixed), log_uniform(fixed, 20, 160)
    beam = one_of(varying, list(spectra()))
    exam, paths = Exam(f"REPEAT{breast}-{exposure}", PIXEL_MM, beam, spectra()[beam]["kvp"], thickness), []
    for view in STANDARD_VIEWS:
        anatomy = grow(varying, build, view, PIXEL_MM)
        count = max(1, round(length_mm / 45))
        for index, (middle, heading) in enumerate(_place(fixed, varying) for _ in range(count)):
            same_artery = np.random.default_rng([_STREAM, breast, 0, index + 1])
            artery(anatomy.canvas, same_artery, middle, heading, length_mm / count, disease)
        anatomy.canvas.arterial *= anatomy.thickness > 0.6 * thickness
        raw = expose(anatomy, varying, beam)
        processed = present(raw, anatomy.tissue, varying, PIXEL_MM)
        for kind, pixels, bits in ((Kind.RAW, raw, RAW_BITS), (Kind.PROCESSED, processed, PROCESSED_BITS)):
            paths.append(folder / f"{view}-{kind}.dcm")
            exam.image("L", view, kind, pixels, bits).save_as(paths[-1], enforce_file_format=True)
    return paths


def _place(fixed: Generator, varying: Generator) -> tuple[Array, float]:
    """Draw an artery's middle in millimetres, and its direction in radians."""
    middle = fixed.uniform((22, 38), (38, 78)) + varying.normal(0, 3, 2)
    return middle, fixed.normal(0, 0.5) + varying.normal(0, 0.1)


def fit(pairs: Array) -> Repeatability:
    """Fit to rows of two measurements. The rank is the one at which a new pair falls inside 95 times in 100."""
    means = pairs.mean(axis=1)
    least = round(float(np.percentile(means, 10)), 1)
    scaled = np.sort(np.abs(pairs[:, 1] - pairs[:, 0]) / np.sqrt(np.maximum(means, least)))
    factor = scaled[math.ceil(0.95 * (len(pairs) + 1)) - 1]
    return Repeatability(factor=math.ceil(factor * 100) / 100, least=least)


def describe(name: str, pairs: Array, in_use: Repeatability) -> str:
    def within(rows: Array) -> str:
        return f"{sum(in_use.difference(*row).trend == 'within_repeatability' for row in rows)} of {len(rows)}"

    women = pairs[: len(pairs) // 2 * 2].reshape(-1, 2, 2).sum(axis=1)
    return (
        f"{name}, up to {pairs.max():.0f}: median difference {np.median(np.abs(np.diff(pairs))):.2f}; {fit(pairs)}. "
        f"Within the limit in use: {within(pairs)} breasts, and {within(women)} sums of two."
    )


def main(
    breasts: Annotated[int, typer.Option(min=40)] = 80,
    model: Annotated[Path | None, typer.Option(help="A BAC model's folder; the shipped one by default.")] = None,
) -> None:
    """Measure each simulated breast twice. That takes about 3 seconds a breast, on one core."""
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    runtime = Runtime.choose()
    pipeline = Pipeline([BacTask(BacModel.load(model, runtime))], runtime)

    def measured(breast: int, exposure: int) -> Findings:
        with tempfile.TemporaryDirectory() as folder:
            return pipeline.analyse(open_study(write_exposure(Path(folder), breast, exposure))).findings

    pairs = [(measured(breast, 1), measured(breast, 2)) for breast in range(breasts)]
    weighed = [pair for pair in pairs if all(each.mass_method == "densitometry" for each in pair)]
    typer.echo(describe("Area in mm2", np.array([[each.bac_area_mm2 for each in pair] for pair in pairs]), AREA))
    typer.echo(describe("Mass in mg", np.array([[each.calcium_mass_mg for each in pair] for pair in weighed]), MASS))


if __name__ == "__main__":
    typer.run(main)
