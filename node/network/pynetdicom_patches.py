"""Every change that the node makes to pynetdicom's insides.

pynetdicom has no public way to do these things, so pyproject.toml bounds its version, and
tests/node/test_pynetdicom_patches.py names what each patch relies on.

| Patch | Without it, pynetdicom |
|---|---|
| `receive_into` | Ends the association with no answer at the first error in writing an object |
| `_BufferedSocket` | Reads 4 KB at a time, and copies each fragment five times |
| `_PacedUpperLayer` | Queues a whole object in memory to send it, and starts its timers before it has gone |
| `_Messages` | Sends PDUs as large as the peer allows, and polls a thousand times a second while an object arrives |
| `replace_c_store` | Sends only whole data sets in a retrieval, and names the node as the Move Originator |
"""

import io
import mmap
import queue
import socket
import struct
import time
from collections.abc import Callable
from typing import Any

from pydicom import Dataset
from pynetdicom import Association, _config, dimse_messages
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dul import DULServiceProvider
from pynetdicom.events import Event
from pynetdicom.pdu_primitives import P_DATA
from pynetdicom.transport import AssociationSocket

from node.network.spool import Spool

_LARGEST_PDU = 64 << 20  # Some senders overrun the length that was agreed.
_READ_BYTES = 1 << 20
_BYPASS_SECONDS = 0.2  # After this long pynetdicom is given a PDU, which restarts its idle timer and lets it send.
_MESSAGE_WAIT_SECONDS = 0.05
_LARGEST_SENT_PDU = 256 << 10
_MOST_QUEUED_BYTES = 1 << 20

_PDU_HEADER = struct.Struct(">BxI")  # The PDU's type and length.
_FRAGMENT_HEADER = struct.Struct(">BxIIxB")  # The same, then the first fragment's length and message control header.
_P_DATA_TF = 4
_MORE_DATA = 0  # The control header of a fragment that is neither part of a command nor the last.


def patch(association: Association, timeout_seconds: float) -> None:
    """Patch an association whose connection has just opened."""
    wrapper = association.dul.socket
    assert wrapper and wrapper.socket
    wrapper.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    wrapper.socket.settimeout(timeout_seconds)
    # pynetdicom has already made these objects, and cannot be told which classes to make.
    wrapper.__class__ = _BufferedSocket
    association.dul.__class__ = _PacedUpperLayer
    association.dimse.__class__ = _Messages


def receive_into(new_spool: Callable[[], Spool]) -> None:
    """Have each object that this process receives written to a new spool as it arrives."""
    _config.STORE_RECV_CHUNKED_DATASET = True
    dimse_messages.NamedTemporaryFile = lambda **_: _SpoolFile(new_spool())  # type: ignore[assignment]


def arriving_spool(association: Association) -> Spool | None:
    """Return the spool of the object that is in mid-transfer, if one is."""
    message = association.dimse.message
    return _spool_of(message._data_set_file) if message else None


def received_spool(c_store: Event) -> Spool | None:
    """Return the spool that holds a C-STORE request's data set, if it has one."""
    return _spool_of(c_store.request._dataset_file)


def replace_c_store(association: Association, send: Callable[..., Dataset]) -> None:
    """Have a C-MOVE or C-GET call `send` for each data set that its handler yields."""
    association.send_c_store = send  # type: ignore[method-assign]


def _spool_of(file: object) -> Spool | None:
    return file.spool if isinstance(file, _SpoolFile) else None


class _SpoolFile(io.RawIOBase):
    """A spool, made to look like the temporary file that pynetdicom expects."""

    def __init__(self, spool: Spool) -> None:
        self.spool = spool
        self.name = str(spool.path)

    @property
    def file(self) -> "_SpoolFile":
        return self

    def write(self, data: Any) -> int:
        self.spool.write(data)
        return len(data)

    def tell(self) -> int:
        return self.spool.size


