import json
import logging
from datetime import date, timedelta

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory
from sqlalchemy import text
from typer.testing import CliRunner

from node.admin import audit
from node.admin.errors import AdminError
from node.commands import audit as command
from node.ledger import events
from node.ledger.upgrading import MIGRATIONS
from node.site import Site
from node.web.server import create_app
from tests.node.browsing import client
from tests.node.clinic import ANNA, BETH, STUDY, mammogram

on_sqlite_only = pytest.mark.parametrize("site", ["sqlite"], indirect=True)  # for tests that bring no new SQL


def trail(site, **wanted):
    return audit.search(site, "officer@test", audit.Filter(**wanted))[::-1]


def named(entries):
    return [(each.action, *(patient.patient_id for patient in each.patients)) for each in entries]


@pytest.fixture
def http(clinic):
    """Anna's and Beth's studies, and the console with its token."""
    clinic.run(mammogram(0), mammogram(1, BETH, StudyInstanceUID="1.2.4"))
    return client(create_app(clinic.site), clinic.site.token)


def test_each_look_names_the_person_and_the_patient_but_the_log_only_the_person(http, clinic, caplog):
    caplog.set_level(logging.INFO, "mammonode")
    for path in ("/", "/?search=Bold", f"/studies/{STUDY}", f"/api/studies/{STUDY}/objects/9.0"):
        http.get(path).raise_for_status()
    assert named(trail(clinic.site, person="Token")) == [
        ("listed", "ANNA-ID", "BETH-ID"),
        ("listed", "BETH-ID"),
        ("viewed", "ANNA-ID"),
        ("downloaded", "ANNA-ID"),
    ]
    for her in ("ANNA-ID", "ACC-A", STUDY, "anna abel"):
        hers = trail(clinic.site, person="token", patient=her)
        assert named(hers) == [("listed", "ANNA-ID"), ("viewed", "ANNA-ID"), ("downloaded", "ANNA-ID")]
    assert "token@10.0.0.1" in caplog.text
    assert not [word for word in (*ANNA.values(), *BETH.values(), "Bold", "abel") if word in caplog.text]


def test_a_page_left_open_adds_only_new_patients_and_nothing_to_the_timeline(http, clinic, clock):
    def refresh():
        http.get("/")
        http.get(f"/studies/{STUDY}")

    timeline = clinic.detail().timeline
    refresh()
    refresh()
    clinic.run(mammogram(2, BETH, PatientID="NEW", StudyInstanceUID="1.2.5"))
    refresh()
    assert named(trail(clinic.site, person="token"))[1:] == [("viewed", "ANNA-ID"), ("listed", "NEW")]
    clock(audit.REPEAT_SECONDS + 1)
    refresh()
    assert len(trail(clinic.site, action="viewed")) == 2
    assert clinic.detail().timeline == timeline


@on_sqlite_only
def test_an_entry_keeps_the_name_of_its_time_and_is_found_by_either_woman(clinic):
    clinic.run(mammogram(0))
    audit.viewed(clinic.site, "alice@here", STUDY)
    clinic.run(mammogram(0, BETH))
    audit.viewed(clinic.site, "alice@here", STUDY)
    for her in ("ANNA-ID", "BETH-ID"):
        assert named(trail(clinic.site, patient=her, action="viewed")) == [("viewed", "ANNA-ID"), ("viewed", "BETH-ID")]


@on_sqlite_only
def test_reading_the_trail_is_in_the_trail(http, clinic):
    http.get("/audit?patient=BETH-ID")
    assert named(trail(clinic.site, person="token")) == [("audit read", "BETH-ID")]


def test_pages_days_and_large_entries(http, clinic, monkeypatch):
    monkeypatch.setattr(audit, "FEW_STUDIES", 1)
    monkeypatch.setattr(events, "_BATCH", 1)
    with clinic.site.ledger.write() as connection:
        events.record_access(connection, [STUDY, "1.2.4"], "alice@here", "exported")
    (export,) = http.get("/api/audit?action=exported").json()["entries"]
    assert export["studies"] == 2
    assert export["patients"] == []
    assert "BETH-ID" in http.get(f"/audit/{export['number']}").text

    older, numbers = {"entries": [export], "more": True}, []
    while older["more"]:
        older = http.get("/api/audit", params={"before": older["entries"][-1]["number"], "limit": 4}).json()
        numbers += [each["number"] for each in older["entries"]]
    assert numbers == list(range(export["number"] - 1, 0, -1))

    day, one = date.fromisoformat(export["at"][:10]), timedelta(days=1)
    spans = ({"since": day, "until": day}, {"since": day + one}, {"until": day - one})
    assert [len(trail(clinic.site, action="exported", **span)) for span in spans] == [1, 0, 0]


def test_bad_filters_get_a_clear_answer(http, clinic, monkeypatch):
    asked = ("patient=%00", "person=%00", "patient=erased-999999999", "since=0001-01-01", "before=99999", "limit=x")
    assert [http.get(f"/audit?{each}").status_code for each in asked] == [200, 200, 200, 400, 400, 400]
    monkeypatch.setattr(audit, "_MOST_STUDIES_FOR_A_NAME", 1)
    with pytest.raises(AdminError, match="Give the patient's ID"):
        trail(clinic.site, patient="ACC")


@on_sqlite_only
def test_the_command_looks_back_a_day_unless_it_is_asked_about_someone(clinic, clock, monkeypatch):
    monkeypatch.setattr(Site, "enter", lambda path: clinic.site)
    clock(-2 * 24 * 3600)
    clinic.run(mammogram(0))
    clock(2 * 24 * 3600)

    def actions(line):
        return [each["action"] for each in json.loads(CliRunner().invoke(command.app, f"{line} --json").stdout)]

    assert actions("") == []
    assert actions("--patient ANNA-ID")[0] == "received"
    assert actions("--patient ANNA-ID --hours 1") == ["audit read"]
    assert "Abel, Anna (ANNA-ID)" in CliRunner().invoke(command.app, "--entry 1").stdout


def test_an_upgrade_gives_old_entries_their_person_and_patient(http, clinic):
    before = trail(clinic.site)
    scripts = ScriptDirectory(str(MIGRATIONS)).walk_revisions()
    migration = next(each for each in scripts if each.path.endswith("people_and_patients.py"))
    with clinic.site.ledger.write() as connection, Operations.context(MigrationContext.configure(connection)) as change:
        for table in ("accounts", "sessions", "event_patients", "audited_patients"):
            change.drop_table(table)
        for index in ("events_by_time", "events_by_person", "events_by_person_and_action"):
            change.drop_index(index)
        for column in ("person", "study_count"):
            change.drop_column("events", column)
        connection.execute(text("DELETE FROM events WHERE action = 'audit read'"))
        migration.module.upgrade()
    assert trail(clinic.site) == before
    assert named(trail(clinic.site, person=before[0].actor, action="received")) == [
        ("received", "ANNA-ID"),
        ("received", "BETH-ID"),
    ]
