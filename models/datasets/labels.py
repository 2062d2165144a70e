"""A table of BI-RADS assessments, as a RIS exports it: one row an exam, or one a breast."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from mammography.findings import Category, DensityCategory
from mammography.images.views import SIDES, Side
from models.datasets import label_cells as cells
from models.datasets.examples import DatasetError
from models.datasets.tables import Row, read_tables

Columns = dict[tuple[cells.Subject, Side | None], list[int]]
Value = TypeVar("Value")

# Few women are recalled for both breasts. If this many are, and none for one, the rows repeat the exam's result.
_TOO_MANY_BILATERAL = 5


@dataclass(slots=True)
class Label:
    """What the table says of one exam. In both mappings, the key None is for what it says of the woman."""

    where: str  # its first line
    assessments: dict[Side | None, Category] = field(default_factory=dict)
    outcomes: dict[Side | None, bool] = field(default_factory=dict)
    density: DensityCategory | None = None

    def category(self, side: Side) -> Category | None:
        """An overall 1 or 2 holds for both breasts. An overall 0 holds only for one that has a cancer."""
        overall = self.assessments.get(None)
        if overall == 0 and not self.outcomes.get(side):
            overall = None
        return self.assessments.get(side, overall)

    def cancer_in(self, side: Side) -> bool | None:
        return self.outcomes.get(side, False if self.outcomes.get(None) is False else None)

    @property
    def recalled(self) -> bool | None:
        return _for_the_woman({side: category == 0 for side, category in self.assessments.items()})

    @property
    def recalled_on_unknown_side(self) -> bool:
        return bool(self.recalled) and 0 not in map(self.category, SIDES)

    @property
    def cancer(self) -> bool | None:
        return _for_the_woman(self.outcomes)

    @property
    def normal(self) -> bool:
        """Whether both breasts were assessed as 1 or 2, with no cancer known."""
        return self.recalled is False and not self.cancer


def _for_the_woman(answers: Mapping[Side | None, bool]) -> bool | None:
    if any(answers.values()):
        return True
    return False if None in answers or len(answers) == len(SIDES) else None


def read_labels(path: Path) -> dict[str, Label]:
    """Return each exam's label by its accession number or study UID. What is ambiguous stops with its line."""
    labels: dict[str, Label] = {}
    tables = 0
    for header, rows in read_tables(path, _is_header):
        _read_table(header, list(rows), labels)
        tables += 1
    if not tables:
        raise DatasetError(
            f"{path}: no row names the columns 'accession number' (or 'study UID') and 'BI-RADS'. Use CSV or .xlsx."
        )
    _refuse_repeated_results(path, labels)
    return labels


class LabelMatcher:
    """Finds each study's label in a table, and keeps track of the labels that no study has asked for."""

    def __init__(self, table: Path) -> None:
        self._labels = read_labels(table)
        self._spellings = defaultdict(list)
        for key in self._labels:
            self._spellings[_after_spreadsheet(key)].append(key)
        self.matched: dict[str, str] = {}  # the patient of each key

    def match(self, study_uid: str, accession_numbers: Sequence[str], patient: str) -> Label | None:
        spelt_alike = (self._spellings[_after_spreadsheet(each)] for each in accession_numbers)
        keys = study_uid, *accession_numbers, *(alike[0] for alike in spelt_alike if len(alike) == 1)
        if (key := next((each for each in keys if each in self._labels), None)) is None:
            return None
        if self.matched.setdefault(key, patient) != patient:
            raise DatasetError(
                f"{self._labels[key].where}: the accession number fits studies of two patients, such as {study_uid}; "
                "use study UIDs"
            )
        return self._labels[key]

    @property
    def unmatched(self) -> list[str]:
        """These are the lines of the labels that no study has matched."""
        return [label.where for key, label in self._labels.items() if key not in self.matched]


def _after_spreadsheet(key: str) -> str:
    """Return what is left of a key that has been through a spreadsheet."""
    key = unicodedata.normalize("NFKC", key)
    if re.fullmatch(r"\d{1,3}([ ,.']\d{3})+", key):  # It has grouped the thousands.
        key = re.sub(r"\D", "", key)
    return match[1] if (match := re.fullmatch(r"0*(\d+)([.,]0+)?", key)) else key.casefold()


def _is_header(row: Row) -> bool:
    meanings = [meaning for cell in row.cells if (meaning := cells.heading(cell))]
    return ("key", None) in meanings and (len(meanings) > 1 or "rads" in "".join(row.cells).casefold())


