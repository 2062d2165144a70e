"""A disk that can fill and a clock that can step, neither of which touches the rest of the machine."""

import contextlib
import os
import shutil
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Self


class Disk:
    """A file system in memory, mounted on a folder. That needs root."""

    def __init__(self, folder: Path, megabytes: int = 4000) -> None:
        self.folder, self._size = folder, f"size={megabytes}m"

    def _mount(self, options: str) -> None:
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", self.folder], check=True)

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True)
        self._mount(f"{self._size},mode=700")
        return self

    def __exit__(self, *_: object) -> None:
        subprocess.run(["umount", "--lazy", self.folder], check=True)

    @contextlib.contextmanager
    def full(self) -> Iterator[None]:
        filler = self.folder / "filler"
        self._mount(f"remount,size={shutil.disk_usage(self.folder).used + 100_000_000}")
        with contextlib.suppress(OSError), filler.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(1 << 16))
        try:
            yield
        finally:
            self._mount(f"remount,{self._size}")
            filler.unlink()


@contextlib.contextmanager
def read_only(folder: Path) -> Iterator[None]:
    """Make a folder read-only even for root, which its mode cannot do. This needs root."""
    subprocess.run(["mount", "--bind", "-o", "ro", folder, folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


class Clock:
    """The wall clock of the Python processes that are started with `env`."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "clock"
        self._path.write_bytes(struct.pack("d", 0))
        search = [str(Path(__file__).with_name("stepped_clock")), *filter(None, [os.environ.get("PYTHONPATH")])]
        self.env = {"STEPPED_CLOCK": str(self._path), "PYTHONPATH": os.pathsep.join(search)}

    def set(self, offset_seconds: float) -> None:
        with self._path.open("r+b") as file:
            file.write(struct.pack("d", offset_seconds))
