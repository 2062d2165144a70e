"""`recalibrate`: the same classifier, with the probabilities and thresholds of a site's own exams."""

import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from rich.table import Table

from mammography.arrays import Array
from models.birads import stored
from models.birads.model import BiradsModel, BiradsSettings
from models.birads.scoring import Positives, ScoredExam, score_exams, unseen
from models.birads.tuning import Promises, fit_calibration, set_thresholds
from models.cards import RECALIBRATED, SEEN, WEIGHTS, new_version, seen_studies, study_token, write_card
from models.datasets.archive import Archive, LabelledExam
from models.datasets.results import StoredResults
from models.evaluation.birads_screening import Screening
from models.external.onnx_model import OnnxDescription
from models.runtime import Runtime

OTHER_RECALL_RATES = (0.02, 0.05, 0.1, 0.15, 0.2)
_RECALIBRATED = " Recalibrated on "
_ABOUT_SETTINGS = re.compile("probabilities|threshold|clears", re.IGNORECASE)  # limits that new settings outdate

Scorer = Callable[[Sequence[LabelledExam]], list[ScoredExam]]


@dataclass(frozen=True)
class Tuning:
    """New settings from a sample of scored exams, one for each woman."""

    sample: Screening
    promises: Promises

    @property
    def _positive_logits(self) -> Array:
        sides = self.sample.positives.sides
        return np.array(
            [each.logit([side]) if side else each.logit() for each in self.sample.positive for side in sides(each)]
        )

    @property
    def settings(self) -> BiradsSettings:
        return set_thresholds(
            fit_calibration(*_recalls(self.sample.exams)),
            normal_women=np.array([each.logit() for each in self.sample.normal]),
            positives=self._positive_logits,
            promises=self.promises,
        )

    @property
    def limits(self) -> list[str]:
        """Sentences for the model's card."""
        logits, recalled = _recalls(self.sample.exams)
        nobody = self.promises.why_nobody_is_cleared(len(self._positive_logits), self.sample.positives.breasts)
        unit = "women" if _by_woman(self.sample.exams) else "breasts"
        mix = f"The probabilities are for a mix in which {recalled.sum()} of {len(logits)} {unit} were recalled."
        return [mix, nobody] if nobody else [mix]

    @property
    def after(self) -> Screening:
        settings = self.settings
        return replace(self.sample, exams=[each.under(settings) for each in self.sample.exams])


def _one_for_each_woman(exams: Sequence[LabelledExam], positives: Positives) -> list[LabelledExam]:
    """A woman's exams are alike, and the margins count on independent ones. A positive exam is the one that is kept."""
    ranked = sorted(exams, key=lambda exam: (positives.includes(exam), exam.label.normal))
    return list({exam.patient: exam for exam in ranked}.values())


def _tune(exams: Sequence[LabelledExam], score: Scorer, promises: Promises) -> Tuning:
    """A sample that is too small is refused before any image is read."""
    positives = Positives.of(exams)
    exams = _one_for_each_woman(exams, positives)
    promises.check_sample(
        normals=sum(exam.label.normal for exam in exams), positives=sum(map(positives.includes, exams))
    )
    sample = Screening(score(exams), positives)
    promises.check_sample(normals=len(sample.normal), positives=len(sample.positive))
    return Tuning(sample, promises)


def tune(model: BiradsModel, exams: Sequence[LabelledExam], runtime: Runtime, promises: Promises) -> Tuning:
    return _tune(exams, lambda chosen: score_exams(model, chosen, runtime), promises)


def tune_on_archive(model: BiradsModel, archive: Archive, runtime: Runtime, promises: Promises) -> Tuning:
    """Patients that the weights were trained on are left out, as their scores are too good."""
    return tune(model, unseen(archive.exams, seen_studies(model.folder, [SEEN])), runtime, promises)


def tune_on_stored(model: BiradsModel, results: StoredResults, promises: Promises) -> Tuning:
    """Do as `tune_on_archive`, with the scores that a node has stored."""
    scored = {each.exam.study: each for each in stored.for_recalibration(results, model)}
    exams = unseen([each.exam for each in results.exams], seen_studies(model.folder, [SEEN]))
    usable = [exam for exam in exams if exam.study in scored]
    return _tune(usable, lambda chosen: [scored[exam.study] for exam in chosen], promises)


