"""Four-view studies on disk with their truth: `truth.json`, and a PNG mask of the BAC beside each image."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from mammography.arrays import Mask
from mammography.images.header import Kind
from mammography.images.selection import POSITIONS
from mammography.images.views import SIDES
from models.datasets.examples import Example
from models.imaging import erode, resample_mask
from models.simulation import calcifications, masses
from models.simulation.anatomy import Anatomy, Build, borrow, grow
from models.simulation.blending import BENIGN_CALCIFICATIONS, Finding, pick, somewhere
from models.simulation.canvas import Canvas, log_uniform, one_of
from models.simulation.dicom import Exam, stored
from models.simulation.exposure import PROCESSED_BITS, RAW_BITS, expose, present, spectra
from models.simulation.vessels import Disease, artery

TRUTH = "truth.json"
_SUSPICIOUS: dict[Finding, float] = {masses.suspicious_mass: 1.0, calcifications.cluster: 1.0}
_RANDOM_STREAM = 103


@dataclass(frozen=True)
class Recipe:
    """What to put in a study. `bac`, `suspicious` and `benign` are the chances of each kind of finding."""

    bac: float = 0.5
    suspicious: float = 0.15
    benign: float = 0.3
    severity: float | None = None  # The BAC's severity, from 0 to 1.
    blood: float | None = None  # The arteries' own contrast, from 0 in gland to 1 in fat. None is random.
    kinds: Sequence[Kind] = (Kind.PROCESSED, Kind.RAW)
    pixel_mm: float = 0.1
    build: Build | None = None  # None is random.
    backgrounds: Sequence[Example] = ()  # Real images to take the tissue from.


def calcify(canvas: Canvas, allowed: Mask, rng: Generator, disease: Disease, length_mm: float, seed: int) -> None:
    """Draw about `length_mm` of arteries running towards the nipple. One seed gives both views the same arteries."""
    count = max(1, round(length_mm / 55))
    nipple = np.array([canvas.shape[1], canvas.shape[0] / 2]) * canvas.pixel_mm
    for index in range(count):
        middle = somewhere(rng, allowed, canvas.pixel_mm)
        heading = float(np.arctan2(*(nipple - middle)[::-1])) + rng.normal(0, 0.3)
        artery(canvas, np.random.default_rng([seed, index]), middle, heading, length_mm / count, disease)
    canvas.arterial *= allowed
    canvas.bac &= allowed


def _core(anatomy: Anatomy) -> Mask:
    return resample_mask(erode(anatomy.interior[::8, ::8], 0.6 / anatomy.canvas.pixel_mm), anatomy.interior.shape)


def write_study(folder: Path, seed: int, recipe: Recipe) -> None:
    rng = np.random.default_rng([_RANDOM_STREAM, seed])
    build, beam = recipe.build or Build.draw(rng), list(spectra())[seed % len(spectra())]
    exam = Exam(f"SIM{seed:05d}", recipe.pixel_mm, beam, spectra()[beam]["kvp"], build.thickness_mm)
    disease = replace(Disease.draw(rng, recipe.severity), blood=recipe.blood) if rng.random() < recipe.bac else None
    length = log_uniform(rng, 25, 200) if recipe.severity is None else 40 + 140 * recipe.severity
    arteries = {side: (length * rng.uniform(0.6, 1.4), int(rng.integers(2**31))) for side in SIDES}
    suspicious = {SIDES[rng.integers(2)]: pick(rng, _SUSPICIOUS)} if rng.random() < recipe.suspicious else {}
    benign = {side: pick(rng, BENIGN_CALCIFICATIONS) for side in SIDES if rng.random() < recipe.benign}

    folder.mkdir(parents=True, exist_ok=True)
    images = {}
    for side, view in POSITIONS:
        if recipe.backgrounds:
            anatomy = borrow(one_of(rng, recipe.backgrounds), build, recipe.pixel_mm)
        else:
            anatomy = grow(rng, build, view, recipe.pixel_mm)
        canvas = anatomy.canvas
        if disease:
            calcify(canvas, anatomy.thickness > 0.6 * build.thickness_mm, rng, disease, *arteries[side])
        for finding in filter(None, (suspicious.get(side), benign.get(side))):
            finding(canvas, np.random.default_rng(arteries[side][1]), somewhere(rng, _core(anatomy), canvas.pixel_mm))
        raw = expose(anatomy, rng, beam)
        for kind in recipe.kinds:
            if kind == Kind.RAW:
                image = exam.image(side, view, kind, raw, RAW_BITS)
            else:
                pixels = present(raw, anatomy.tissue, rng, canvas.pixel_mm, synthetic=kind == Kind.SYNTHETIC)
                image = exam.image(side, view, kind, pixels, PROCESSED_BITS)
            image.save_as(folder / f"{side}-{view}-{kind}.dcm", enforce_file_format=True)
            cv2.imwrite(str(folder / f"{side}-{view}-{kind}.png"), stored(canvas.bac, side) * np.uint8(255))
        images[f"{side}-{view}"] = {
            "bac_area_mm2": round(float(canvas.bac.sum()) * canvas.pixel_mm**2, 2),
            "calcium_mass_mg": round(canvas.arterial_mg, 3),
            "density": round(float(anatomy.gland.sum() / anatomy.thickness.sum()), 3),
        }
    truth = {
        "study_instance_uid": exam.uid(),
        "accession_number": exam.name,
        "beam": beam,
        "calcium_mass_mg": round(sum(image["calcium_mass_mg"] for image in images.values()) / 2, 3),
        "birads": {side: 0 if side in suspicious else 2 if disease or side in benign else 1 for side in SIDES},
        "images": images,
    }
    (folder / TRUTH).write_text(json.dumps(truth, indent=2) + "\n")
