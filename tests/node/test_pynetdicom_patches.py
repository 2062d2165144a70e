"""These fail when a new pynetdicom no longer has what node/network/pynetdicom_patches.py relies on."""

import hashlib
import inspect

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pynetdicom import AE, Association, _config, dimse_messages, evt
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import DIMSEMessage
from pynetdicom.dul import DULServiceProvider
from pynetdicom.service_class import QueryRetrieveServiceClass

from benchmarks.rig.images import write_volume
from benchmarks.rig.nodes import dcmtk
from benchmarks.rig.processes import LOOPBACK, free_port
from mammography.images.views import TOMOSYNTHESIS
from node.config import Limits
from node.network import pynetdicom_patches
from node.network.spool import Spool
from node.network.transport import tune
from node.store import Store

# Each patch, and the names that some function of pynetdicom must use for that patch to take effect.
RELIED_ON = [
    ("receive_into", DIMSEMessage, "decode_msg", {"STORE_RECV_CHUNKED_DATASET", "NamedTemporaryFile"}),
    ("arriving_spool", DIMSEMessage, "decode_msg", {"_data_set_file"}),
    ("arriving_spool", DIMSEServiceProvider, "receive_primitive", {"message", "decode_msg"}),
    ("received_spool", DIMSEMessage, "message_to_primitive", {"_data_set_file", "_dataset_file"}),
    ("_BufferedSocket", DULServiceProvider, "_is_transport_event", {"ready"}),
    ("_BufferedSocket", DULServiceProvider, "_read_pdu_data", {"recv", "event_queue"}),
    ("_PacedUpperLayer", DULServiceProvider, "send_pdu", {"to_provider_queue"}),
    ("_PacedUpperLayer", DULServiceProvider, "idle_timer_expired", {"_idle_timer"}),
    ("_Messages", DIMSEServiceProvider, "send_msg", {"maximum_pdu_size", "send_pdu"}),
    ("_Messages", DIMSEServiceProvider, "get_msg", {"msg_queue"}),
    ("_Messages", Association, "_run_reactor", {"get_msg"}),
    ("replace_c_store", QueryRetrieveServiceClass, "_get_scp", {"send_c_store"}),
    ("replace_c_store", QueryRetrieveServiceClass, "_move_scp", {"send_c_store"}),
]


def new_spool(folder):
    return Spool(folder, Store(folder), Limits(min_free_mb=10))


@pytest.mark.parametrize(("patch", "owner", "method", "names"), RELIED_ON)
def test_pynetdicom_still_has_what_a_patch_relies_on(patch, owner, method, names):
    where = f"{owner.__name__}.{method}"
    assert hasattr(owner, method), f"pynetdicom has no {where}: rework {patch}"
    missing = names - set(inspect.getattr_static(owner, method).__code__.co_names)
    assert not missing, f"pynetdicom's {where} no longer uses {missing}: rework {patch}"


def test_pynetdicom_still_reads_a_pdu_in_two_calls():
    calls = inspect.getsource(DULServiceProvider._read_pdu_data).count(".recv(")
    assert calls == 2, "_BufferedSocket expects one call for a PDU's header and one for its body"


def test_the_bulk_of_an_object_bypasses_pynetdicom(tmp_path, monkeypatch):
    monkeypatch.setattr(_config, "STORE_RECV_CHUNKED_DATASET", _config.STORE_RECV_CHUNKED_DATASET)
    monkeypatch.setattr(dimse_messages, "NamedTemporaryFile", dimse_messages.NamedTemporaryFile)
    pynetdicom_patches.receive_into(lambda: new_spool(tmp_path))
    decoded_pdus, sizes = [], []

    def on_store(event):
        spool = pynetdicom_patches.received_spool(event)
        sizes.append(spool.size)
        spool.discard()
        return 0

    handlers = [
        (evt.EVT_CONN_OPEN, lambda event: tune(event.assoc)),
        (evt.EVT_PDU_RECV, decoded_pdus.append),
        (evt.EVT_C_STORE, on_store),
    ]
    ae, port = AE(), free_port()
    ae.add_supported_context(TOMOSYNTHESIS)
    server = ae.start_server((LOOPBACK, port), block=False, evt_handlers=handlers)
    try:
        dcmtk("storescu", "--required", LOOPBACK, port, write_volume(tmp_path / "volume.dcm", megabytes=8))
    finally:
        server.shutdown()
    assert sizes[0] > 8_000_000
    assert len(decoded_pdus) < 100, "of the 490 that were sent"


@given(meta=st.binary(), data_set=st.binary(), piece=st.integers(1, 400), block=st.integers(144, 400))
def test_a_spool_hashes_the_data_set_alone_however_the_file_is_cut_up(tmp_path_factory, meta, data_set, piece, block):
    file = bytes(128) + b"DICM\2\0\0\0UL\4\0" + len(meta).to_bytes(4, "little") + meta + data_set
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("node.network.spool._BLOCK_BYTES", block)
        spool = new_spool(tmp_path_factory.getbasetemp())
        for start in range(0, len(file), piece):
            spool.write(file[start : start + piece])
        spool.flush()
    written = spool.path.read_bytes()
    spool.discard()
    assert written == file
    assert spool.digest == hashlib.sha256(data_set).hexdigest()
