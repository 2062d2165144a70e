"""What pynetdicom reads its socket through: large reads, and an object's bulk straight to its spool."""

import mmap
import socket
import struct
import time

from pynetdicom.transport import AssociationSocket

LARGEST_PDU = 64 << 20  # for senders that overrun the agreed length
_READ = 1 << 20
_TURN_SECONDS = 0.2  # then pynetdicom gets a PDU, which restarts its idle timer and lets it send

_PDU = struct.Struct(">BxI")  # type, length
_P_DATA = 4
_FRAGMENT = struct.Struct(">BxIIxB")  # as above, then the first fragment's length and message control header
_MORE_DATA = 0  # neither a command nor the last fragment


class BufferedSocket(AssociationSocket):
    """pynetdicom asks for each PDU's header and then for its body. It would copy every fragment five times."""

    _buffer = memoryview(b"")
    _start = _end = 0
    _in_pdu = False

    @property
    def ready(self) -> bool:
        return (self._start < self._end and self.socket is not None) or super().ready

    def recv(self, nr_bytes: int) -> bytearray:
        if not self._in_pdu:
            self._spool_fragments()
        taken = bytearray(self._peek(nr_bytes))
        self._start += len(taken)
        self._in_pdu = not self._in_pdu
        return taken

    def _spool_fragments(self) -> None:
        spool = getattr(self.assoc.dimse.message, "_data_set_file", None)
        if not spool or not self.assoc.dul.event_queue.empty():  # or these fragments would overtake an earlier one
            return
        until = time.monotonic() + _TURN_SECONDS
        while time.monotonic() < until and len(header := self._peek(_PDU.size)) == _PDU.size:
            kind, length = _PDU.unpack(header)
            if kind != _P_DATA or len(pdu := self._peek(_PDU.size + length)) < max(_PDU.size + length, _FRAGMENT.size):
                return
            if _FRAGMENT.unpack_from(pdu) != (_P_DATA, length, length - 4, _MORE_DATA):
                return
            spool.write(pdu[_FRAGMENT.size :])
            self._start += len(pdu)

    def _peek(self, size: int) -> memoryview:
        """The next bytes, or fewer if the peer has closed."""
        if self._end - self._start < size:
            if size > LARGEST_PDU:
                raise ConnectionError("the PDU is too long")
            held = self._buffer[self._start : self._end]
            if size > len(self._buffer):
                self._buffer = memoryview(mmap.mmap(-1, size + _READ, mmap.MAP_PRIVATE))
            self._buffer[: len(held)], self._start, self._end = held, 0, len(held)
            if not (connection := self.socket):
                raise ConnectionError("the connection is closed")
            while self._end < size and (count := connection.recv_into(self._buffer[self._end :])):
                self._end += count
            # Senders that write a PDU in pieces wait on our acknowledgements, which the kernel would delay by 40 ms.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        return self._buffer[self._start : min(self._start + size, self._end)]
