"""The figures of a set of studies: volume, failures, turnaround, results, and agreement with readers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from mammography.rates import Rate
from node.ledger.summaries import Summary
from node.ledger.verdicts import Question

Labels = Mapping[int, Mapping[Question, str]]  # by study ID


class Spread(BaseModel):
    """Percentiles."""

    p5: float
    p25: float
    median: float
    p75: float
    p95: float


class Agreement(BaseModel):
    """How often the model said the same as the reader. Most exams are negative, so `overall` alone would flatter."""

    overall: Rate | None
    positive: Rate | None  # of the exams in which the reader said yes
    negative: Rate | None

    @classmethod
    def of(cls, pairs: Sequence[tuple[bool, bool | None]]) -> Self:
        """Each pair is the reader's answer and the model's."""
        judged = [(reader, model) for reader, model in pairs if model is not None]
        return cls(
            overall=_rate(reader == model for reader, model in judged),
            positive=_rate(model for reader, model in judged if reader),
            negative=_rate(not model for reader, model in judged if not reader),
        )


class Results(BaseModel):
    """What one set of models found. Each rate is of the exams in which it was assessed."""

    models: str
    exams: int
    bac: Rate | None
    recall: Rate | None
    score: Spread | None
    bac_area_mm2: Spread | None  # where BAC is present
    referred: Rate | None  # of the exams with BAC, by the reader's word or else by the model's
    bac_agreement: Agreement
    recall_agreement: Agreement
    density_agreement: Rate | None


class Figures(BaseModel):
    studies: int
    failures: Rate
    turnaround_seconds: Spread | None
    results: list[Results]


def grouped(studies: Iterable[Summary], key: Callable[[Summary], str]) -> dict[str, list[Summary]]:
    groups = defaultdict(list)
    for each in studies:
        groups[key(each)].append(each)
    return dict(groups)


def _rate(answers: Iterable[bool | None]) -> Rate | None:
    known = [each for each in answers if each is not None]
    return Rate.of(known) if known else None


def _spread(values: Iterable[float | None]) -> Spread | None:
    if not (known := [each for each in values if each is not None]):
        return None
    return Spread(**dict(zip(Spread.model_fields, np.percentile(known, [5, 25, 50, 75, 95]).round(4), strict=True)))


def _results(models: str, exams: Sequence[Summary], labels: Labels) -> Results:
    def answered(question: Question) -> list[tuple[str, Summary]]:
        return [(label[question], each) for each, label in labelled if question in label]

    labelled = [(each, labels[each.study_id]) for each in exams if each.study_id in labels]
    read_for_bac = answered("bac")
    with_bac = {each.study_id for each in exams if each.bac} - {each.study_id for _, each in read_for_bac}
    with_bac |= {each.study_id for answer, each in read_for_bac if answer == "present"}
    return Results(
        models=models,
        exams=len(exams),
        bac=_rate([each.bac for each in exams]),
        recall=_rate([each.recall for each in exams]),
        score=_spread([each.score for each in exams]),
        bac_area_mm2=_spread([each.bac_area_mm2 for each in exams if each.bac]),
        referred=_rate("referred" in labels.get(study_id, ()) for study_id in with_bac),
        bac_agreement=Agreement.of([(answer == "present", each.bac) for answer, each in read_for_bac]),
        recall_agreement=Agreement.of([(answer[0] == "0", each.recall) for answer, each in answered("assessment")]),
        density_agreement=_rate(answer == each.density for answer, each in answered("density") if each.density),
    )


def figures(studies: Sequence[Summary], labels: Labels) -> Figures:
    """Count at least one study. Results of different models are never pooled."""
    by_models = grouped(studies, lambda each: each.models)
    return Figures(
        studies=len(studies),
        failures=Rate.of([each.failed for each in studies]),
        turnaround_seconds=_spread([each.turnaround_seconds for each in studies]),
        results=[_results(models, exams, labels) for models, exams in by_models.items() if models],
    )
