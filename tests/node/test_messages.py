"""Which messages each history ends with, at a real MLLP server and a real FHIR router."""

import contextlib
import random
import uuid
from dataclasses import replace

import hl7
import pytest

from benchmarks.rig.ris import Ris, acknowledgement
from node.admin import actions, erasure
from node.admin.errors import AdminError
from node.config import Peer, StudyPolicy
from node.destinations import destination_for
from node.destinations.mllp import Mllp
from node.jobs import delivery
from node.ledger import deliveries, leases, purging, schema
from node.ledger.records import Answer, Outcome
from tests.mammography.messages.samples import AWKWARD_NAME, RESULTS, breast, observed, validated
from tests.node import clinic as clinics
from tests.node.acting import only_study, rows
from tests.node.clinic import ANNA, BETH, STUDY, Clinic, mammogram
from tests.system.ehr import Ehr

PRESENT_ONLY = {"bac": ["present"]}
NO_BAC = {"bac": "not_detected"}
# The tests without this mark run every query of the messages on both databases.
one_database = pytest.mark.parametrize("site", ["sqlite"], indirect=True)


def refusal(control_id):
    return acknowledgement(control_id, "AE")


def silence(control_id):
    return ""


class Sender(Clinic):
    """A clinic with one real destination."""

    def __init__(self, site, monkeypatch, peer):
        self.title = peer["ae_title"]
        super().__init__(replace(site, config=site.config.model_copy(update={"peers": [Peer(**peer)]})), monkeypatch)
        monkeypatch.setattr(delivery, "destination_for", destination_for)

    def deliver(self):
        while self.courier.work(self.title):
            pass

    def withdraw(self):
        actions.withdraw(self.site, STUDY, "admin")
        self.deliver()


@pytest.fixture
def ris():
    with Ris() as server:
        yield server


@pytest.fixture
def sender(site, monkeypatch, ris):
    return Sender(site, monkeypatch, ris.peer())


@pytest.fixture
def cardiology(site, monkeypatch, ris):
    return Sender(site, monkeypatch, ris.peer(only=PRESENT_ONLY))


def told(ris):
    """Each message's patient ID, and the status of its text: P, C, or W for a retraction."""
    return [f"{each['PID.F3']} {observed(each)['18748-4'][11]}" for each in map(hl7.parse, ris.received)]


def test_a_result_its_correction_and_its_retraction_go_once_each(sender, ris):
    sender.results = RESULTS
    sender.run(mammogram(0))
    sender.results = RESULTS | {"recall": False, "breasts": {"L": breast(2)}}
    sender.run(mammogram(1))
    sender.withdraw()
    sender.withdraw()
    assert told(ris) == ["ANNA-ID P", "ANNA-ID C", "ANNA-ID W"]
    _, correction, retraction = map(hl7.parse, ris.received)
    assert str(observed(correction)["111005 left"][11]) == "D", "the recall no longer stands"
    standing = {key for key, each in observed(correction).items() if str(each[11]) != "D"}
    assert set(observed(retraction)) == standing
    assert [each.state for each in sender.detail().deliveries] == ["sent"] * 3


@pytest.mark.parametrize("reply", [refusal, silence])
@one_database
def test_a_retry_sends_the_same_bytes_and_then_stops(sender, ris, clock, reply):
    ris.next_replies = [reply]
    sender.run(mammogram(0))
    for _ in range(2):
        clock(100)
        sender.deliver()
    assert ris.received == [ris.received[0]] * 2


@pytest.mark.parametrize(("reply", "status"), [(refusal, "P"), (silence, "C")])
@one_database
def test_only_what_may_have_arrived_is_corrected(sender, ris, clock, reply, status):
    ris.next_replies = [reply]
    sender.run(mammogram(0))
    sender.run(mammogram(1))
    clock(100)
    sender.deliver()
    assert told(ris) == ["ANNA-ID P", f"ANNA-ID {status}"]


