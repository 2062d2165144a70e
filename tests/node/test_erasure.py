import subprocess
from pathlib import Path

import pytest
from sqlalchemy import text
from typer.testing import CliRunner

from node.admin import actions, audit, erasure
from node.admin.errors import AdminError, NotFoundError
from node.commands.erase import app as commands
from node.ledger import events, schema, studies
from node.site import Site
from tests.node.acting import rows
from tests.node.clinic import ANNA, BETH, STUDY, encoded, mammogram


def erase(clinic, patient_id, **narrowing):
    if not clinic.site.ledger.embedded:  # as the server does from time to time
        with clinic.site.ledger.write() as connection:
            connection.execute(text("ANALYZE " + ", ".join(schema.metadata.tables)))
    done = erasure.Request(clinic.site, patient_id, narrowing.get("issuer"), narrowing.get("born")).carry_out("admin")
    erasure.compact(clinic.site)
    return done


def traces(clinic, woman):
    """The files in which anything that names her can be found, the database's own among them."""
    files = list(clinic.site.store.root.rglob("*"))
    if not clinic.site.ledger.embedded:
        with clinic.site.ledger.read() as connection:
            connection.execute(text("CHECKPOINT"))
            home = Path(connection.scalar(text("SHOW data_directory")))
            files += (home / connection.scalar(text("SELECT pg_relation_filepath('studies')"))).parent.iterdir()
    words = [each for value in woman.values() for each in (value, value.casefold())]
    # Another process reads them, because closing a file here would drop this one's locks on the ledger.
    patterns = [part for word in words for part in ("-e", word)]
    found = subprocess.run(["grep", "-lsF", *patterns, *files], capture_output=True, text=True)
    return found.stdout.split()


def test_nothing_of_hers_is_left_but_the_list_of_what_destinations_hold(clinic):
    clinic.run(mammogram(0), mammogram(1), mammogram(2, BETH, StudyInstanceUID="1.2.4"))
    clinic.run(mammogram(3, StudyInstanceUID="1.2.5"))
    clinic.site.store.write(encoded(mammogram(0)))  # as a crash leaves it
    assert traces(clinic, ANNA)
    done = erase(clinic, "ANNA-ID")
    assert traces(clinic, ANNA) == []
    hers = {uid for uid, each in clinic.pacs.items() if each.PatientID == "ANNA-ID"}
    assert {each.sop_instance_uid for each in done.held} == hers
    assert [each.detail for each in clinic.events("erased")] == ["one patient: 7 files of 2 studies"]
    assert hers <= set(clinic.events("left by erasure")[0].detail.split())
    assert [each.uid for each in rows(clinic.site, schema.studies)] == ["1.2.4"]
    assert len(clinic.retrieve(BETH)) == len(list(clinic.site.store.root.glob("objects/*/*"))) == 3


@pytest.mark.parametrize(("erased", "left"), [(ANNA, BETH), (BETH, ANNA)], ids=["the owner", "the stray"])
def test_the_other_woman_of_a_held_study_keeps_it(clinic, erased, left):
    clinic.run(mammogram(0))
    clinic.run(mammogram(1, BETH))
    erase(clinic, erased["PatientID"])
    assert traces(clinic, erased) == []
    clinic.run()
    assert clinic.detail().state == "analysed"
    assert [each.PatientID for each in clinic.retrieve(left)] == [left["PatientID"]] * 3


def test_a_wrong_name_goes_and_the_corrected_study_stays(clinic):
    clinic.run(mammogram(0))
    clinic.run(mammogram(0, BETH))
    assert len(erase(clinic, "ANNA-ID").held) == 2
    assert traces(clinic, ANNA) == []
    assert [each.number for each in clinic.detail().revisions] == [2]
    assert clinic.detail().findings.recall


def test_her_images_go_from_the_study_that_they_were_first_filed_in(clinic):
    clinic.run(mammogram(0))
    clinic.run(mammogram(0, BETH, StudyInstanceUID="1.2.4"))
    erase(clinic, "BETH-ID")
    assert list(clinic.site.store.root.glob("objects/*/*")) == []


