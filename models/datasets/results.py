"""A node's results file, matched to labels: its readers' verdicts, or a table from the RIS."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from mammography.findings import Category, Model, TaskName
from mammography.images.views import Side
from mammography.result_rows import ResultRow, model_name
from models.datasets import label_cells
from models.datasets.archive import LabelledExam
from models.datasets.examples import DatasetError
from models.datasets.labels import Label, LabelMatcher
from models.datasets.tables import Row, read_tables

_COLUMNS = [name for name in ResultRow.model_fields if name not in ("referred", "notes")]  # those that are scored
_DECIMALS = ("bac_area_mm2", "threshold", "left_p0", "left_p2", "right_p0", "right_p2")
_CATEGORIES = ("left_category", "right_category")
_WORDS = ("bac", "reader_bac", "density", "screening")


@dataclass(frozen=True, slots=True)
class StoredExam:
    row: ResultRow
    exam: LabelledExam  # Its label is empty if nobody has assessed it.


@dataclass(frozen=True)
class StoredResults:
    path: Path
    exams: Sequence[StoredExam]
    by_readers: bool  # whether the labels are the readers' verdicts
    unmatched: Sequence[str]  # the lines of the RIS's table that matched no result

    @classmethod
    def read(cls, path: Path, table: Path | None) -> Self:
        matcher, exams = LabelMatcher(table) if table else None, []
        for where, row in _read_rows(path):
            if matcher:
                label = matcher.match(row.study_instance_uid, [row.accession_number or ""], row.patient)
            else:
                label = _readers_label(where, row)
            exam = LabelledExam(
                study=row.study_instance_uid,
                patient=row.patient,
                device=row.device or "",
                label=label or Label(where),
                files=(),
                chosen={},
            )
            exams.append(StoredExam(row, exam))
        if matcher and not matcher.matched:
            raise DatasetError(f"No study in {path} has a row in {table}.")
        return cls(path, exams, by_readers=not matcher, unmatched=matcher.unmatched if matcher else [])

    def of_model(self, model: Model) -> list[StoredExam]:
        """Return the exams that this model was given, with those that failed before any model ran."""

        def is_its(name: str | None) -> bool:
            return f"({model.sha256[:12]})" in (name or "")

        names = self._models(model.task)
        if not any(map(is_its, names)):
            found = ", ".join(f"{count} of {name}" for name, count in names.items()) or "none"
            raise DatasetError(
                f"{self.path} has no result of {model_name(model)}. Of {model.task} results it has {found}. "
                "Name the node's model with --model, or reprocess the studies."
            )
        return [each for each in self.exams if is_its(name := each.row.model_of(model.task)) or not name]

    def _models(self, task: TaskName) -> Counter[str]:
        return Counter(name for each in self.exams if (name := each.row.model_of(task)))


def _readers_label(where: str, row: ResultRow) -> Label:
    answers: dict[Side | None, Category | None] = {"L": row.reader_left, "R": row.reader_right}
    assessments = {side: category for side, category in answers.items() if category is not None}
    return Label(where, assessments, density=row.reader_density)


def _headings(row: Row) -> list[str]:
    return [re.sub(r"[ -]", "_", cell.casefold()) for cell in row.cells]


def _read_rows(path: Path) -> list[tuple[str, ResultRow]]:
    """Return each study once, with its line. Files may be joined end to end, if they agree where they overlap."""
    found: dict[str, tuple[str, ResultRow]] = {}
    for header, rows in read_tables(path, lambda row: "study_instance_uid" in _headings(row)):
        for where, row in _read_table(header, rows):
            earlier, same_study = found.setdefault(row.study_instance_uid, (where, row))
            if same_study != row:
                raise DatasetError(f"{where}: this study has other values at {earlier}; keep one row")
    if not found:
        raise DatasetError(f"{path} holds no results. Write them with `python -m node results`.")
    return list(found.values())


def _read_table(header: Row, rows: Iterator[Row]) -> Iterator[tuple[str, ResultRow]]:
    headings = _headings(header)
    if wrong := [name for name in _COLUMNS if headings.count(name) != 1]:
        raise DatasetError(
            f"{header.where}: these columns are missing or repeated: {', '.join(wrong)}. "
            "Write the file with `python -m node results`."
        )
    for row in rows:
        if not any(row.cells) or _headings(row)[1:] == headings[1:]:  # Joined files repeat their header.
            continue
        if len(row.cells) < len(headings) or any(row.cells[len(headings) :]):
            raise DatasetError(f"{row.where}: the row has {len(row.cells)} cells, and the header {len(headings)}")
        if any(len(line) >= len(headings) and line[headings.index("patient")] for line in row.swallowed):
            raise DatasetError(f"{row.where}: a quotation mark is not closed, so it swallows the rows after it")
        yield row.where, _result(row.where, dict(zip(headings, row.cells, strict=False)))


def _result(where: str, cells: Mapping[str, str]) -> ResultRow:
    values = {}
    for name in _COLUMNS:
        try:
            if not label_cells.is_blank(cells[name]):
                values[name] = _value(name, cells[name])
        except ValueError as error:
            raise DatasetError(f"{where}, {name}: {error}") from None
    try:
        return ResultRow.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        column = "".join(f", {name} is {cells[str(name)]!r}" for name in problem["loc"][:1])
        raise DatasetError(f"{where}{column}: {problem['msg'].removeprefix('Value error, ')}") from None


def _value(name: str, cell: str) -> object:
    """Undo what a spreadsheet does to a cell, or say why that cannot be done."""
    if name in _DECIMALS:
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
            raise ValueError(f"the comma in {cell!r} may mark decimals or thousands; write it with a point")
        return cell.replace(",", ".")
    if name in _CATEGORIES:
        return int(cell[0]) if re.fullmatch(r"\d([.,]0+)?", cell) else cell
    if name in ("reader_left", "reader_right"):
        return label_cells.assessment(cell)
    if name == "reader_density":
        return label_cells.density(cell)
    if name in ("study_instance_uid", "accession_number"):
        return label_cells.key(cell)
    return cell.casefold() if name in _WORDS else cell.removeprefix("'")