@pytest.mark.parametrize(("code", "expected"), [("AE", ["ANNA-ID P"]), ("AA", ["ANNA-ID P", "ANNA-ID W"])])
def test_a_result_that_is_withdrawn_on_its_way_is_retracted_after_it_and_only_if_taken(
    sender, ris, clock, code, expected
):
    def withdraw_first(control_id):
        sender.withdraw()  # as a second worker would, which must wait
        return acknowledgement(control_id, code if len(ris.received) == 1 else "overtaken")

    ris.next_replies = [withdraw_first]
    sender.run(mammogram(0))
    clock(2)
    sender.deliver()
    assert told(ris) == expected


@one_database
def test_a_worker_that_dies_after_the_acknowledgement_costs_one_identical_message(sender, ris, clock, monkeypatch):
    with monkeypatch.context() as dying, pytest.raises(ZeroDivisionError):
        dying.setattr(deliveries, "settle", lambda *_: 1 / 0)
        sender.run(mammogram(0))
    clock(20)
    with sender.site.ledger.write() as connection:
        leases.sweep(connection)
    clock(20)
    sender.deliver()
    assert ris.received == [ris.received[0]] * 2


def test_a_study_that_moves_to_another_woman_is_retracted_under_the_first_before_it_goes_under_the_second(
    sender, ris, clock
):
    sender.run(mammogram(0))
    ris.next_replies = [refusal]
    sender.run(mammogram(0, BETH))
    clock(5)
    sender.deliver()
    assert told(ris) == ["ANNA-ID P", "ANNA-ID W", "ANNA-ID W", "BETH-ID P"]
    assert [word for word in ("BETH", "Bold", "ACC-B") if word in ris.received[1]] == []
    assert [word for word in ("ANNA", "Abel", "ACC-A") if word in ris.received[3]] == []


@pytest.mark.parametrize(
    ("change", "statuses"),
    [
        ({"PatientName": "Abell^Anna"}, "PC"),
        ({"AccessionNumber": "ACC-NEW"}, "PWP"),
        ({"PlacerOrderNumberImagingServiceRequest": "NEW"}, "PWP"),
    ],
)
@one_database
def test_a_report_under_other_numbers_is_retracted_and_sent_anew(sender, ris, change, statuses):
    sender.run(mammogram(0))
    sender.run(mammogram(0, **change))
    assert told(ris) == [f"ANNA-ID {each}" for each in statuses]


@one_database
def test_a_rejected_image_retracts_its_result_and_the_next_is_a_new_one(sender, ris):
    sender.run(mammogram(0), mammogram(1))
    sender.reject(mammogram(1))
    sender.run()
    assert told(ris) == ["ANNA-ID P", "ANNA-ID W", "ANNA-ID P"]


def test_a_filter_holds_back_other_results_until_one_fits_and_then_lets_its_correction_through(cardiology, ris):
    for number, results in enumerate((NO_BAC, {}, NO_BAC)):
        cardiology.results = results
        cardiology.run(mammogram(number))
    assert told(ris) == ["ANNA-ID P", "ANNA-ID C"]
    assert "RIS: it asks only for BAC present" in [each.detail for each in cardiology.events("not sent")]


@one_database
def test_being_told_of_one_woman_gives_no_claim_to_anothers_result(cardiology, ris):
    cardiology.run(mammogram(0))
    cardiology.results = NO_BAC
    cardiology.run(mammogram(0, BETH))
    assert told(ris) == ["ANNA-ID P", "ANNA-ID W"]


@one_database
def test_a_filter_holds_for_dicom_too(site, monkeypatch):
    peers = [Peer(**site.config.peers[0].model_dump(exclude_defaults=True), only=PRESENT_ONLY)]
    clinic = Clinic(replace(site, config=site.config.model_copy(update={"peers": peers})), monkeypatch)
    clinic.results = NO_BAC
    clinic.run(mammogram(0))
    assert clinic.pacs == {}