def test_a_result_that_is_being_made_is_not_kept(clinic):
    clinic.in_analysis = lambda: erase(clinic, "ANNA-ID")
    clinic.run(mammogram(0))
    assert traces(clinic, ANNA) == []


def test_an_id_that_fits_two_women_or_none_is_refused(clinic):
    clinic.run(mammogram(0), mammogram(1, BETH, PatientID="ANNA-ID", StudyInstanceUID="1.2.4"))
    with pytest.raises(AdminError, match="several women"):
        erase(clinic, "ANNA-ID")
    for unknown in ("", "ANNA"):
        with pytest.raises(NotFoundError):
            erase(clinic, unknown)
    erase(clinic, "ANNA-ID", born=BETH["PatientBirthDate"])
    assert [each.uid for each in rows(clinic.site, schema.studies)] == [STUDY]
    assert "queued" in actions.resend(clinic.site, STUDY, "admin")


def test_who_looked_at_her_outlives_her_name(clinic):
    site = clinic.site
    clinic.run(mammogram(0), mammogram(1, BETH, StudyInstanceUID="1.2.4"))
    audit.viewed(site, "snoop@here", STUDY)
    audit.listed(site, "snoop@here", [STUDY, "1.2.4"])
    with site.ledger.write() as connection:
        events.record(connection, studies.by_uid(connection, STUDY), "snoop@here", "downloaded", "9.0")
    stand_in = erase(clinic, "ANNA-ID").audit_name

    def trail(**wanted):
        return audit.search(site, "officer@here", audit.Filter(**wanted))[::-1]

    hers = trail(patient=stand_in)
    assert [each.action for each in hers] == ["received", "delivered", "viewed", "listed", "downloaded", "erased"]
    assert {(patient.erased, patient.study_instance_uid) for each in hers for patient in each.patients} == {
        (stand_in, None)
    }
    assert not [each for each in hers if "9.0" in each.detail]
    assert trail(patient="ANNA-ID") == []
    assert [each.actor for each in trail(patient="BETH-ID", action="listed")] == ["snoop@here"]
    assert erase(clinic, "BETH-ID").audit_name != stand_in
    assert trail(patient=stand_in) == hers


@pytest.mark.parametrize("site", ["sqlite"], indirect=True)
def test_a_name_that_only_the_audit_trail_still_holds_can_be_erased(clinic):
    clinic.run(mammogram(0))
    clinic.run(mammogram(0, BETH), mammogram(1, PatientID="THIRD", PatientName="Cole^Cora", PatientBirthDate=""))
    erase(clinic, "BETH-ID")
    assert traces(clinic, {"id": "ANNA-ID"})
    erase(clinic, "ANNA-ID")
    assert traces(clinic, {"id": "ANNA-ID"}) == []


@pytest.mark.parametrize("shared", [False, True], ids=["her own study", "a shared study"])
def test_a_table_that_erase_has_never_heard_of_is_covered(clinic, shared):
    clinic.run(mammogram(0))
    if shared:
        clinic.run(mammogram(0, BETH))
    with clinic.site.ledger.write() as connection:
        connection.execute(
            text("CREATE TABLE notes (study_id INTEGER REFERENCES studies, revision INTEGER, note TEXT)")
        )
        connection.execute(text("INSERT INTO notes SELECT study_id, number, 'her own words' || number FROM revisions"))
    erase(clinic, "ANNA-ID")
    assert traces(clinic, {"note": "her own words1"}) == []
    assert bool(traces(clinic, {"note": "her own words2"})) == shared


@pytest.mark.parametrize("site", ["sqlite"], indirect=True)
@pytest.mark.parametrize("finish", ["compact", "erase ANNA-ID --yes"])
def test_the_rewriting_of_the_files_can_be_left_for_later(clinic, monkeypatch, finish):
    monkeypatch.setattr(Site, "enter", lambda path: clinic.site)
    clinic.run(mammogram(0))
    assert "now calls her erased-" in CliRunner().invoke(commands, "erase ANNA-ID --compact-later", input="y\n").stdout
    assert clinic.detail() is None
    assert traces(clinic, ANNA)
    CliRunner().invoke(commands, finish)
    assert traces(clinic, ANNA) == []
    assert not erasure.compact(clinic.site)
