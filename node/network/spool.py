"""Where an object is written while it arrives."""

import contextlib
import errno
import fcntl
import hashlib
import mmap
import os
import uuid
from io import FileIO
from pathlib import Path

from node.config import Limits
from node.store import Store

_MB = 1_000_000
_CHECK_EVERY = 64 * _MB
_BLOCK = 1 << 20
_META_WRITES = 3  # the preamble, the prefix and the file meta: pynetdicom's own, and no part of the content


class Spool:
    """Stands in for pynetdicom's temporary file, whose first write error would kill the association with no answer.

    Once there is a `refusal`, the rest of the object is discarded, and the sender gets a proper status at its end.
    """

    def __init__(self, folder: Path, store: Store, limits: Limits) -> None:
        self.path = folder / uuid.uuid4().hex
        self.name = str(self.path)
        self.file = self  # pynetdicom flushes through this attribute
        self.size = 0
        self.refusal: str | None = None
        self._store, self._limits = store, limits
        self._stream: FileIO | None = None
        self._block = memoryview(mmap.mmap(-1, _BLOCK, mmap.MAP_PRIVATE))  # aligned, as direct writes need
        self._hash = hashlib.sha256()
        self._filled = self._writes = self._meta_size = self._written = self._checked_to = 0

    def write(self, data: bytes) -> int:
        self._writes += 1
        self.size += len(data)
        if self._writes <= _META_WRITES:
            self._meta_size = self.size
        rest = memoryview(data)
        while rest and not self.refusal:
            count = min(len(rest), _BLOCK - self._filled)
            self._block[self._filled : self._filled + count] = rest[:count]
            self._filled, rest = self._filled + count, rest[count:]
            if self._filled == _BLOCK:
                self.write_out()
        return len(data)

    def write_out(self) -> None:
        """What has gathered. Call it once more when the whole object has arrived."""
        gathered, self._filled = self._block[: self._filled], 0
        if self.refusal:
            return
        try:
            self._check_limits()
            self._hash.update(gathered[max(0, self._meta_size - self._written) :])
            self._written += len(gathered)
            self._stream = self._stream or FileIO(self.path, "x")
            while gathered:
                # The object must reach the disk before it is acknowledged, so copying it into the page cache on the
                # way only costs time. Direct writes take whole blocks, and some file systems have none.
                with contextlib.suppress(OSError):
                    fcntl.fcntl(self._stream, fcntl.F_SETFL, os.O_DIRECT if len(gathered) == _BLOCK else 0)
                gathered = gathered[self._stream.write(gathered) :]
        except OSError as error:
            self.refusal = error.strerror or "the object could not be written"
            self.discard()

    def _check_limits(self) -> None:
        if self.size > self._limits.max_object_mb * _MB:
            raise OSError(errno.EFBIG, f"larger than limits.max_object_mb ({self._limits.max_object_mb})")
        if self.size > self._checked_to:
            if self._store.free_bytes() < self._limits.min_free_mb * _MB + _CHECK_EVERY:
                raise OSError(errno.ENOSPC, "the node's disk is nearly full")
            self._checked_to += _CHECK_EVERY

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    def tell(self) -> int:
        return self.size

    def seek(self, *_: int) -> int:
        raise NotImplementedError  # pydicom wants the method to exist, and does not call it

    def flush(self) -> None:
        """pynetdicom calls this after every fragment, which is too often to act on."""

    def close(self) -> None:
        if self._stream:
            self._stream.close()

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self.close()
        self.path.unlink(missing_ok=True)