def _by_woman(exams: Sequence[ScoredExam]) -> bool:
    """Recalls that name no side cannot be left out of a calibration, as that would lower every probability."""
    return any(each.exam.label.recalled_on_unknown_side for each in exams)


def _recalls(exams: Sequence[ScoredExam]) -> tuple[Array, Array]:
    """Return the logits to calibrate, and whether each was recalled or had a cancer."""
    labelled = [(each, each.exam.label) for each in exams if each.scores]
    if _by_woman(exams):
        pairs = [
            (each.logit(), bool(label.recalled or label.cancer))
            for each, label in labelled
            if label.recalled is not None or label.cancer
        ]
    else:
        pairs = [
            (each.logit([side]), bool(label.category(side) == 0 or label.cancer_in(side)))
            for each, label in labelled
            for side in each.scores
            if label.category(side) is not None or label.cancer_in(side)
        ]
    return np.array([logit for logit, _ in pairs]), np.array([recalled for _, recalled in pairs], bool)


def write_recalibrated(model: BiradsModel, tuning: Tuning, out: Path) -> None:
    promises = tuning.promises
    card, sample = model.card, tuning.sample
    data = (
        f"{card.data.partition(_RECALIBRATED.strip())[0].strip()}{_RECALIBRATED}{len(sample.exams)} of a site's exams, "
        f"to recall at most {100 * promises.recalled:g}% of normal women and to clear at most "
        f"{100 * promises.cleared:g}% of {sample.positives.breasts}."
    )
    changes = {
        "settings": tuning.settings.model_dump(exclude_none=True),
        "name": f"{card.name.removesuffix('-site')[:27]}-site",
        "version": new_version(),
        "data": data.strip(),
        "limits": [*(limit for limit in card.limits if not _ABOUT_SETTINGS.search(limit)), *tuning.limits],
        # Both were measured at other thresholds, and this sample cannot test the ones that it set.
        "performance": None,
        "figures": {},
    }
    out.mkdir(parents=True, exist_ok=True)
    if model.folder and out.resolve() != model.folder.resolve():
        _copy_weights(model, model.folder, out)
    (out / RECALIBRATED).write_text("\n".join(sorted(study_token(each.exam.study) for each in sample.exams)))
    write_card(out, card.model_copy(update=changes))


def _copy_weights(model: BiradsModel, folder: Path, out: Path) -> None:
    """A Python class stays where it is, and the card names it."""
    files = [folder / SEEN] if (folder / SEEN).exists() else []
    if model.card.onnx:
        files += OnnxDescription.model_validate(model.card.onnx).files(folder)
    elif not model.card.python:
        files.append(folder / WEIGHTS)
    for file in files:
        (out / file.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, out / file.relative_to(folder))


def before_and_after(tuning: Tuning, before: BiradsSettings) -> Table:
    table = Table("", "Before", "After", title="On this sample, with 95% intervals")
    old, new = tuning.sample.shares(), tuning.after.shares()
    for name, share in new.items():
        table.add_row(name, str(old.get(name, "no thresholds")), str(share))
    for name in ("slope", "intercept", "lower", "upper"):
        values = (getattr(settings, name) for settings in (before, tuning.settings))
        table.add_row(name, *("not set" if value is None else f"{value:g}" for value in values))
    return table


def operating_points(tuning: Tuning) -> Table:
    women = tuning.sample.positives.women
    table = Table("--recall-rate", "upper", f"{women} given a recall", "normal women", title="Other operating points")
    for rate in sorted({*OTHER_RECALL_RATES, tuning.promises.recalled}):
        other = replace(tuning, promises=replace(tuning.promises, recalled=rate))
        if len(tuning.sample.normal) < other.promises.normals_needed:
            table.add_row(f"{100 * rate:g}", "", "", f"needs {other.promises.normals_needed}")
            continue
        shares = other.after.shares()
        found, recalled = (str(shares[f"{who} given a recall"]) for who in (women, "normal women"))
        table.add_row(f"{100 * rate:g}", f"{other.settings.upper:g}", found, recalled)
    return table