class _BufferedSocket(AssociationSocket):
    """Reads in large pieces, and passes the bulk of an object straight to its spool.

    pynetdicom calls `recv` twice for each PDU: for its header, and then for its body.
    """

    _buffer = memoryview(b"")
    _start = _end = 0
    _body_is_next = False

    @property
    def ready(self) -> bool:
        return (self._start < self._end and self.socket is not None) or super().ready

    def recv(self, nr_bytes: int) -> bytearray:
        if not self._body_is_next:
            self._spool_fragments()
        taken = bytearray(self._peek(nr_bytes))
        self._start += len(taken)
        self._body_is_next = not self._body_is_next
        return taken

    def _spool_fragments(self) -> None:
        spool = arriving_spool(self.assoc)
        # While pynetdicom still has an earlier PDU to handle, these fragments would overtake it.
        if not spool or not self.assoc.dul.event_queue.empty():
            return
        deadline = time.monotonic() + _BYPASS_SECONDS
        while time.monotonic() < deadline and (pdu := self._peek_middle_fragment()):
            spool.write(pdu[_FRAGMENT_HEADER.size :])
            self._start += len(pdu)

    def _peek_middle_fragment(self) -> memoryview | None:
        """Return the next PDU if all that it holds is one fragment of a data set, and not the last."""
        header = self._peek(_PDU_HEADER.size)
        if len(header) < _PDU_HEADER.size:
            return None
        pdu_type, length = _PDU_HEADER.unpack(header)
        size = _PDU_HEADER.size + length
        if pdu_type != _P_DATA_TF or size < _FRAGMENT_HEADER.size:
            return None
        pdu = self._peek(size)
        if len(pdu) < size or _FRAGMENT_HEADER.unpack_from(pdu) != (_P_DATA_TF, length, length - 4, _MORE_DATA):
            return None
        return pdu

    def _peek(self, size: int) -> memoryview:
        """Return the next bytes without consuming them. There are fewer only if the peer has closed."""
        if self._end - self._start < size:
            self._fill(size)
        return self._buffer[self._start : min(self._start + size, self._end)]

    def _fill(self, size: int) -> None:
        if size > _LARGEST_PDU:
            raise ConnectionError("the PDU is too long")
        if not (connection := self.socket):
            raise ConnectionError("the connection is closed")
        unread = self._buffer[self._start : self._end]
        if size > len(self._buffer):
            # Mapped memory costs nothing until it is written, so a peer cannot take any just by announcing a length.
            self._buffer = memoryview(mmap.mmap(-1, size + _READ_BYTES, mmap.MAP_PRIVATE))
        self._buffer[: len(unread)] = unread
        self._start, self._end = 0, len(unread)
        while self._end < size and (count := connection.recv_into(self._buffer[self._end :])):
            self._end += count
        # Senders that write a PDU in pieces wait on our acknowledgements, which the kernel would delay by 40 ms.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


class _PacedUpperLayer(DULServiceProvider):
    def send_pdu(self, primitive: Any) -> None:
        """Wait for the socket, so that memory stays flat and the wait for an answer begins after the last byte."""
        if isinstance(primitive, P_DATA):
            most_queued = _MOST_QUEUED_BYTES // self.assoc.dimse.maximum_pdu_size
            while self.to_provider_queue.qsize() > most_queued:
                if not self.is_alive():
                    return
                time.sleep(0.001)
            self._idle_timer.restart()  # A peer that is waiting for our answers is not idle.
        super().send_pdu(primitive)


class _Messages(DIMSEServiceProvider):
    @property
    def maximum_pdu_size(self) -> int:
        peers_limit = super().maximum_pdu_size  # 0 means that it has none.
        return min(peers_limit, _LARGEST_SENT_PDU) if peers_limit else _LARGEST_SENT_PDU

    def get_msg(self, block: bool = False) -> Any:
        """While an object arrives, sleep until it is whole. Polling would keep interrupting the threads that read."""
        if block or not arriving_spool(self.assoc):
            return super().get_msg(block)
        try:
            return self.msg_queue.get(timeout=_MESSAGE_WAIT_SECONDS)
        except queue.Empty:
            return None, None
