"""The rows of a CSV file or a workbook, with the line that each starts on."""

import csv
import io
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import openpyxl

from models.datasets.examples import DatasetError

HEADER_WITHIN = 30  # rows
_UNCLOSED = "a quotation mark is never closed, so it swallows the rows after it; close it or remove it"


@dataclass(frozen=True)
class Row:
    where: str  # the file and line, for messages
    cells: Sequence[str]
    swallowed: Sequence[Sequence[str]] = ()  # the later lines of a row that spans several, each split as a row


def read_tables(path: Path, is_header: Callable[[Row], bool]) -> Iterator[tuple[Row, Iterator[Row]]]:
    """Yield the header and the rows below it, for each sheet that has a header. A CSV file is one sheet."""
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            for sheet in openpyxl.load_workbook(path, read_only=True, data_only=True):
                sheet.reset_dimensions()  # Some exporters state a size that leaves rows out.
                yield from _from_header(_sheet_rows(path, sheet.title, list(sheet.values)), is_header)
        else:
            # At the library's usual threshold, one note in a rare script can outvote the file's byte order mark.
            text = str(charset_normalizer.from_path(path, threshold=1).best() or "")
            lines = io.StringIO(text, newline=None).readlines()
            for delimiter in ",;\t|":
                if table := _from_header(_csv_rows(path, lines, delimiter), is_header):
                    yield from table
                    return
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise DatasetError(f"{path} cannot be read as CSV or .xlsx: {error}") from error


def _from_header(rows: Iterator[Row], is_header: Callable[[Row], bool]) -> list[tuple[Row, Iterator[Row]]]:
    header = next((row for _, row in zip(range(HEADER_WITHIN), rows, strict=False) if is_header(row)), None)
    return [(header, rows)] if header else []


def _tidy(cells: Sequence[object]) -> list[str]:
    return ["" if cell is None else " ".join(str(cell).split()) for cell in cells]


def _sheet_rows(path: Path, sheet: str, rows: Sequence[Sequence[object]]) -> Iterator[Row]:
    width = max(map(len, rows), default=0)
    for line, cells in enumerate(rows, 1):
        yield Row(f"{path}, sheet {sheet}, line {line}", _tidy(cells) + [""] * (width - len(cells)))


def _csv_rows(path: Path, lines: Sequence[str], delimiter: str) -> Iterator[Row]:
    # Only a quotation that is still open reads on into the empty line that is added here.
    reader = csv.reader([*lines, "\n"], delimiter=delimiter, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            if cells and reader.line_num > len(lines):
                raise DatasetError(f"{path}, line {start}: {_UNCLOSED}")
            later = [_tidy(line.replace('"', "").split(delimiter)) for line in lines[start : reader.line_num]]
            yield Row(f"{path}, line {start}", _tidy(cells), later)
            start = reader.line_num + 1
    except csv.Error as error:  # The cell grew past the reader's limit.
        raise DatasetError(f"{path}, line {start}: {_UNCLOSED}") from error
