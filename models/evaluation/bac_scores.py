"""Read outlined studies as the node does, and compare each view with its outline."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field

import cv2
import numpy as np

from mammography.arrays import Array, Mask
from mammography.findings import Amount, ImageFinding, Verdict
from mammography.images.selection import POSITIONS, Position
from mammography.images.views import SIDES
from mammography.stopwatch import Stopwatch
from models.bac import totals
from models.bac.densitometry import UncalibratedError
from models.bac.model import BacModel
from models.bac.reading import Arteries, measure
from models.bac.task import BacTask
from models.bac.vessels import painted
from models.bac.weighing import weigh
from models.datasets.masks import MaskedStudy
from models.imaging import blur, dilate
from models.pipeline import Pipeline
from models.preparation.breast import PIXEL_MM, Breast
from models.preparation.files import PreparedView
from models.simulation.studies import TRUTH

SWEEP = (-3.0, -2.0, -1.0, 0.0, 1.0, 2.0, 3.0)  # These are offsets, in logits, from the model's own threshold.
TILE = 320


@dataclass(frozen=True)
class ViewScore:
    name: str
    position: Position
    finding: ImageFinding
    true_area_mm2: float
    true_mass_mg: float | None
    density: float
    sweep: Array  # For each threshold, the three figures that `compare` returns.
    error_mm2: float
    tile: Array


@dataclass(frozen=True)
class StudyScore:
    views: list[ViewScore]
    verdict: Verdict

    def total(self, *, true: bool) -> float | None:
        """Return the woman's true calcium mass, or else the one that was found."""
        if true and any(view.true_mass_mg is None for view in self.views):
            return None
        amounts = {
            view.position: Amount(calcium_mass_mg=view.true_mass_mg, mass_method="densitometry")
            if true
            else view.finding
            for view in self.views
        }
        breasts = [
            totals.combined([each for (at, _), each in amounts.items() if at == side], mean=True) for side in SIDES
        ]
        return totals.combined(breasts, mean=False).calcium_mass_mg


@dataclass(frozen=True)
class _ScoringTask(BacTask):
    """The BAC task, which also compares each view with its outline while the logits are at hand."""

    _: KW_ONLY
    study: MaskedStudy
    sweep: bool
    scores: dict[Position, ViewScore] = field(default_factory=dict)

    def read(self, prepared: PreparedView, watch: Stopwatch) -> Arteries:
        logits = self.model.logits(prepared.view.contrast)
        reading = measure(self.model, prepared, logits, self.calibrations)
        if prepared.choice not in self.study.masks:  # This raw image stands in for its unreadable partner.
            return reading
        marks = [
            painted(self.model.arteries(logits, prepared.view, shift)[0], logits.shape) if shift else reading.marks
            for shift in (SWEEP if self.sweep else (0.0,))
        ]
        score = _score(prepared, reading, marks, self.study.mask(prepared.choice))
        self.scores[score.position] = score
        return reading


def score_studies(model: BacModel, studies: Iterable[MaskedStudy], *, sweep: bool = True) -> Iterator[StudyScore]:
    for study in studies:
        task = _ScoringTask(model, study=study, sweep=sweep)
        outlined = {header for choice in study.masks for header in (choice.image, choice.raw) if header}
        findings = Pipeline([task], model.runtime).analyse({each: study.files[each] for each in outlined}).findings
        if findings.bac and task.scores:
            yield StudyScore([task.scores[each] for each in POSITIONS if each in task.scores], findings.bac)


def _score(prepared: PreparedView, reading: Arteries, sweep: Sequence[Mask], outline: Mask) -> ViewScore:
    header, breast = prepared.header, prepared.view.breast
    assert header.laterality and header.view and header.spacing_mm
    truth, path = breast.place(outline), prepared.files[header]
    truth_file = path.with_name(TRUTH)
    known = json.loads(truth_file.read_text())["images"][header.label] if truth_file.exists() else {}
    mass = known.get("calcium_mass_mg")
    if mass is None:
        try:  # As in the paper, the truth is densitometry under the reader's outline.
            mass = weigh(prepared, (), outline).mass_mg
        except UncalibratedError:
            mass = None
    # With no known density, the share of the breast that is bright stands in for it.
    density = known.get("density", float((breast.image[::8, ::8][breast.tissue[::8, ::8]] > 0.5).mean()))
    wrong = (reading.marks & ~dilate(truth, 5)) | (truth & ~dilate(reading.marks, 5))
    return ViewScore(
        f"{header.label} {header.sop_instance_uid}",
        (header.laterality, header.view),
        reading.finding,
        float(outline.sum() * header.spacing_mm[0] * header.spacing_mm[1]),
        mass,
        density,
        np.array([compare(marks, truth) for marks in sweep]),
        float(wrong.sum() * PIXEL_MM**2),
        tile(breast, wrong, reading.marks, truth),
    )


def compare(marks: Mask, truth: Mask) -> tuple[float, float, float]:
    """Return the share of the truth that is marked, and the false mm² by the strict and by the alternative rule.

    The alternative rule forgives a mark that touches an outline.
    """
    hit, detached = marks & truth, marks
    if hit.any():
        labels = cv2.connectedComponents(marks.astype(np.uint8))[1]
        detached = ~np.isin(labels[marks], labels[hit])
    share = np.count_nonzero(hit) / np.count_nonzero(truth) if truth.any() else np.nan
    return share, np.count_nonzero(marks & ~truth) * PIXEL_MM**2, np.count_nonzero(detached) * PIXEL_MM**2


def tile(breast: Breast, focus: Mask, marks: Mask, truth: Mask, size: int = TILE) -> Array:
    """Picture the square that holds the most of `focus`, with marks in yellow and outlines in blue."""
    centre = np.unravel_index(blur(focus[::4, ::4].astype(np.float32), size / 16).argmax(), focus[::4, ::4].shape)
    top, left = (
        int(np.clip(4 * at - size // 2, 0, max(0, side - size))) for at, side in zip(centre, focus.shape, strict=True)
    )
    box = slice(top, top + size), slice(left, left + size)
    low, high = np.percentile(breast.image[box], [1, 99.9])
    shown = cv2.cvtColor(
        (np.clip((breast.image[box] - low) / (high - low + 0.02), 0, 1) * 255).astype(np.uint8), cv2.COLOR_GRAY2RGB
    )
    for mask, margin, colour in ((truth, 9, (70, 150, 255)), (marks, 6, (255, 196, 0))):
        widened = dilate(mask[box], margin).astype(np.uint8)
        contours, _ = cv2.findContours(widened, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(shown, contours, -1, colour)
    return shown
