"""The networks alone: how long they take, and how far their results are from those of float32."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.exams import USUAL
from benchmarks.stock import best_of, our_networks
from mammography.findings import Analysis
from mammography.folders import open_study
from mammography.images.header import read_header
from mammography.images.selection import Candidate
from mammography.stopwatch import Stopwatch
from models.pipeline import Pipeline
from models.preparation.files import prepare
from models.runtime import REFERENCE, Runtime
from models.runtime.memory import tune_memory
from models.simulation.anatomy import Build
from models.simulation.studies import Recipe, write_study

_SEED = 720_000
_SEVERITIES = {"faint": 0.1, "moderate": 0.4, "heavy": 0.8}


def speed(folder: Path, precision: str) -> Iterator[str]:
    tune_memory()
    pipeline, path = Pipeline.load(Runtime.choose(precision=precision)), USUAL.write(folder)[0]
    header = read_header(path)
    prepared = prepare(Candidate(header), {header: path}, Stopwatch())
    served = {
        "BAC": partial(pipeline.task("bac").model.logits, prepared.view.contrast),
        "BI-RADS": partial(pipeline.task("birads").model.classifier.encode, prepared),
        "Density": partial(pipeline.task("density").read, prepared, Stopwatch()),
    }
    for name, eager in our_networks(header, pipeline.runtime.device).items():
        yield (
            f"{name}, a view: {best_of(4, served[name]):.3f} s on {pipeline.runtime}; "
            f"the whole image in eager float32 {best_of(2, eager):.2f} s"
        )


def against_float32(folder: Path, real: Path | None, precision: str) -> Iterator[str]:
    pipelines = Pipeline.load(Runtime.choose(precision=precision)), Pipeline.load(REFERENCE)
    for name, paths in _studies(folder, real):
        served, exact = (pipeline.analyse(open_study(paths)) for pipeline in pipelines)
        yield f"Against float32, {name}: {_bac_difference(served, exact)}; {_probability_difference(served, exact)}"


def _studies(folder: Path, real: Path | None) -> Iterator[tuple[str, Sequence[Path]]]:
    if real:
        for name in ("with-bac", "four-view", "ge-essential"):
            yield f"real, {name}", sorted((real / "dicom" / name).glob("*.dcm"))
    for index, (name, severity) in enumerate(_SEVERITIES.items()):
        recipe = Recipe(bac=1, suspicious=1, benign=1, severity=severity, build=Build(70, 60, 45, 0.3))
        write_study(folder / name, _SEED + index, recipe)
        yield f"simulated, {name} BAC", sorted((folder / name).glob("*.dcm"))


def _bac_difference(served: Analysis, exact: Analysis) -> str:
    verdicts = f"BAC {served.findings.bac} and {exact.findings.bac}"
    if served.masks.keys() != exact.masks.keys():
        return f"{verdicts}, MARKED IN DIFFERENT VIEWS"
    if not exact.masks:
        return f"{verdicts}, nothing marked"
    pairs = [(served.masks[uid], mask) for uid, mask in exact.masks.items()]
    dice = min(2 * (one & other).sum() / (one.sum() + other.sum()) for one, other in pairs)
    masses = [np.array([image.calcium_mass_mg or np.nan for image in each.findings.used]) for each in (served, exact)]
    total = (served.findings.calcium_mass_mg or np.nan) / (exact.findings.calcium_mass_mg or np.nan)
    worst = np.nanmax(np.abs(masses[0] / masses[1] - 1))
    return f"{verdicts}, lowest Dice {dice:.3f}, mass {total - 1:+.1%} (a view's within {worst:.1%})"


def _probability_difference(served: Analysis, exact: Analysis) -> str:
    def probabilities(analysis: Analysis) -> list[float]:
        results = [*(breast.birads for breast in analysis.findings.breasts.values()), analysis.findings.density]
        return [value for result in results if result for value in result.probabilities]

    return f"probabilities within {np.abs(np.subtract(probabilities(served), probabilities(exact))).max():.4f}"
