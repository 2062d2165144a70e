"""Which studies `analyse` has finished, and from what, so that the next run can skip them."""

import fcntl
import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from node.site import StartError


def fingerprint(files: Iterable[Path], settings: str) -> str:
    """A file counts by its name, size and time of last change, so that a rerun need not read its pixels."""
    stated = sorted((path.name, status.st_size, status.st_mtime_ns) for path in files for status in [path.stat()])
    return hashlib.sha256(ascii((stated, settings)).encode()).hexdigest()[:32]


class ProgressFile:
    """Lines are only added, and a study's last line counts. One that a kill has cut short matches nothing."""

    def __init__(self, file: TextIO) -> None:
        """`file` is open to read and append. It stays locked until it is closed."""
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise StartError(f"Another run is writing to {Path(file.name).parent}. Give each its own --out.") from error
        file.seek(0)
        self._file = file
        self._finished = {uid: made_from for uid, _, made_from in (line.strip().partition(" ") for line in file)}

    def is_finished(self, uid: str, made_from: str) -> bool:
        return self._finished.get(uid) == made_from

    def begin(self, uid: str) -> None:
        self._add(uid)

    def finish(self, uid: str, made_from: str) -> None:
        self._add(f"{uid} {made_from}")

    def _add(self, line: str) -> None:
        self._file.write(f"\n{line}")  # The break comes first, so that a line never joins one that was cut short.
        self._file.flush()
