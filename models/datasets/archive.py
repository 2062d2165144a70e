"""A site's archive, matched to its labels. Only file names are held; pixels are read when they are used."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from mammography.findings import Category, DensityCategory
from mammography.folders import Study, find_studies, open_study
from mammography.images.header import Header, read_header
from mammography.images.selection import Position, candidates
from mammography.images.views import SIDES, STANDARD_VIEWS, Side
from mammography.thresholds import device_name
from models.datasets.examples import DatasetError, Split, split_patients
from models.datasets.labels import Label, LabelMatcher
from models.datasets.masks import patient_of
from models.preparation.view import View, read_breast


def read_view(path: str) -> View:
    return View.of(read_breast(Path(path), read_header(Path(path))))


@dataclass(frozen=True, slots=True)
class LabelledBreast:
    """A breast that can be trained on: it has both views, and a category of its own."""

    study: str
    patient: str
    category: Category
    paths: tuple[str, ...]  # CC, MLO
    split: Split = Split.TRAIN
    cancer: bool | None = None
    density: DensityCategory | None = None  # the woman's
    device: str = ""

    def views(self) -> dict[str, View]:
        return dict(zip(STANDARD_VIEWS, map(read_view, self.paths), strict=True))


@dataclass(frozen=True, slots=True)
class LabelledExam:
    study: str
    patient: str
    device: str
    label: Label
    files: tuple[str, ...]  # every object of the study
    chosen: Mapping[Position, str]  # the best image of each view
    split: Split = Split.TRAIN

    def breast(self, side: Side) -> LabelledBreast | None:
        """Return None if the breast lacks a view, or if the label does not say whether this breast was recalled."""
        paths = tuple(self.chosen[side, name] for name in STANDARD_VIEWS if (side, name) in self.chosen)
        category = self.label.category(side)
        if category is None or len(paths) < len(STANDARD_VIEWS):
            return None
        return LabelledBreast(
            study=self.study,
            patient=self.patient,
            category=category,
            paths=paths,
            split=self.split,
            cancer=self.label.cancer_in(side),
            density=self.label.density,
            device=self.device,
        )


@dataclass(frozen=True)
class Archive:
    exams: Sequence[LabelledExam]  # split by patient
    unmatched: Sequence[str]  # the lines of the labels that matched no images
    left_out: Mapping[str, int]

    @classmethod
    def read(cls, folder: Path, table: Path) -> Self:
        labels, (studies, unreadable) = LabelMatcher(table), find_studies([folder])
        exams, left_out = [], Counter({"unreadable files": len(unreadable)})
        for paths in studies.values():
            files = open_study(paths)
            if not (best := {position: choices[0].image for position, choices in candidates(list(files)).items()}):
                left_out["studies with no usable view"] += 1
                continue
            first = next(iter(best.values()))
            accessions = sorted({header.identity.accession_number for header in files})
            if label := labels.match(first.study_instance_uid, accessions, patient_of(first)):
                exams.append(_exam(files, best, label))
            else:
                left_out["studies with no label"] += 1
        unmatched = labels.unmatched
        left_out["labels that matched no images"] = len(unmatched)
        archive = cls(_split(exams), unmatched, +left_out)
        if not exams:
            raise DatasetError(f"No study in {folder} has a row in {table}. {archive.summary}")
        return archive

    @property
    def breasts(self) -> list[LabelledBreast]:
        """These are the breasts that can be trained on one by one."""
        return [breast for exam in self.exams for side in SIDES if (breast := exam.breast(side))]

    @property
    def summary(self) -> str:
        left_out = ", ".join(f"{count} {what}" for what, count in self.left_out.items()) or "nothing"
        text = f"{len(self.exams)} exams, with {len(self.breasts)} breasts that have both views and a category."
        if sideless := sum(exam.label.recalled_on_unknown_side for exam in self.exams):
            text += f" {sideless} recalls name no side: they are scored by woman, and cannot be trained on."
        return f"{text} Left out: {left_out}."


def _exam(files: Study, best: Mapping[Position, Header], label: Label) -> LabelledExam:
    first = next(iter(best.values()))
    return LabelledExam(
        study=first.study_instance_uid,
        patient=patient_of(first),
        device=" and ".join(sorted(set(map(device_name, best.values())))),
        label=label,
        files=tuple(map(str, files.values())),
        chosen={position: str(files[header]) for position, header in best.items()},
    )


def _split(exams: Sequence[LabelledExam]) -> list[LabelledExam]:
    """Share out the women with cancer, the other recalled ones and the rest, each in the same proportions."""
    cancers = {exam.patient for exam in exams if exam.label.cancer}
    recalled = {exam.patient for exam in exams if exam.label.recalled} - cancers
    others = {exam.patient for exam in exams} - cancers - recalled
    splits = split_patients(cancers) | split_patients(recalled) | split_patients(others)
    return [replace(exam, split=splits[exam.patient]) for exam in exams]
