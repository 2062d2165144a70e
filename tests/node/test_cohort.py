"""`export`."""

import csv
import io
from datetime import date

from mammography.findings import Density
from node.admin import actions, cohort
from node.ledger import cohorts, schema
from tests.making import header
from tests.mammography.reports.cases import CHANGE
from tests.node.acting import analysed, receive, rows
from tests.node.clinic import BETH, mammogram

FORMULAS = {"PatientName": '=HYPERLINK("x");@SUM(1)^王', "PatientID": "+SECRET", "AccessionNumber": "-ACC"}


def exam(number, **attributes):
    return header(StudyInstanceUID=f"1.{number}", SOPInstanceUID=f"2.{number}", **attributes)


def text_of(site, since=None, *, identified=False):
    lines = io.StringIO(newline="")
    cohort.export(site, lines, "admin", since, None, identified=identified)
    return lines.getvalue()


def exported(site, **options):
    return list(csv.DictReader(io.StringIO(text_of(site, **options), newline="")))


def test_it_is_pseudonymous_unless_asked(site):
    for number, day in enumerate(("20200304", "20220506")):
        analysed(site, exam(number, **FORMULAS, StudyDate=day))
    text = text_of(site)
    assert [each for each in ("HYPERLINK", "SECRET", "ACC", "19550101", "20200304", "1.0") if each in text] == []
    assert text_of(site) == text
    first, second = exported(site)
    assert first["patient"] == second["patient"]
    assert first["study_month"] == "2020-03"
    assert first["age"] == "65"
    assert first["calcium_mass_mg"] == ""
    assert [row["study_month"] for row in exported(site, since=date(2021, 1, 1))] == ["2022-05"]


def test_names_stay_text_in_a_spreadsheet(site):
    analysed(site, exam(1, **FORMULAS, DeviceSerialNumber="=1+1"))
    (row,) = exported(site, identified=True)
    assert row["patient_name"] == "'=HYPERLINK(\"x\");'@SUM(1)^王"
    assert row["patient_id"] == "'+SECRET"
    assert row["accession_number"] == "'-ACC"
    assert row["device"] == "'=1+1"


def test_each_figure_is_under_its_own_name(site):
    density = Density(category="c", probabilities=(0.1, 0.2, 0.6, 0.1))
    analysed(site, exam(1, PatientBirthDate="19000101"), density=density, failed_tasks={"birads": "broke"})
    (row,) = exported(site)
    wanted = {"density": "c", "density_pc": "0.6", "failed_tasks": "birads", "device": "SIMULATOR", "age": ""}
    assert {name: row[name] for name in wanted} == wanted
    assert None not in [*row, *row.values()], "a row has as many cells as the header"


def test_the_earlier_exam_goes_by_its_pseudonym(site):
    analysed(site, header(StudyInstanceUID=CHANGE.earlier.study_instance_uid, StudyDate="20240301"))
    analysed(site, exam(1, StudyDate="20260305"), change=CHANGE)
    earlier, later = exported(site)
    assert later["earlier_study"] == earlier["study"]
    wanted = {"months_since": "24", "area_change_mm2": "31.0", "area_trend": "increased", "mass_change_mg": "-0.4"}
    assert {name: later[name] for name in wanted} == wanted


def test_every_study_has_a_row_with_its_state(clinic, monkeypatch):
    site = clinic.site
    monkeypatch.setattr(cohorts, "_PAGE", 3)
    clinic.run(mammogram(0, StudyInstanceUID="1.1"), mammogram(1, StudyInstanceUID="1.2"))
    actions.withdraw(site, "1.2", "admin")
    clinic.run(mammogram(2, StudyInstanceUID="1.3"), mammogram(3, BETH, StudyInstanceUID="1.3"))
    receive(site, exam(4, DeviceSerialNumber="", StationName="ROOM4"))
    found = exported(site)
    assert [row["state"] for row in found] == ["analysed", "withdrawn", "held", "receiving"]
    assert [row["bac"] for row in found] == ["present", "", "", ""]
    assert found[2]["note"].startswith("the images disagree")
    assert found[3]["device"] == "ROOM4"
    (entry,) = rows(site, schema.events, schema.events.c.action == "exported")
    assert entry.study_count == 4