def _columns(header: Row, rows: Sequence[Row]) -> Columns:
    columns: Columns = defaultdict(list)
    for at, cell in enumerate(header.cells):
        if meaning := cells.heading(cell):
            columns[meaning].append(at)
    if not any(subject == "assessment" for subject, _ in columns):
        # Columns that are headed only "Left" and "Right" hold the assessments.
        columns.update({("assessment", side): columns[("side", side)] for side in SIDES if ("side", side) in columns})
    assessed = {side for subject, side in columns if subject == "assessment"}
    if not assessed or len(assessed - {None}) == 1:
        raise DatasetError(
            f"{header.where}: of {list(filter(None, header.cells))}, head the assessment 'BI-RADS', "
            "or those of the two breasts 'BI-RADS left' and 'BI-RADS right'"
        )
    for (subject, _), places in columns.items():
        if subject != "key" and len(places) > 1:
            names = [header.cells[at] for at in places]
            raise DatasetError(f"{header.where}: {names} could each be the {subject}; keep one")
    if assessed == {None} and ("side", None) not in columns:
        for at, name in enumerate(header.cells):
            values = {cell for row in rows for cell in row.cells[at : at + 1] if not cells.is_blank(cell)}
            if not cells.heading(name) and all(map(cells.names_side, values)) and any(map(cells.side, values)):
                raise DatasetError(
                    f"{header.where}: {name!r} holds sides. Head it 'side' if the assessments are of that breast, "
                    "or remove it"
                )
    return dict(columns)


def _read_table(header: Row, rows: Sequence[Row], labels: dict[str, Label]) -> None:
    columns = _columns(header, rows)
    for row in rows:
        try:
            _check_shape(row, header, columns)
            if row.cells != header.cells:  # A paged export repeats its header.
                _read_row(Row(row.where, [*row.cells, *[""] * len(header.cells)]), columns, labels)
        except ValueError as error:
            raise DatasetError(f"{row.where}: {error}") from None


def _check_shape(row: Row, header: Row, columns: Columns) -> None:
    if any(row.cells[len(header.cells) :]):
        raise ValueError("the row has more cells than the header; put a cell that holds the delimiter in quotes")
    places = [places[0] for (subject, _), places in columns.items() if subject == "assessment"]
    for line in row.swallowed:
        # With the assessment after the open cell, the row's own last line also holds one, but not in its place.
        if len(line) >= len(header.cells) and any(_is_assessment(line[at]) for at in places):
            raise ValueError("a quotation mark is not closed on this line, so it swallows the rows after it")


def _is_assessment(cell: str) -> bool:
    try:
        cells.assessment(cell)
    except ValueError:
        return False
    return True


def _statements(row: Row, columns: Columns) -> Iterator[tuple[cells.Subject, Side | None, str]]:
    for (subject, side), places in columns.items():
        if subject not in ("key", "side") and not cells.is_blank(row.cells[places[0]]):
            yield subject, side, row.cells[places[0]]


def _read_row(row: Row, columns: Columns, labels: dict[str, Label]) -> None:
    named = next((row.cells[at] for at in columns["key", None] if row.cells[at]), "")
    statements = list(_statements(row, columns))
    if not statements or any(cell.casefold().rstrip(":") in ("total", "sum") for cell in (named, row.cells[0])):
        return
    label = labels.setdefault(cells.key(named), Label(row.where))
    # Where the assessment has a column for each breast, a side column describes the exam and not the row.
    by_row = ("side", None) in columns and ("assessment", "L") not in columns
    row_side = cells.side(row.cells[columns["side", None][0]]) if by_row else None
    for subject, side, cell in statements:
        if subject == "assessment":
            _record(label.assessments, side or row_side, cells.assessment(cell), "category")
        elif subject == "density":  # The atlas goes by the denser breast.
            label.density = max(cells.density(cell), label.density or "a")
        elif isinstance(outcome := cells.cancer(cell), bool):
            _record(label.outcomes, side or row_side, outcome, "cancer outcome")
        else:
            for each in SIDES:
                if outcome in (each, "both") or not (side or row_side):
                    _record(label.outcomes, each, outcome in (each, "both"), "cancer outcome")
    _check_agreement({side: category == 0 for side, category in label.assessments.items()}, "assessment")
    _check_agreement(label.outcomes, "cancer outcome")


def _record(known: dict[Side | None, Value], side: Side | None, value: Value, what: str) -> None:
    if known.setdefault(side, value) != value:
        raise ValueError(f"an earlier line gives this {'breast' if side else 'exam'} another {what}; keep one")


def _check_agreement(answers: Mapping[Side | None, bool], what: str) -> None:
    of_breasts = _for_the_woman({side: answer for side, answer in answers.items() if side})
    if None in answers and of_breasts not in (None, answers[None]):
        raise ValueError(f"the exam's overall {what} disagrees with those of its breasts")


def _refuse_repeated_results(path: Path, labels: Mapping[str, Label]) -> None:
    counts = {
        "recalls": [sum(label.assessments.get(side) == 0 for side in SIDES) for label in labels.values()],
        "cancers": [sum(label.outcomes.get(side, False) for side in SIDES) for label in labels.values()],
    }
    for what, breasts in counts.items():
        if breasts.count(2) >= _TOO_MANY_BILATERAL and breasts.count(1) == 0:
            raise DatasetError(
                f"{path}: all {breasts.count(2)} {what} are of both breasts, so the table seems to repeat each exam's "
                "result for its two sides. Give each breast its own, or remove the sides."
            )
