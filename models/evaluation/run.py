"""`evaluate`: choose the tests that the data allows, and write their report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rich import get_console

from mammography.findings import TaskName
from models.bac.model import BacModel
from models.birads.model import BiradsModel
from models.cards import SHIPPED, Card, ModelError, read_card, seen_studies, write_card
from models.datasets import cesm, rsna
from models.datasets.archive import Archive
from models.datasets.examples import DatasetError, Split
from models.datasets.masks import masked_studies
from models.datasets.results import StoredResults
from models.density.model import DensityModel
from models.density.task import DensityTask
from models.evaluation import bac_open, bac_site, birads_open, birads_site, stored
from models.evaluation.density import evaluate_density
from models.evaluation.report import Section, plain, write_report
from models.evaluation.screening_open import evaluate_screening
from models.preparation.view import View, read_breast
from models.runtime import Runtime
from models.training.run import Run


@dataclass(frozen=True)
class Evaluation:
    run: Run  # where the data is, and how to train for the experiments
    model: str | None = None  # a folder or, for BI-RADS, a Python class
    against: str | None = None
    split: Split = Split.TEST
    cases: int = 16
    vendors: int = 4
    cross_validate: bool = False
    across_views: bool = False
    feature_maps: bool = False
    experiments: bool = False


def evaluate(task: str, asked: Evaluation, *, update_card: bool) -> Path:
    folder = _folder(task, asked.model, update_card=update_card)
    if task == "density":
        card, sections = evaluate_density(folder, asked.run, asked.split)
    else:
        card, sections = _bac(asked, folder) if task == "bac" else _birads(asked)
    if update_card:
        _update_card(folder, card, sections)
    return write_report(asked.run.out, card.identity, sections)


def evaluate_stored(task: TaskName, results: StoredResults, model: str | None, out: Path, *, update_card: bool) -> Path:
    folder = _folder(task, model, update_card=update_card)
    if task == "birads":
        # The network is not run. It is loaded because a brought classifier's hash is of its files.
        loaded = BiradsModel.load(model, Runtime.choose("cpu"))
        card, sections = stored.evaluate_birads(results, loaded, update_card=update_card)
    else:
        card, sections = stored.evaluate_bac_or_density(results, task, folder)
    if update_card:
        _update_card(folder, card, sections)
    return write_report(out, card.identity, sections)


def _folder(task: str, model: str | None, *, update_card: bool) -> Path:
    folder = Path(model or SHIPPED / task)
    if update_card and not folder.is_dir():
        raise ModelError("--update-card needs a model's folder. `recalibrate` makes one for a Python class.")
    return folder


def _update_card(folder: Path, card: Card, sections: Sequence[Section]) -> None:
    figures = {each.title: {"about": each.about} | plain(each.figures) for each in sections if each.figures}
    changes = {"figures": figures, "performance": card.performance, "sha256": card.sha256}
    write_card(folder, read_card(folder, card.task).model_copy(update=changes))


def _bac(asked: Evaluation, folder: Path) -> tuple[Card, list[Section]]:
    run = asked.run
    model = BacModel.load(folder, run.runtime)
    if cesm.is_in(run.data):
        if asked.cross_validate or asked.across_views:
            raise DatasetError(
                "These experiments need outlined CC and MLO images: a site's, or those that `simulate` writes."
            )
        data = cesm.Cesm(run.data, run.cache)
        sections = bac_open.evaluate_open(model, data, asked.split, asked.cases, asked.vendors)
        sample = View.from_pixels(data.pixels(cesm.CLEAR_BAC[0]), (cesm.PIXEL_MM, cesm.PIXEL_MM))
    else:
        sections = [bac_site.evaluate_site(model, run.data, seen_studies(folder))]
        study = next(masked_studies(run.data))
        sample = View.of(read_breast(study.files[study.header], study.header))
    # Folds start from nothing: a model that has seen the site's patients would carry them into every fold.
    run = replace(run, architecture=model.card.architecture, start=None)
    if asked.cross_validate:
        sections.append(bac_site.cross_validate(run))
    if asked.across_views:
        sections.append(bac_site.across_views(run))
    if asked.feature_maps:
        sections.append(bac_site.feature_maps(model, sample))
    return model.card, sections


def _birads(asked: Evaluation) -> tuple[Card, list[Section]]:
    """The card that is returned has the performance on these exams, if they are enough to measure it."""
    run = asked.run
    model = BiradsModel.load(asked.model, run.runtime)
    other = BiradsModel.load(asked.against, run.runtime) if asked.against else None
    if not run.labels:
        if asked.experiments or not cesm.is_in(run.data):
            raise DatasetError("Name a folder of DICOM studies with --data, and its assessments with --labels.")
        sections = birads_open.evaluate_open(model, cesm.Cesm(run.data, run.cache), asked.split, run.runtime, other)
        if not rsna.is_in(run.data):
            return model.card, sections
        screening, performance = evaluate_screening(model, run.data, asked.split, run.runtime)
        return model.card.model_copy(update={"performance": performance}), screening + sections
    archive = Archive.read(run.data, run.labels)
    get_console().print(archive.summary, markup=False)
    density = DensityTask(DensityModel.load(None)) if any(exam.label.density for exam in archive.exams) else None
    sections, performance = birads_site.evaluate_site(model, archive, run.runtime, other=other, density=density)
    if asked.experiments:
        sections.append(birads_site.experiments(replace(run, architecture="paper", start=None), archive))
    return model.card.model_copy(update={"performance": performance or model.card.performance}), sections
