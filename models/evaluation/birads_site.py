"""The BI-RADS test on a site's archive, and the paper's experiments on training size and resolution."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mammography.findings import Performance
from models.birads.model import BiradsModel
from models.birads.recipes import train_on
from models.birads.scoring import Positives, ScoredExam, score_exams, unseen
from models.cards import seen_studies
from models.datasets.archive import Archive
from models.datasets.examples import Split, shuffled
from models.evaluation import birads_screening, statistics
from models.evaluation.birads_analyses import Assessed, analysed, compared
from models.evaluation.birads_screening import Screening
from models.evaluation.report import Section
from models.runtime import Runtime
from models.task import Task
from models.training.run import Run

FRACTIONS = (0.5, 0.25)


def _breasts(exams: Sequence[ScoredExam]) -> list[Assessed]:
    """Return the scored breasts that have a category of their own."""
    return [
        Assessed(category, birads)
        for each in exams
        for side, birads in each.birads.items()
        if (category := each.exam.label.category(side)) is not None
    ]


def _by_breast(exams: Sequence[ScoredExam]) -> Section:
    """Where most recalls name no side, the breasts that are left are nearly all negatives, and would flatter."""
    breasts = _breasts(exams)
    sideless = sum(each.exam.label.recalled_on_unknown_side for each in exams)
    about = f"{len(breasts)} breasts have a category of their own. {sideless} recalls name no side, and are left out."
    if not breasts or sideless > sum(each.truth == 0 for each in breasts):
        return Section("The archive", f"{about} That is too many for figures by breast." if sideless else about)
    return analysed("The archive", about, breasts)


def screening_sections(screening: Screening) -> list[Section]:
    return [birads_screening.by_woman(screening), _by_breast(screening.exams), birads_screening.by_device(screening)]


def left_out(scored: Sequence[ScoredExam], counts: Mapping[str, int], unmatched: Sequence[str]) -> Section:
    failures = {each.exam.study: each.failure for each in scored if each.failure}
    details = {
        **counts,
        "labels that matched no images": len(unmatched),
        "exams that could not be scored": len(failures),
        "lines of the labels that matched no images": unmatched,
        "not scored": failures,
    }
    return Section("Left out", "What the figures do not cover.", details=details)


def evaluate_site(
    model: BiradsModel,
    archive: Archive,
    runtime: Runtime,
    *,
    other: BiradsModel | None = None,
    density: Task[Any] | None = None,
) -> tuple[list[Section], Performance | None]:
    exams = unseen(archive.exams, seen_studies(model.folder) | seen_studies(other.folder if other else None))
    scored = score_exams(model, exams, runtime, [density] if density else [])
    screening = Screening(scored, Positives.of(exams))
    sections = screening_sections(screening)
    if density:
        sections.append(birads_screening.density(scored))
    if other:
        sections[1].details[f"the other model, {other.card.name}"] = _compare_models(
            screening, score_exams(other, exams, runtime)
        )
    counts = {**archive.left_out, "exams of patients that a model has seen": len(archive.exams) - len(exams)}
    sections += [birads_screening.missed(screening), left_out(scored, counts, archive.unmatched)]
    return sections, screening.performance()


def _compare_models(screening: Screening, others: Sequence[ScoredExam]) -> dict[str, object]:
    """Compare on the exams in which both models scored the same breasts."""
    pairs = [
        pair for pair in zip(screening.exams, others, strict=True) if pair[0].scores.keys() == pair[1].scores.keys()
    ]
    ours, theirs = (replace(screening, exams=[pair[at] for pair in pairs]) for at in (0, 1))
    (positive, first), (_, second) = ours.ranking(), theirs.ranking()
    figures: dict[str, object] = {
        "by woman": theirs.figures() | {"DeLong's p": statistics.delong_p(positive, first, second)}
    }
    if breasts := _breasts(ours.exams):
        figures |= compared(_breasts(theirs.exams), breasts)
    return figures


def experiments(run: Run, archive: Archive) -> Section:
    breasts, test = archive.breasts, [exam for exam in archive.exams if exam.split == Split.TEST]

    def trained(name: str, fraction: float = 1, scale: float = 1) -> list[Assessed]:
        kept: set[str] = set()
        for recalled in (True, False):
            patients = shuffled(
                each.patient for each in breasts if each.split == Split.TRAIN and (each.category == 0) == recalled
            )
            kept.update(patients[: max(1, round(fraction * len(patients)))])
        subset = [each for each in breasts if each.split != Split.TRAIN or each.patient in kept]
        folder = train_on(replace(run, work=run.work / name, out=run.work / name / "model"), subset, scale)
        return _breasts(score_exams(BiradsModel.load(folder, run.runtime), test, run.runtime))

    section = Section(
        "Training size and resolution", f"The paper's network, {run.steps} steps each; p is against the first row."
    )
    whole = trained("whole")
    section.figures["all patients, full resolution"] = compared(whole, whole)
    for fraction in FRACTIONS:
        section.figures[f"{fraction:.0%} of the patients"] = compared(
            trained(f"size-{fraction}", fraction=fraction), whole
        )
        section.figures[f"{fraction:.0%} of the resolution"] = compared(
            trained(f"scale-{fraction}", scale=fraction), whole
        )
    return section
