"""`evaluate --results`: score what a node has stored, with no images and no network run."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from mammography.findings import TaskName
from models.birads import stored
from models.birads.model import BiradsModel
from models.birads.scoring import Positives, ScoredExam, unseen
from models.cards import Card, read_card, seen_studies
from models.datasets.examples import DatasetError
from models.datasets.results import StoredExam, StoredResults
from models.evaluation import birads_screening, birads_site, statistics
from models.evaluation.birads_screening import Screening
from models.evaluation.report import Section
from models.evaluation.statistics import Coverage, Share

_UNBLINDED = "Readers may have seen the result before they answered, which raises agreement."


def has_label(task: str, each: StoredExam) -> bool:
    label = each.exam.label
    answers = {"bac": each.row.reader_bac, "birads": label.assessments or label.outcomes, "density": label.density}
    return bool(answers[task])


def _chosen(
    results: StoredResults, card: Card, seen: Collection[str]
) -> tuple[list[StoredExam], list[StoredExam], dict[str, int]]:
    """Return the exams that the model can be judged on, those of them with a label, and what is left out."""
    own = results.of_model(card.identity)
    suitable = [each for each in own if each.row.screening or card.task != "birads"]
    # A woman is known by any of her exams, whichever model scored it.
    new_women = {exam.patient for exam in unseen([each.exam for each in results.exams], seen)}
    fair = [each for each in suitable if each.exam.patient in new_women]
    labelled = [each for each in fair if has_label(card.task, each)]
    left_out = {
        "results of other models": len(results.exams) - len(own),
        "exams that are not screening": len(own) - len(suitable),
        "exams of patients that a model has seen": len(suitable) - len(fair),
        "studies with no label": len(fair) - len(labelled),
    }
    if not labelled:
        reasons = ", ".join(f"{what}: {count}" for what, count in left_out.items() if count)
        raise DatasetError(f"No {card.task} result in {results.path} can be scored. Left out are {reasons}.")
    return fair, labelled, left_out


def _coverage_section(covered: Coverage, flagged: str) -> Section:
    about = f"{_UNBLINDED} The figures hold for the site only if verdicts are given whatever the model says."
    if covered.selective:
        about += " Here they are not, so the figures above are biased."
    figures = {flagged: covered.flagged.figures(), "other exams": covered.others.figures()}
    return Section("Exams that have a verdict", about, figures)


def evaluate_birads(results: StoredResults, model: BiradsModel, *, update_card: bool) -> tuple[Card, list[Section]]:
    fair, labelled, left_out = _chosen(results, model.card, seen_studies(model.folder))
    if update_card and any(each.row.birads and each.row.threshold != model.settings.upper for each in labelled):
        raise DatasetError("--update-card needs results at the card's own threshold, and some are at a device's.")
    scored = [stored.as_scored(each, model.settings) for each in labelled]
    screening = Screening(scored, Positives.of([each.exam for each in labelled]))
    sections = [*birads_site.screening_sections(screening), birads_screening.missed(screening)]
    if results.by_readers:
        covered = stored.coverage([stored.as_scored(each, model.settings) for each in fair])
        sections.append(_coverage_section(covered, "exams with a suggested recall"))
    sections.append(birads_site.left_out(scored, left_out, results.unmatched))
    return model.card.model_copy(update={"performance": screening.performance() or model.card.performance}), sections


def _bac_figures(exams: Sequence[StoredExam]) -> dict[str, object]:
    rows = [each.row for each in exams]
    present, absent = ([row for row in rows if row.reader_bac == answer] for answer in ("present", "absent"))
    with_area = [row for row in rows if row.bac_area_mm2 is not None]
    read_as_present = np.array([row.reader_bac == "present" for row in with_area], bool)
    return {
        "exams": len(rows),
        "by area": statistics.auc(read_as_present, np.array([row.bac_area_mm2 for row in with_area])),
        "women with BAC reported as present": Share.of([row.bac == "present" for row in present]).figures(),
        "women without BAC reported as not detected": Share.of([row.bac == "not_detected" for row in absent]).figures(),
        "indeterminate": Share.of([row.bac == "indeterminate" for row in rows]).figures(),
    }


def _bac_sections(fair: Sequence[StoredExam], labelled: Sequence[StoredExam]) -> list[Section]:
    measured = [each for each in labelled if each.row.bac]
    by_woman = Section("By woman", "The node's result against the reader's verdict.", _bac_figures(measured))
    by_woman.details = dict(Counter(f"reader {each.row.reader_bac}, model {each.row.bac}" for each in measured))
    by_device = Section("By device", "Each device by its serial number, or else its station name.")
    for device in sorted({each.exam.device for each in measured}):
        by_device.details[device or "unnamed"] = _bac_figures([each for each in measured if each.exam.device == device])
    disagreements = Section("Disagreements", "By Study Instance UID.")
    for row in (each.row for each in measured):
        if (row.reader_bac, row.bac) in (("present", "not_detected"), ("absent", "present")):
            disagreements.details[row.study_instance_uid] = f"reader {row.reader_bac}, model {row.bac}"
    covered = Coverage.of([(each.row.bac == "present", bool(each.row.reader_bac)) for each in fair if each.row.bac])
    return [by_woman, by_device, disagreements, _coverage_section(covered, "exams with BAC reported as present")]


def evaluate_bac_or_density(results: StoredResults, task: TaskName, folder: Path) -> tuple[Card, list[Section]]:
    card = read_card(folder, task)
    fair, labelled, left_out = _chosen(results, card, seen_studies(folder))
    if task == "bac":
        sections = _bac_sections(fair, labelled)
        left_out["exams that could not be scored"] = sum(not each.row.bac for each in labelled)
    else:
        sections = [birads_screening.density([ScoredExam(each.exam, density=each.row.density) for each in labelled])]
        if results.by_readers:
            sections[0].about += f" {_UNBLINDED}"
    return card, [*sections, Section("Left out", "What the figures do not cover.", details=left_out)]