@one_database
def test_an_old_study_goes_only_on_request(sender, ris, monkeypatch):
    admit, policy = clinics.admit, StudyPolicy(quiet_seconds=0, max_age_days=30)
    monkeypatch.setattr(clinics, "admit", lambda site, file: admit(site, file, policy))
    sender.run(mammogram(0, StudyDate="20200101", AcquisitionDate="20200101", ContentDate="20200101"))
    assert ris.received == []
    actions.resend(sender.site, STUDY, "admin")
    sender.deliver()
    assert told(ris) == ["ANNA-ID P"]


@one_database
def test_nothing_is_sent_without_a_patient_id(sender, ris):
    sender.run(mammogram(0, PatientID=""))
    assert ris.received == []
    assert "no patient ID" in sender.events("not sent")[-1].detail


def test_a_message_is_never_offered_outlives_retention_and_goes_with_her_erasure(sender, ris):
    sender.run(mammogram(0))
    (kept,) = sender.site.store.root.glob("objects/*/*.hl7")
    assert len(sender.retrieve(ANNA)) == 3, "the image and the two DICOM outputs"
    study = only_study(sender.site)
    with sender.site.ledger.read() as connection:
        assert "hl7" not in [each.kind for each in purging.removable(connection, study, purging.Stage.ALL)]
    actions.resend(sender.site, STUDY, "admin")
    sender.deliver()
    assert [each.encode() for each in ris.received] == [kept.read_bytes()] * 2
    erasure.Request(sender.site, "ANNA-ID", None, None).carry_out("admin")
    assert not kept.exists()
    assert rows(sender.site, schema.objects) == []


@one_database
def test_a_name_stays_text(sender, ris):
    sender.run(mammogram(0, PatientName=AWKWARD_NAME, SpecificCharacterSet="ISO_IR 192"))
    assert validated(ris.received[0])["PID.F5.R1.C1"] == "Mü|ller&Co"


@one_database
def test_a_message_that_cannot_be_written_holds_up_no_other(sender, ris, monkeypatch):
    encode = Mllp.encode
    monkeypatch.setattr(Mllp, "encode", lambda self, each: 1 / 0 if each.study_uid == STUDY else encode(self, each))
    sender.run(mammogram(0), mammogram(1, BETH, StudyInstanceUID="1.2.4"))
    assert told(ris) == ["BETH-ID P"]


@one_database
@pytest.mark.parametrize("seed", [0, 6])
def test_after_any_history_the_receiver_holds_the_current_result_and_nothing_else(sender, ris, clock, seed):
    chance, filed = random.Random(seed), {}

    def file_it(control_id):
        last = hl7.parse(ris.received[-1])
        area = observed(last)["112196 total"]
        filed[last["PID.F3"], last["OBR.F18"]] = None if str(area[11]) == "W" else float(str(area[5]))
        return acknowledgement(control_id)

    def correct():
        woman = chance.choice([ANNA, BETH]) | {"AccessionNumber": chance.choice("AB")}
        sender.send(*(mammogram(number, woman) for number in range(chance.randint(1, 3))))

    events = [
        *[correct] * 3,
        lambda: sender.reject(mammogram(chance.randint(1, 2))),
        lambda: actions.withdraw(sender.site, STUDY, "admin"),
        *[lambda: actions.reprocess(sender.site, STUDY, "admin", send=True, reinstate=True)] * 2,
        lambda: actions.resend(sender.site, STUDY, "admin"),
    ]
    replies = [file_it, file_it, refusal, silence, lambda control_id: file_it(control_id) and ""]
    correct()
    for step in range(12):
        with contextlib.suppress(AdminError):
            chance.choice(events)()
        sender.results = RESULTS | {"bac_area_mm2": step + 1}
        sender.analyse()
        ris.next_replies = chance.choices(replies, k=20)
        sender.deliver()
        clock(chance.choice([0, 5]))
    ris.next_replies = [file_it] * 100
    for _ in range(3):
        clock(4000)
        sender.deliver()
    study, expected = sender.detail(), {}
    if study.findings:
        expected[study.patient_id, study.accession_number] = study.findings.bac_area_mm2
    assert {key: area for key, area in filed.items() if area} == expected


