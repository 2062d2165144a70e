"""The BI-RADS scores that a node has stored, in the form that a run over the images gives."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from mammography.findings import UNSURE, Birads
from mammography.wording import NO_THRESHOLDS
from models.birads.model import BiradsModel, BiradsSettings
from models.birads.scoring import ScoredExam
from models.birads.task import Score
from models.datasets.examples import DatasetError
from models.datasets.results import StoredExam, StoredResults
from models.evaluation.statistics import Coverage

_HALF_A_DIGIT = 0.00005  # Stored probabilities have four decimals.
_MOST_SATURATED = 0.01  # of the breasts; a threshold could otherwise fall among scores that rounding has made equal


def _score(birads: Birads, settings: BiradsSettings) -> Score:
    """Undo `BiradsSettings.probabilities`."""
    p0, p1, p2 = np.clip(birads.probabilities, _HALF_A_DIGIT, 1 - _HALF_A_DIGIT)
    logits = float((logit(p0) - settings.intercept) / settings.slope), float(np.log(p2 / p1))
    return Score(logits, why_not_clearable=None if birads.reason in (UNSURE, NO_THRESHOLDS) else birads.reason)


def as_scored(stored: StoredExam, settings: BiradsSettings) -> ScoredExam:
    """`settings` are those of the model that made the result. The suggestions stay as the node gave them."""
    if not (birads := stored.row.birads):
        return ScoredExam(stored.exam, failure=stored.row.failure or "no breast has both views")
    return ScoredExam(stored.exam, {side: _score(each, settings) for side, each in birads.items()}, birads)


def screening_exams(results: StoredResults, model: BiradsModel) -> list[ScoredExam]:
    """Return the model's screening exams, with a label or without."""
    return [as_scored(each, model.settings) for each in results.of_model(model.card.identity) if each.row.screening]


def coverage(exams: Sequence[ScoredExam]) -> Coverage:
    return Coverage.of([(each.recalled, bool(each.exam.label.assessments)) for each in exams if each.scores])


def for_recalibration(results: StoredResults, model: BiradsModel) -> list[ScoredExam]:
    """Return the labelled screening exams, unless thresholds that are set on them would not keep their promises."""
    exams = screening_exams(results, model)
    if results.by_readers and (covered := coverage(exams)).selective:
        raise DatasetError(
            f"Readers assessed {covered.flagged} exams with a suggested recall, but {covered.others} others. "
            "Thresholds from such a sample would clear or recall the wrong women. Use a period in which every exam "
            "was assessed, or the RIS's assessments with --labels."
        )
    labelled = [each for each in exams if each.exam.label.assessments or each.exam.label.outcomes]
    saturated = [birads.probabilities[0] in (0, 1) for each in labelled for birads in each.birads.values()]
    if sum(saturated) > _MOST_SATURATED * len(saturated):
        raise DatasetError(
            f"{sum(saturated)} of {len(saturated)} stored probabilities were rounded to 0 or 1, which loses their "
            "order. Recalibrate this model from the images, with --data."
        )
    return labelled
