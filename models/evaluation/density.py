"""The density model against radiologists' categories."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.progress import track

from mammography.folders import open_study
from models.birads.scoring import ScoredExam, unseen
from models.cards import Card, seen_studies
from models.datasets import rsna
from models.datasets.archive import Archive, LabelledExam
from models.datasets.as_dicom import screening_archive
from models.datasets.examples import DatasetError, Split
from models.density.model import DensityModel
from models.density.task import DensityTask
from models.evaluation import birads_screening
from models.evaluation.report import Section
from models.pipeline import Pipeline
from models.training.run import Run


def evaluate_density(folder: Path, run: Run, split: Split) -> tuple[Card, list[Section]]:
    model = DensityModel.load(folder)
    pipeline = Pipeline([DensityTask(model)], run.runtime)
    if run.labels:
        section = _agreement(pipeline, unseen(Archive.read(run.data, run.labels).exams, seen_studies(folder)))
    elif rsna.is_in(run.data):
        with TemporaryDirectory() as scratch:
            section = _agreement(pipeline, screening_archive(run.data, split, Path(scratch)).exams)
        section.about = f"Real screening exams, as 0.4 mm copies. {section.about}"
    else:
        raise DatasetError("Name a table that has a density column with --labels.")
    return model.card, [section]


def _agreement(pipeline: Pipeline, exams: Sequence[LabelledExam]) -> Section:
    scored = []
    for exam in track([each for each in exams if each.label.density], "Density"):
        density = pipeline.analyse(open_study(exam.files)).findings.density
        scored.append(ScoredExam(exam, density=density.category if density else None))
    return birads_screening.density(scored)
