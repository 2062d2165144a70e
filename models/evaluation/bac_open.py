"""The BAC test on the open images: patients and seeds that training and tuning never saw."""

import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path

import cv2
import numpy as np
from pydicom import dcmread
from rich.progress import track

from mammography.arrays import Array, Mask
from mammography.images.header import Kind
from mammography.images.selection import POSITIONS
from models.bac.model import BacModel
from models.bac.vessels import painted
from models.datasets import cesm
from models.datasets.examples import Example, Split, of_split
from models.datasets.masks import masked_studies
from models.datasets.variants import from_another_vendor, generator_for, inner, on_black, views_of
from models.evaluation import bac_analyses as analyses
from models.evaluation.bac_scores import StudyScore, score_studies, tile
from models.evaluation.report import Section
from models.imaging import resample_mask, rescale
from models.preparation.breast import PIXEL_MM
from models.preparation.view import View
from models.simulation.anatomy import Build
from models.simulation.blending import blend
from models.simulation.canvas import Canvas, log_uniform
from models.simulation.dicom import Exam, stored
from models.simulation.exposure import PROCESSED_BITS, RAW_BITS
from models.simulation.studies import TRUTH, Recipe, calcify, write_study
from models.simulation.vendor import acquire
from models.simulation.vessels import Disease

MASS_RANGE_MG = (1, 100)
_FIRST_SEED = {Split.VALIDATION: 500_000, Split.TEST: 900_000}


def _write_views(folder: Path, examples: Sequence[Example], vendor: int, *, with_bac: bool) -> None:
    """Four women's images stand in for one woman's four views."""
    for example, (side, view) in zip(examples, POSITIONS, strict=False):
        image, tissue, _ = example.arrays()
        image, canvas, rng = image.astype(np.float32), Canvas(image.shape, PIXEL_MM), generator_for(example, 2, vendor)
        if with_bac:
            calcify(
                canvas, inner(tissue, 3), rng, Disease.draw(rng), log_uniform(rng, 40, 250), int(rng.integers(2**31))
            )
            image = blend(image, tissue, canvas, rng)
        image, pixel_mm = from_another_vendor(image, tissue, rng) if vendor else (on_black(image, tissue), PIXEL_MM)
        dataset = Exam("TEST", pixel_mm).image(
            side, view, Kind.PROCESSED, (image.clip(0, 2) * 2047).astype(np.uint16), 12
        )
        dataset.StudyInstanceUID = Exam("TEST", 0).uid()
        dataset.SOPInstanceUID = f"2.25.{int(rng.integers(2**62))}"
        dataset.save_as(folder / f"{side}-{view}.dcm", enforce_file_format=True)
        cv2.imwrite(
            str(folder / f"{side}-{view}.png"), stored(resample_mask(canvas.bac, image.shape), side) * np.uint8(255)
        )


def _scored(model: BacModel, write: Callable[[Path], object], *, sweep: bool = False) -> list[StudyScore]:
    """Score the studies that `write` puts in a folder. It returns False to have them left out."""
    with tempfile.TemporaryDirectory() as folder:
        if write(Path(folder)) is False:
            return []
        return list(score_studies(model, masked_studies(Path(folder)), sweep=sweep))


def _in_real_images(
    model: BacModel, examples: Sequence[Example], vendors: Sequence[int], *, with_bac: bool
) -> list[StudyScore]:
    jobs = [(examples[start : start + 4], vendor) for vendor in vendors for start in range(0, len(examples), 4)]
    writers = [partial(_write_views, examples=four, vendor=vendor, with_bac=with_bac) for four, vendor in jobs]
    return [score for write in track(writers, "Real images") for score in _scored(model, write, sweep=with_bac)]


def _add_offset(folder: Path, _seed: int) -> None:
    for path in folder.glob("*.dcm"):
        image = dcmread(path)
        image.PixelData = np.minimum(image.pixel_array + 50, 2**RAW_BITS - 1).tobytes()
        image.Manufacturer = "SIEMENS"
        image.save_as(path)


def _restyle(folder: Path, seed: int) -> None:
    """One device shows all of a woman's views, so its errors do not average out."""
    for index, path in enumerate(sorted(folder.glob("*.dcm"))):
        image, top = dcmread(path), 2**PROCESSED_BITS - 1
        device, noise = np.random.default_rng(seed), np.random.default_rng([seed, index])
        shown, pixel_mm = acquire(image.pixel_array.astype(np.float32) / top, device, PIXEL_MM, noise)
        shown = shown.clip(0.03, 1) * resample_mask(image.pixel_array > 0, shown.shape)
        image.set_pixel_data(
            (shown * top).astype(np.uint16), "MONOCHROME2", PROCESSED_BITS, generate_instance_uid=False
        )
        image.ImagerPixelSpacing = [f"{pixel_mm:.6g}"] * 2
        image.save_as(path)
        outline = str(path.with_suffix(".png"))
        cv2.imwrite(outline, resample_mask(cv2.imread(outline, cv2.IMREAD_GRAYSCALE) > 0, shown.shape) * np.uint8(255))


