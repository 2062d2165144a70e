"""The file to which an object is written while it arrives."""

import contextlib
import errno
import hashlib
import os
import struct
import uuid
from io import FileIO
from pathlib import Path

from node.config import Limits
from node.store import Store

_MB = 1_000_000
_BLOCK_BYTES = 1 << 20
_BYTES_BETWEEN_DISK_CHECKS = 64 * _MB
# A DICOM file starts with a preamble, "DICM", and an element whose value is the length of the rest of the file meta.
_FILE_META_LENGTH = struct.Struct("<140xI")


class Spool:
    """Takes a DICOM file in pieces, writes it in blocks, and hashes its data set.

    Writing never raises. After an error `refusal` says why and the rest of the object is discarded, so that its sender
    can be given a proper status at the end.
    """

    def __init__(self, folder: Path, store: Store, limits: Limits) -> None:
        self.path = folder / uuid.uuid4().hex
        self.size = 0
        self.refusal: str | None = None
        self._store, self._limits = store, limits
        self._file: FileIO | None = None
        self._block = memoryview(bytearray(_BLOCK_BYTES))
        self._filled = 0
        self._hash = hashlib.sha256()
        self._unhashed_meta: int | None = None
        self._next_disk_check = 0

    @property
    def digest(self) -> str:
        """Return the SHA-256 of the data set, without the file meta, which the sender did not send."""
        return self._hash.hexdigest()

    def write(self, data: bytes | memoryview) -> None:
        self.size += len(data)
        rest = memoryview(data)
        while rest and not self.refusal:
            count = min(len(rest), _BLOCK_BYTES - self._filled)
            self._block[self._filled : self._filled + count] = rest[:count]
            self._filled += count
            rest = rest[count:]
            if self._filled == _BLOCK_BYTES:
                self.flush()

    def flush(self) -> None:
        """Write what has gathered. Call this when the whole object has arrived."""
        block, self._filled = self._block[: self._filled], 0
        if self.refusal:
            return
        try:
            self._check_limits()
            self._add_to_hash(block)
            self._append(block)
        except OSError as error:
            self.refusal = error.strerror or "the object could not be written"
            self.discard()

    def discard(self) -> None:
        """Close the file, and delete it unless it has been moved to the store."""
        if self._file:
            with contextlib.suppress(OSError):
                self._file.close()
        self.path.unlink(missing_ok=True)

    def _check_limits(self) -> None:
        if self.size > self._limits.max_object_mb * _MB:
            raise OSError(errno.EFBIG, f"larger than limits.max_object_mb ({self._limits.max_object_mb})")
        if self.size > self._next_disk_check:
            if self._store.free_bytes() < self._limits.min_free_mb * _MB + _BYTES_BETWEEN_DISK_CHECKS:
                raise OSError(errno.ENOSPC, "the node's disk is nearly full")
            self._next_disk_check += _BYTES_BETWEEN_DISK_CHECKS

    def _add_to_hash(self, block: memoryview) -> None:
        if self._unhashed_meta is None:
            self._unhashed_meta = _FILE_META_LENGTH.size + _FILE_META_LENGTH.unpack_from(block)[0]
        self._hash.update(block[self._unhashed_meta :])
        self._unhashed_meta = max(0, self._unhashed_meta - len(block))

    def _append(self, block: memoryview) -> None:
        self._file = self._file or FileIO(self.path, "x")
        start, rest = self._file.tell(), block
        while rest:
            rest = rest[self._file.write(rest) :]
        # Given for pages that are still dirty, this advice makes Linux start writing them and leaves them in the cache.
        # So the disk works while the rest arrives, and little is left for the fsync that precedes the answer.
        os.posix_fadvise(self._file.fileno(), start, len(block), os.POSIX_FADV_DONTNEED)
