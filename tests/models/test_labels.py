import openpyxl
import pytest

from models.datasets.examples import DatasetError
from models.datasets.labels import read_labels

EXPECTED = {("007", "L"): 0, ("007", "R"): 1, ("A8", "L"): 2, ("A8", "R"): 2}


def table(tmp_path, text, encoding="utf-8"):
    (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    return read_labels(tmp_path / "labels.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "accession,side,birads\n007,L,0\n007,R,1\nA8,L,2\nA8,R,2\n",
        (
            "Screening, 2026, Zürich\r\n\r\nAccession No.;Laterality;BI-RADS\r\n007;Left;4a\r\n"
            "007;Right;BI-RADS 1\r\n;;\r\nA8;Both;2 - Benign\r\n"
        ),
        (
            "Name\tBI-RADS category\tBreast\tAccession #\nx\tIV\tleft \t'007\nx\t1.0\tRT\t007\nx\tCategory "
            "2\tbilateral\tA8\nx\tn/a\tL\tA9\n"
        ),
    ],
)
def test_tables_as_people_export_them(tmp_path, text, encoding):
    assert table(tmp_path, text, encoding) == EXPECTED


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Results")
    for row in (["Title"], ["Study Instance UID", "Side", "BI-RADS"], ["007", "L", 5], ["007", "R", 1], ["A8", "B", 2]):
        sheet.append(row)
    book.save(tmp_path / "labels.xlsx")
    assert read_labels(tmp_path / "labels.xlsx") == EXPECTED


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ("1,L,1\n1,L,4", "line 3: an earlier line"),
        ("1,middle,1", "line 2: the side 'middle'"),
        ("1,L,2/4", "line 2: '2/4' is not one"),
        ("1,L,7", "line 2: '7' is not one"),
        ("1.23E+11,L,1", "line 2: .*rounded"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, rows, complaint):
    with pytest.raises(DatasetError, match=complaint):
        table(tmp_path, f"accession,side,birads\n{rows}\n")
