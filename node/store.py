"""Files under data_dir. Names are random, so that nothing a sender writes becomes a path."""

import errno
import hashlib
import os
import shutil
import time
import uuid
from pathlib import Path

from mammography.images.header import Header
from node.ledger.records import StoredFile

_ROOM_BYTES = 20_000_000  # This is enough for one revision's outputs.


class Store:
    def __init__(self, data_dir: Path) -> None:
        self.root = data_dir
        self._folders: set[Path] = set()

    def path(self, name: str) -> Path:
        return self.root / name

    def has(self, name: str) -> bool:
        return self.path(name).exists()

    def probe(self, *names: str) -> None:
        """Raise OSError unless outputs can be written, and the folders of these files read."""
        if self.free_bytes() < _ROOM_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self.remove(self.write(b"probe", ".probe"))
        for folder in {self.path(name).parent for name in names}:
            os.scandir(folder).close()

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.root).free

    def keep(self, temporary: Path) -> str:
        """Move a finished file in. It is durable when this returns."""
        target = self._new_path(".dcm")
        _sync(temporary)
        temporary.rename(target)
        _sync(target.parent)
        return str(target.relative_to(self.root))

    def write(self, content: bytes, suffix: str = ".dcm") -> str:
        target = self._new_path(suffix)
        try:
            target.write_bytes(content)
            _sync(target)
        except OSError:
            target.unlink(missing_ok=True)
            raise
        _sync(target.parent)
        return str(target.relative_to(self.root))

    def write_output(self, header: Header, content: bytes) -> StoredFile:
        return StoredFile(header, self.write(content), hashlib.sha256(content).hexdigest(), len(content))

    def remove(self, *names: str) -> None:
        for name in names:
            self.path(name).unlink(missing_ok=True)

    def _new_path(self, suffix: str) -> Path:
        folder = self.root / "objects" / time.strftime("%Y%m%d", time.gmtime())
        if folder not in self._folders or not folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
            _sync(folder.parent)
            _sync(self.root)
            self._folders.add(folder)
        return folder / f"{uuid.uuid4().hex}{suffix}"


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