@pytest.fixture(scope="module")
def ehr(tmp_path_factory):
    with Ehr(tmp_path_factory.mktemp("ehr")) as server:
        yield server


@pytest.fixture
def system():
    """Each test has its own patients on the one server."""
    return uuid.uuid4().urn


@pytest.fixture
def charted(site, monkeypatch, ehr, system):
    issuer = mammogram(0).get("IssuerOfPatientID", "")
    sender = Sender(site, monkeypatch, ehr.peer(fhir={"patient_systems": {issuer: system}}))
    sender.results = RESULTS
    return sender


def chart(ehr, patient, kind):
    return ehr.find(kind, subject=f"Patient/{patient['id']}")


@one_database
def test_fhir_holds_one_report_through_a_lost_answer_a_correction_and_a_withdrawal(
    charted, ehr, system, clock, monkeypatch
):
    anna, kind = ehr.add_patient(system, "ANNA-ID"), type(destination_for(charted.site, charted.site.config.peers[0]))
    deliver, lost = kind.deliver, Outcome(Answer.LATER, "the connection broke off", unanswered=True)
    with monkeypatch.context() as losing:
        losing.setattr(kind, "deliver", lambda *arguments: deliver(*arguments) and lost)
        charted.run(mammogram(0, PatientName=AWKWARD_NAME, SpecificCharacterSet="ISO_IR 192"))
    clock(100)
    charted.deliver()
    (report,) = chart(ehr, anna, "DiagnosticReport")
    first = chart(ehr, anna, "Observation")
    assert report["status"] == "preliminary"
    assert {each["reference"] for each in report["result"]} == {f"Observation/{each['id']}" for each in first}
    assert len(ehr.find("Device")) == 1

    charted.results = RESULTS | {"recall": False, "density": None, "breasts": {"L": breast(2), "R": breast(2)}}
    charted.run(mammogram(1, PatientName=AWKWARD_NAME, SpecificCharacterSet="ISO_IR 192"))
    assert [each["status"] for each in chart(ehr, anna, "DiagnosticReport")] == ["corrected"]
    wrong = [each for each in chart(ehr, anna, "Observation") if each["status"] != "corrected"]
    assert {each["code"]["coding"][0]["code"]: each["status"] for each in wrong} == {"129715009": "entered-in-error"}
    assert "111005" not in str(chart(ehr, anna, "Observation")), "the recall no longer stands"

    charted.withdraw()
    left = [*chart(ehr, anna, "DiagnosticReport"), *chart(ehr, anna, "Observation")]
    assert [each["status"] for each in left] == ["entered-in-error"] * (1 + len(first))
    assert ehr.find("Patient", identifier=f"{system}|ANNA-ID") == [anna]


@one_database
def test_fhir_gives_the_second_woman_a_report_of_her_own(charted, ehr, system):
    anna, beth = ehr.add_patient(system, "ANNA-ID"), ehr.add_patient(system, "BETH-ID")
    charted.run(mammogram(0))
    charted.run(mammogram(0, BETH))
    assert [each["status"] for each in chart(ehr, anna, "DiagnosticReport")] == ["entered-in-error"]
    assert [each["status"] for each in chart(ehr, beth, "DiagnosticReport")] == ["preliminary"]


@one_database
def test_fhir_waits_for_a_patient_whom_the_server_does_not_know(charted, ehr, system, clock):
    charted.run(mammogram(0))
    assert [each.state for each in charted.detail().deliveries] == ["pending"]
    assert ehr.find("Patient", identifier=f"{system}|ANNA-ID") == []
    anna = ehr.add_patient(system, "ANNA-ID")
    clock(5)
    charted.deliver()
    assert len(chart(ehr, anna, "DiagnosticReport")) == 1
