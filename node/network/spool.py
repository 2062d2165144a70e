"""Where an object is written while it arrives."""

import contextlib
import errno
import hashlib
import uuid
from pathlib import Path
from typing import BinaryIO

from node.config import Limits
from node.store import Store

_MB = 1_000_000
_CHECK_EVERY = 64 * _MB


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
        self._stream: BinaryIO | None = None
        self._hash = hashlib.sha256()
        self._checked_to = 0
        self._meta_writes = (
            3  # the preamble, the prefix and the file meta: pynetdicom's own, and no part of the content
        )

    def write(self, data: bytes) -> int:
        if not self.refusal:
            try:
                self._write(data)
            except OSError as error:
                self.refusal = error.strerror or "the object could not be written"
                self.discard()
        return len(data)

    def _write(self, data: bytes) -> None:
        self.size += len(data)
        if self.size > self._limits.max_object_mb * _MB:
            raise OSError(errno.EFBIG, f"larger than limits.max_object_mb ({self._limits.max_object_mb})")
        if self.size > self._checked_to:
            if self._store.free_bytes() < self._limits.min_free_mb * _MB + _CHECK_EVERY:
                raise OSError(errno.ENOSPC, "the node's disk is nearly full")
            self._checked_to += _CHECK_EVERY
        self._stream = self._stream or self.path.open("xb", buffering=0)
        rest = memoryview(data)
        while rest:
            rest = rest[self._stream.write(rest) :]
        if self._meta_writes:
            self._meta_writes -= 1
        else:
            self._hash.update(data)

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    def tell(self) -> int:
        return self.size

    def seek(self, *_: int) -> int:
        raise NotImplementedError  # pydicom wants the method to exist, and does not call it

    def flush(self) -> None:
        """Nothing is buffered."""

    def close(self) -> None:
        if self._stream:
            self._stream.close()

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self.close()
        self.path.unlink(missing_ok=True)
