"""The receiver under bad and excessive input, with no workers."""

import hashlib
import random
import socket
import struct
import time
from collections import Counter
from io import BytesIO
from itertools import pairwise

import pytest
from pydicom import dcmread, uid
from pynetdicom import AE, build_context
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import encode
from pynetdicom.pdu import P_DATA_TF
from sqlalchemy import select

from benchmarks.rig.images import copy_study, write_volume
from benchmarks.rig.ledgers import fill
from benchmarks.rig.nodes import MODALITY, Node, dcmtk, storescu
from benchmarks.rig.processes import LOOPBACK, memory_mb, until
from mammography.images.views import FOR_PRESENTATION
from mammography.reports.context import item
from node.ledger.schema import objects
from node.network.contexts import STUDY_ROOT
from tests.making import ABSENT, image


@pytest.fixture(scope="module")
def receiver(tmp_path_factory):
    limits = {"max_object_mb": 400, "max_associations": 3, "min_free_mb": 10}
    folder = tmp_path_factory.mktemp("receiver")
    with Node(
        folder, [MODALITY | {"ae_title": "VIEWER", "allow": ["query"]}], workers={"local": False}, limits=limits
    ) as node:
        yield node
    assert "Traceback" not in node.log


def associate(node, *contexts, title="MODALITY"):
    contexts = contexts or [build_context(FOR_PRESENTATION, uid.ExplicitVRLittleEndian)]
    return AE(title).associate(LOOPBACK, node.port, list(contexts), ae_title="MAMMONODE")


def store(node, dataset):
    association = associate(node, build_context(dataset.SOPClassUID, uid.ExplicitVRLittleEndian))
    try:
        return association.send_c_store(dataset)
    finally:
        association.release()


def fragments(dataset, size):
    request, message = C_STORE(), C_STORE_RQ()
    request.MessageID, request.Priority, request.DataSet = 2, 0, BytesIO(encode(dataset, False, True))
    request.AffectedSOPClassUID, request.AffectedSOPInstanceUID = dataset.SOPClassUID, dataset.SOPInstanceUID
    message.primitive_to_message(request)
    return list(message.encode_msg(1, size))


def incoming(node):
    return list(node.site.config.data_dir.glob("incoming/*/*"))


def test_a_volume_is_stored_without_being_read_into_memory_and_a_larger_one_is_refused(receiver, tmp_path):
    before = memory_mb(receiver.pid, "VmHWM")
    receiver.send([write_volume(tmp_path / "a.dcm", 300)])
    refused = storescu(receiver.port, [write_volume(tmp_path / "a.dcm", 420)], "-v", check=False)
    assert "OutOfResources" in refused.stdout + refused.stderr
    assert "max_object_mb" in receiver.log
    assert memory_mb(receiver.pid, "VmHWM") - before < 60
    assert incoming(receiver) == []


@pytest.mark.parametrize("seed", range(8))
def test_objects_are_stored_byte_for_byte_however_they_are_cut_up(receiver, seed):
    """Fragments of any size, several to a PDU, in any TCP segments, and the next object without waiting."""
    rng, stream, sent = random.Random(seed), b"", {}
    for _ in range(2):
        dataset = image(SOPInstanceUID=uid.generate_uid(), PixelData=rng.randbytes(2 * rng.randrange(1, 1_300_000)))
        sent[dataset.SOPInstanceUID] = encode(dataset, False, True)
        pieces = fragments(dataset, rng.choice([1000, 16384, 131072, 3 << 20]))
        while pieces:
            first = pieces.pop(0)
            if pieces and rng.random() < 0.2:
                first.presentation_data_value_list.extend(pieces.pop(0).presentation_data_value_list)
            stream += P_DATA_TF(first).encode()
    association = associate(receiver)
    cuts = [0, *sorted(rng.sample(range(len(stream)), 50)), len(stream)]
    for start, stop in pairwise(cuts):
        association.dul.socket.send(stream[start:stop])
    query = select(objects).where(objects.c.sop_instance_uid.in_(sent))
    until(lambda: len(receiver.rows(query)) == 2, "both objects")
    association.release()
    for row in receiver.rows(query):
        stored, content = receiver.site.store.path(row.path).read_bytes(), sent[row.sop_instance_uid]
        assert stored[144 + int.from_bytes(stored[140:144], "little") :] == content
        assert row.size == len(stored)
        assert row.digest == hashlib.sha256(content).hexdigest()


