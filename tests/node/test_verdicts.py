import pytest

from node.admin import actions, verdicts
from node.admin.errors import AdminError
from node.ledger import schema, studies
from node.ledger.schema.quality import verdicts as table
from node.roles import Role, User
from tests.node.acting import rows
from tests.node.clinic import ANNA, BETH, STUDY, mammogram
from tests.node.test_erasure import erase, traces

NOTE = "Seen-with-her-daughter"


def say(clinic, reader="ruth", revision=1, **answers):
    user = User(name=reader, role=Role.READER, address="127.0.0.1")
    return verdicts.give(clinic.site, STUDY, user, verdicts.Change(revision=revision, **answers))


def shown(clinic):
    with clinic.site.ledger.read() as connection:
        given = verdicts.of_study(connection, studies.by_uid(connection, STUDY))
    return [each.model_dump(exclude={"at"}, exclude_defaults=True) for each in given.verdicts]


def test_each_reader_keeps_her_own_answers_and_no_result_changes(clinic):
    clinic.run(mammogram(0))
    stored = [rows(clinic.site, each) for each in (schema.studies, schema.revisions, schema.objects, schema.deliveries)]
    say(clinic, bac="present", density="b", note=f" {NOTE}\0")
    say(clinic, reader="sam", bac="absent", referred=True)
    say(clinic, density=None, assessment="0 left", referred=False)
    assert shown(clinic) == [
        {"reader": "ruth", "bac": "present", "assessment": "0 left", "note": NOTE},
        {"reader": "sam", "bac": "absent"},
    ]
    assert stored == [
        rows(clinic.site, each) for each in (schema.studies, schema.revisions, schema.objects, schema.deliveries)
    ]
    assert clinic.events("verdict")[-1].detail == "bac, density, note"


def test_only_a_finding_can_be_referred(clinic):
    clinic.results = {"bac": "not_detected"}
    clinic.run(mammogram(0))
    with pytest.raises(AdminError, match="no BAC finding"):
        say(clinic, referred=True)
    assert shown(clinic) == []
    say(clinic, bac="present", referred=True)
    assert shown(clinic) == [{"reader": "ruth", "bac": "present", "referred": True}]


def test_a_verdict_outlives_a_new_revision_of_the_same_woman(clinic):
    clinic.run(mammogram(0))
    say(clinic, bac="present", density="a")
    clinic.run(mammogram(1))
    say(clinic, revision=2, bac="absent")
    assert shown(clinic) == [{"reader": "ruth", "bac": "absent", "density": "a"}]


def test_a_verdict_never_follows_the_study_to_another_woman(clinic):
    clinic.run(mammogram(0))
    say(clinic, bac="present", note=NOTE, referred=True)
    clinic.run(mammogram(0, BETH))
    assert clinic.detail().patient_id == BETH["PatientID"]
    assert shown(clinic) == []
    with pytest.raises(AdminError, match="no longer holds"):
        say(clinic, revision=1, bac="absent")


def test_a_held_study_takes_no_verdict(clinic):
    clinic.run(mammogram(0))
    clinic.run(mammogram(1, BETH))
    with pytest.raises(AdminError, match="held"):
        say(clinic, bac="present")


def test_a_verdict_on_a_withdrawn_result_stays_in_sight_and_does_not_count(clinic):
    clinic.run(mammogram(0))
    say(clinic, referred=True)
    actions.withdraw(clinic.site, STUDY, "admin")
    assert shown(clinic) == [{"reader": "ruth", "referred": True, "void": "the study was withdrawn"}]


@pytest.mark.parametrize("shared", [False, True])
def test_erasure_takes_her_verdicts(clinic, shared):
    clinic.run(mammogram(0))
    say(clinic, bac="present", note=NOTE)
    if shared:
        clinic.run(mammogram(1, BETH))
    assert traces(clinic, {"note": NOTE})
    erase(clinic, ANNA["PatientID"])
    assert rows(clinic.site, table) == []
    assert traces(clinic, {"note": NOTE}) == []
