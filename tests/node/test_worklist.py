import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import create_engine, literal, select
from typer.testing import CliRunner

from mammography.findings import Birads, BreastFinding
from mammography.wording import NO_THRESHOLDS
from node.__main__ import app
from node.admin import actions, worklist
from node.ledger import listing, search_keys
from node.site import Site
from tests.making import header
from tests.node.acting import analysed, claim, claim_batch, commit, receive, settle

PATIENTS = {
    "jane": ("Smith^Jane^Marie", "MRN0048213", "ACC2027-00917"),
    "eva": ("Müller^Eva", "7001", "B/55 12"),
    "uwe": ("MUELLER-LÜDENSCHEIDT^UTA", "0007002", "C1"),
    "kate": ("O'Brien^Kate", "K_9", "D1"),
    "anne": ("van der Berg^Anne^Marie", "148213", "E1"),
    "lena": ("Weiß-Sørensen^Łucja", "1234", "F1"),
    "mei": ("Wang^Mei=王^美", "#88", "G1"),
    "zoe": ("100%^Zoë".encode().decode("latin-1"), "Z", "H1"),
}
SEARCHES = {
    "jane": [
        *("mrn0048213", "MRN48213", "mrn 0048213", "48213", "0048213", "mrn00", "acc2027-00917", "ACC202700917"),
        *("2027-917", "00917", "jane m. smith", "Jane Q Smith", "smith, jane", "SMITH^JANE", "j. smith", "j.smith"),
        *("smith MRN0048213", "917 jane", "mit", "\uff33\uff4d\uff49\uff54\uff48"),
    ],
    "eva": ["eva muller", "MÜLLER EVA", "mu\u0308ller eva", "mueller eva", "007001", "b/55 12", "B5512"],
    "uwe": ["7002", "ludenscheidt", "müller-lüdenscheidt", "luedenscheidt mueller", "muellerluedenscheidt"],
    "kate": ["obrien", "o'brien", "O\u2019Brien", "o brien", "brien", "k_9"],
    "anne": ["vanderberg", "Van Der Berg", "anne-marie", "berg 148213"],
    "lena": ["weiss", "WEIß", "sorensen", "soerensen", "lucja"],
    "mei": ["王", "王 美", "#88", "#"],
    "zoe": ["zoe", "zoë", "%"],
    "eva uwe": ["muller", "müller", "mueller"],
    "": ["smith 7001", "k. smith", "000123", "hjane", "jane;--drop", "\\"],
}


def exam(number, **attributes):
    return header(StudyInstanceUID=f"1.2.{number}", SOPInstanceUID=f"2.{number}", **attributes)


def listed(site, **wanted):
    with site.ledger.read() as connection:
        found = worklist.worklist(connection, worklist.Filter(**wanted))
    return sorted(int(each.study_instance_uid.rpartition(".")[2]) for each in found.studies)


@pytest.fixture
def patients(site):
    for number, (name, patient_id, accession) in enumerate(PATIENTS.values()):
        named = {"PatientName": name, "PatientID": patient_id, "AccessionNumber": accession}
        receive(site, exam(number, SpecificCharacterSet="ISO_IR 192", **named))
    return list(PATIENTS)


def test_a_search_ignores_how_a_name_or_number_is_written(site, patients):
    expected = {text: who for who, texts in SEARCHES.items() for text in texts}
    assert {text: " ".join(patients[each] for each in listed(site, search=text)) for text in expected} == expected
    assert listed(site, search="1.2.4") == [4]


def test_the_command_searches_as_the_console_does(site, patients, monkeypatch):
    monkeypatch.setattr(Site, "enter", lambda path: site)
    monkeypatch.setattr("node.__main__.start_logging", lambda: None)
    monkeypatch.setattr("node.logs.log.setLevel", lambda level: None)
    printed = CliRunner().invoke(app, ["studies", "smith 48213", "--json"]).stdout
    assert [each["patient_id"] for each in json.loads(printed)] == ["MRN0048213"]
    assert "`studies` finds 1 study" in CliRunner().invoke(app, ["explain", "48213"]).output


@given(value=st.text(max_size=64), field=st.integers(0, 2))
def test_any_value_is_found_by_itself(value, field):
    patient = ["", "", ""]
    patient[field] = value
    condition = search_keys.matching(literal(search_keys.keys_of([tuple(patient)])), value)
    if condition is not None:
        with create_engine("sqlite://").connect() as connection:
            assert connection.scalar(select(condition))


def scored(reason=None):
    return {"L": BreastFinding(birads=Birads(probabilities=(0.1, 0.9, 0), category=None, reason=reason))}


def test_only_an_assessed_study_counts_as_negative_and_a_positive_outlasts_a_reopening(site):
    analysed(site, exam(0), breasts=scored())
    analysed(site, exam(1), breasts=scored(NO_THRESHOLDS), bac="indeterminate")
    analysed(site, exam(2), failure="blank", bac=None)
    analysed(site, exam(3), breasts=scored())
    actions.withdraw(site, "1.2.3", "admin")
    analysed(site, exam(4), breasts=scored())
    analysed(site, exam(5), breasts=scored(), recall=True, bac="present")
    for number in (4, 5):
        actions.reprocess(site, f"1.2.{number}", "admin")
    assert listed(site, recall=False) == [0]
    assert listed(site, bac="not_detected") == [0]
    assert listed(site, recall=True) == [5]
    assert listed(site, bac="present") == [5]


def test_results_that_were_never_sent_are_listed_but_not_resent_in_bulk(site):
    analysed(site, exam(0))
    settle(site, claim_batch(site))
    actions.reprocess(site, "1.2.0", "admin")
    commit(site, claim(site))
    analysed(site, exam(1, StudyDate="20200101"))
    analysed(site, exam(2))
    assert listed(site, undelivered=True) == [0, 1, 2]
    assert listed(site, delivery="queued") == [2]
    with site.ledger.read() as connection:
        never_sent = worklist.worklist(connection, worklist.Filter(delivery="not_sent")).studies
        assert listing.finished_uids(connection, None, None, undelivered=True) == ["1.2.2"]
    assert [each.delivery_note for each in never_sent] == [
        "the study is older than max_age_days",
        "it was reprocessed without sending",
    ]


def test_every_page_gives_the_same_total(site):
    for number in range(3):
        receive(site, exam(number))
    with site.ledger.read() as connection:
        pages = [worklist.worklist(connection, worklist.Filter(limit=2, offset=offset)) for offset in (0, 1, 2, 9)]
    assert [each.total for each in pages] == [3, 3, 3, 3]
    assert [each.more for each in pages] == [True, False, False, False]