def test_a_full_disk_answers_a700_before_it_is_full(tmp_path):
    with Node(tmp_path, workers={"local": False}, limits={"min_free_mb": 10**9}) as node:
        answer = store(node, image())
        assert answer.Status == 0xA700
        assert answer.ErrorComment == "the node's disk is nearly full"
        assert node.rows(select(objects)) == []


def test_uids_are_never_paths_and_private_classes_are_taken(receiver):
    for study_uid in ("../../escape", ABSENT):
        assert store(receiver, image(StudyInstanceUID=study_uid)).Status == 0xC000
    assert store(receiver, image(SOPClassUID="1.2.3.4.5.6", SOPInstanceUID="1.2.3.4.5.7")).Status == 0
    assert not list(receiver.config_path.parent.parent.rglob("*escape*"))


def test_lossless_is_chosen_over_lossy(receiver):
    association = associate(
        receiver,
        build_context(FOR_PRESENTATION, [uid.JPEGBaseline8Bit, uid.JPEGLSLossless, uid.ImplicitVRLittleEndian]),
    )
    association.release()
    assert association.accepted_contexts[0].transfer_syntax == [uid.JPEGLSLossless]


def test_bare_connections_take_no_place_and_the_limit_refuses_quickly(receiver):
    idle = [socket.create_connection((LOOPBACK, receiver.port)) for _ in range(20)]
    idle[0].sendall(b"GET / HTTP/1.0\r\n\r\n")
    with socket.create_connection((LOOPBACK, receiver.port), 10) as greedy:
        greedy.sendall(struct.pack(">BBI", 1, 0, 2**32 - 1))
        assert greedy.recv(100) == b""
    associations = []
    until(
        lambda: associations.append(associate(receiver)) or sum(each.is_established for each in associations) == 3,
        "three places",
    )
    assert associate(receiver).is_rejected
    for each in associations:
        each.release()
    for each in idle:
        each.close()
    until(
        lambda: (
            not dcmtk(
                "echoscu", "-aet", "MODALITY", "-aec", "MAMMONODE", LOOPBACK, receiver.port, check=False
            ).returncode
        ),
        "a place",
    )


def test_a_study_stays_open_in_mid_transfer_and_a_broken_transfer_leaves_nothing(receiver, study, tmp_path):
    study_uid, paths = copy_study(study[:2], tmp_path)
    association = associate(receiver)
    assert association.send_c_store(paths[0]).Status == 0
    for fragment in fragments(dcmread(paths[1]), 16384)[:80]:
        association.dul.socket.send(P_DATA_TF(fragment).encode())
    first_hold = receiver.study(study_uid).busy_until
    until(
        lambda: time.time() > first_hold + 0.5 or receiver.study(study_uid).state != "receiving",
        "the first hold to pass",
    )
    assert receiver.study(study_uid).state == "receiving"
    assert len(incoming(receiver)) == 1
    association.abort()
    until(lambda: receiver.study(study_uid).state == "queued" and not incoming(receiver), "the study to complete")
    assert len(receiver.rows(select(objects).where(objects.c.study_id == receiver.study(study_uid).id))) == 1


@pytest.mark.parametrize("missing", [0, 100], ids=["between fragments", "within one"])
def test_a_sender_that_has_stalled_does_not_hold_up_a_stop(tmp_path, study, missing):
    with Node(tmp_path, workers={"local": False}) as node:
        stream = b"".join(P_DATA_TF(each).encode() for each in fragments(dcmread(study[0]), 16384)[:80])
        association = associate(node)
        association.dul.socket.send(stream[: len(stream) - missing])
        until(lambda: incoming(node), "the object to begin")
        assert node.stop() == 0
    association.abort()


def test_a_long_find_can_be_cancelled(receiver):
    fill(receiver.site, 1500)
    association = associate(receiver, build_context(STUDY_ROOT[0]), title="VIEWER")
    statuses = Counter()
    for status, _ in association.send_c_find(item(QueryRetrieveLevel="STUDY", PatientID="*"), STUDY_ROOT[0], msg_id=5):
        if not statuses:
            association.send_c_cancel(5, association.accepted_contexts[0].context_id)
        statuses[status.Status] += 1
    association.release()
    assert statuses[0xFE00] == 1
    assert statuses[0xFF00] < 1500
