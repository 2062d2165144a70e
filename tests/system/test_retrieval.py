"""Long and slow transfers, and errors in the DICOM services. The node runs in this process, with short timeouts."""

import time
import tracemalloc

import pytest
from pydicom import uid
from pynetdicom import AE, _config, build_context, dimse_messages, evt

from benchmarks.rig.images import write_volume
from benchmarks.rig.nodes import MODALITY, dcmtk, storescu
from benchmarks.rig.processes import LOOPBACK, Process, free_port
from mammography.images.header import read_header
from mammography.reports.context import item
from node.admin import actions, audit
from node.config import Config
from node.ledger import intake, search
from node.network import queries, transport
from node.network.contexts import STUDY_ROOT
from node.network.listener import Listener
from node.site import Site
from tests.making import saved
from tests.node.clinic import BETH, STUDY, Clinic, mammogram
from tests.system.archives import Archive

VIEWER = {"ae_title": "VIEWER", "host": LOOPBACK, "allow": ["query"]}


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """A listener sets pynetdicom's switches for its whole process, so they are put back afterwards."""
    for name in ("STORE_RECV_CHUNKED_DATASET", "STORE_SEND_CHUNKED_DATASET"):
        monkeypatch.setattr(_config, name, getattr(_config, name))
    monkeypatch.setattr(dimse_messages, "NamedTemporaryFile", dimse_messages.NamedTemporaryFile)
    listeners = []

    def start(*peers):
        settings = {"data_dir": tmp_path / "data", "port": free_port(), "limits": {"min_free_mb": 10}}
        site = Site.open(Config(**settings, peers=[MODALITY, VIEWER, *peers]))
        listeners.append(Listener(site))
        _config.STORE_RECV_CHUNKED_DATASET = False  # until something is to be sent to the node itself
        return site

    yield start
    for listener in listeners:
        listener.stop()


def keep(site, path):
    _config.STORE_RECV_CHUNKED_DATASET = True
    try:
        return storescu(site.config.port, [path], "-v", check=False)
    finally:
        _config.STORE_RECV_CHUNKED_DATASET = False


def move(site, study_uid, to):
    """The last status, and whether the association could then be released."""
    association = AE("VIEWER").associate(LOOPBACK, site.config.port, [build_context(STUDY_ROOT[1])], "MAMMONODE")
    association.dimse_timeout = association.network_timeout = 300
    query = item(QueryRetrieveLevel="STUDY", StudyInstanceUID=study_uid)
    *_, (last, _) = association.send_c_move(query, to, STUDY_ROOT[1])
    time.sleep(0.05)  # an abort would follow at once
    association.release()
    return last.Status, association.is_released


def test_a_move_that_outlasts_every_timeout_succeeds_in_the_requesters_name(serve, tmp_path, monkeypatch):
    for name in ("ANSWER_SECONDS", "NETWORK_SECONDS"):
        monkeypatch.setattr(transport, name, 3)
    volume = write_volume(tmp_path / "volume.dcm", 40)
    with Archive("SLOW", [(evt.EVT_DATA_RECV, lambda event: time.sleep(len(event.data) / 10e6))]) as slow:
        site = serve(slow.peer())
        keep(site, volume)
        assert move(site, read_header(volume).study_instance_uid, "SLOW") == (0, True)
    assert [each.MoveOriginatorApplicationEntityTitle for each in slow.requests] == ["VIEWER"]


def test_a_moved_object_is_not_held_in_memory(serve, tmp_path):
    port, volume = free_port(), write_volume(tmp_path / "volume.dcm", 100)
    site = serve({"ae_title": "SINK", "host": LOOPBACK, "port": port})
    keep(site, volume)
    with Process(["/usr/bin/storescp", "--ignore", "-pdu", 131072, port], tmp_path / "sink.log", port):
        tracemalloc.start()
        status, _ = move(site, read_header(volume).study_instance_uid, "SINK")
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert status == 0
    assert peak < 20e6


def test_withdraw_lists_the_outputs_that_a_peer_has_retrieved(serve, monkeypatch):
    with Archive("READER") as reader:
        clinic = Clinic(serve(reader.peer()), monkeypatch)
        clinic.run(mammogram(0))
        assert move(clinic.site, STUDY, "READER")[0] == 0
    assert "READER already holds 2 objects" in actions.withdraw(clinic.site, STUDY, "admin")


def test_an_unexpected_error_in_a_handler_is_logged_and_audited(serve, tmp_path, monkeypatch, caplog):
    site = serve()
    for module, name in ((intake, "admit"), (search, "matches"), (search, "to_retrieve")):
        monkeypatch.setattr(module, name, lambda *_: {}["SECRET"])
    assert keep(site, saved(mammogram(0), tmp_path / "image.dcm")).returncode
    for program in ("findscu", "getscu"):
        keys = ["-k", "QueryRetrieveLevel=STUDY", "-k", f"StudyInstanceUID={uid.generate_uid()}"]
        dcmtk(program, "-S", "-aet", "VIEWER", "-aec", "MAMMONODE", *keys, LOOPBACK, site.config.port, check=False)
    expected = {f"a {service}: an internal error (KeyError)" for service in ("C-STORE", "C-FIND", "C-GET")}
    assert {each.detail for each in Clinic(site, monkeypatch).events("refused")} == expected
    assert sum(each.name == "mammonode" and each.levelname == "ERROR" for each in caplog.records) == 3


@pytest.mark.parametrize("level", search.LEVELS)
def test_a_query_and_a_retrieval_name_their_patients_in_the_audit_trail(serve, tmp_path, monkeypatch, level):
    monkeypatch.setattr(queries, "_PAGE", 1)
    site = serve()
    Clinic(site, monkeypatch).send(mammogram(0), mammogram(1), mammogram(2, BETH, StudyInstanceUID="1.2.4"))
    caller = ("-P", "-aet", "VIEWER", "-aec", "MAMMONODE", LOOPBACK, site.config.port)
    for patient_id in ("*", "BETH-ID", "NOBODY"):
        dcmtk("findscu", "-k", f"QueryRetrieveLevel={level}", "-k", f"PatientID={patient_id}", *caller)
    dcmtk("getscu", "-od", tmp_path, "-k", "QueryRetrieveLevel=PATIENT", "-k", "PatientID=ANNA-ID", *caller)
    entries = audit.search(site, "test", audit.Filter(person="VIEWER"))[::-1]
    assert [(each.action, *(patient.patient_id for patient in each.patients)) for each in entries] == [
        ("queried", "ANNA-ID", "BETH-ID"),
        ("queried", "BETH-ID"),
        ("queried",),
        ("retrieved", "ANNA-ID"),
    ]