@dataclass(frozen=True)
class MassTrial:
    title: str
    kind: Kind = Kind.RAW
    blood: float | None = None
    change: Callable[[Path, int], None] | None = None


MASS_TRIALS = (
    MassTrial("Mass by densitometry, arteries of mineral alone", blood=0),
    MassTrial("Mass by densitometry, arteries with blood in fat", blood=1),
    MassTrial("Mass by densitometry, any blood and a detector offset of 50", change=_add_offset),
    MassTrial("Mass estimated on processed images, vendor-like changes", Kind.PROCESSED, change=_restyle),
)


def exposed(model: BacModel, trial: MassTrial, backgrounds: Sequence[Example], split: Split) -> Iterator[StudyScore]:
    """Score endless simulated exams, in procedural and real tissue by turns. The breasts are small, for speed."""
    backgrounds = sorted(backgrounds, key=lambda example: example.arrays()[0].size)[:10]

    def write(folder: Path, seed: int, tissue: Sequence[Example]) -> bool:
        build = replace(Build.draw(np.random.default_rng(seed)), depth_mm=60, half_height_mm=50)
        recipe = Recipe(bac=1, suspicious=0, blood=trial.blood, kinds=[trial.kind], build=build, backgrounds=tissue)
        write_study(folder, seed, recipe)
        if not MASS_RANGE_MG[0] <= json.loads((folder / TRUTH).read_text())["calcium_mass_mg"] <= MASS_RANGE_MG[1]:
            return False
        if trial.change:
            trial.change(folder, seed)
        return True

    for seed, tissue in zip(count(_FIRST_SEED[split]), cycle([(), backgrounds])):
        yield from _scored(model, partial(write, seed=seed, tissue=tissue))


def evaluate_open(model: BacModel, data: cesm.Cesm, split: Split, cases: int, vendors: int) -> list[Section]:
    """`cases` is the number of simulated exams in each trial of mass; with none, mass is left out."""
    free, sections = of_split(data.bac_free(), split), []
    grouped = "A case is four women's images, so false marks that recur in one woman's views are not measured."
    for title, styles in (
        ("Real BAC-free images", [0]),
        ("Real BAC-free images, vendor-like changes", range(1, vendors + 1)),
    ):
        section = Section(title, f"Real images, model-labelled. {grouped}")
        scores = _in_real_images(model, free, styles, with_bac=False)
        analyses.bac_free(section, scores)
        analyses.worst_errors(section, scores)
        sections.append(section)
    if split == Split.TEST:
        sections += [_clusters(model, data, vendors), _real_arteries(model, data)]

    section = Section("Simulated BAC in real images", "Every severity. Half of the images have vendor-like changes.")
    scores = _in_real_images(model, free, [0, 1], with_bac=True)
    analyses.detection(section, scores)
    analyses.worst_errors(section, scores)
    sections.append(section)

    for trial in MASS_TRIALS:
        if scores := list(track(islice(exposed(model, trial, free, split), cases), trial.title, cases)):
            about = (
                "Simulated exams of small breasts over five beams, with full spectra, in procedural and real tissue."
            )
            sections.append(Section(trial.title, about))
            analyses.mass(sections[-1], scores)
            analyses.agreement(sections[-1], scores)
    return sections


def _marks(model: BacModel, view: View) -> Mask:
    return painted(model.arteries(model.logits(view.contrast), view)[0], view.contrast.shape)


def _area(marks: Array) -> float:
    return float(marks.sum() * PIXEL_MM**2)


def _clusters(model: BacModel, data: cesm.Cesm, vendors: int) -> Section:
    section = Section(
        "Real microcalcification clusters",
        f"Marked mm² in each image as it is, then under {vendors} vendor-like changes.",
    )
    for example in data.native():
        if example.name in cesm.CLUSTERS:
            section.figures[example.name] = [_area(_marks(model, view)) for view in views_of(example, vendors)]
    return section


def _real_arteries(model: BacModel, data: cesm.Cesm) -> Section:
    section = Section(
        "Real BAC", "The two images with clear BAC, resampled. They have no outlines: judge the pictures."
    )
    for name in cesm.CLEAR_BAC:
        areas = {}
        for pixel_mm in (cesm.PIXEL_MM, 0.07, 0.085, 0.11, 0.125, 0.14):
            pixels = np.rint(rescale(data.pixels(name), cesm.PIXEL_MM / pixel_mm)).clip(0, 255)
            view = View.from_pixels(pixels, (pixel_mm, pixel_mm))
            marks = _marks(model, view)
            areas[pixel_mm] = _area(marks)
            if pixel_mm in (cesm.PIXEL_MM, 0.14):
                section.show(f"{name} at {pixel_mm} mm", tile(view.breast, marks, marks, np.zeros_like(marks), 1100))
        own = areas[cesm.PIXEL_MM]
        change = max(abs(area / own - 1) for area in areas.values()) if own else np.nan
        section.figures[name] = {"area, mm²": own, "largest change from 0.07 to 0.14 mm a pixel": change}
        section.details[f"{name}, mm² by pixel size"] = dict(sorted(areas.items()))
    return section
