"""Servers as child processes, and the ports that they listen on."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

LOOPBACK = "127.0.0.1"
T = TypeVar("T")

# These lie below the ports of outgoing connections, one of which could take a port while its server is down.
_PORTS = range(20000, 32000)
_PORTS_IN_A_BLOCK = 100
_reservations: list[socket.socket] = []


def _reserved_ports() -> Iterator[int]:
    """Yield ports that no other test process will be given.

    A block of ports is reserved by binding a socket name, which the kernel frees when the process ends.
    """
    for first in _PORTS[::_PORTS_IN_A_BLOCK]:
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0mammonode-test-ports-{first}")
        except OSError:
            reservation.close()
            continue
        _reservations.append(reservation)
        yield from range(first, first + _PORTS_IN_A_BLOCK)


_unused_ports = _reserved_ports()


def free_port() -> int:
    for port in _unused_ports:
        with contextlib.suppress(OSError), socket.create_server((LOOPBACK, port)):
            return port
    raise OSError("no port is free")


def until(condition: Callable[[], T | None], what: str, seconds: float = 90, every: float = 0.02) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(every)
    return result


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def memory_mb(pid: int, field: str = "VmRSS") -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def cpu_seconds(pid: int) -> float:
    """Return the user and system time that a process has used, in all its threads."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Process:
    """A server that can be stopped and started again, with its output in one file."""

    stop_signal = signal.SIGTERM

    def __init__(self, command: Sequence[object], log: Path, port: int | None = None, **options: Any) -> None:
        self.command, self.log_path, self.port, self._options = list(map(str, command)), log, port, options
        self.popen: subprocess.Popen[bytes] | None = None
        log.parent.mkdir(parents=True, exist_ok=True)

    @property
    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    @property
    def pid(self) -> int:
        assert self.popen
        return self.popen.pid

    def ready(self) -> bool:
        return not self.port or listening(self.port)

    def start(self) -> Self:
        with self.log_path.open("ab") as log:
            self.popen = popen = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self._options
            )
        until(lambda: popen.poll() is not None or self.ready(), f"{self.command[0]} to start")
        if popen.poll() is not None:
            raise RuntimeError(f"{self.command[0]} did not start:\n{self.log[-2000:]}")
        return self

    def stop(self, number: int | None = None) -> int | None:
        if not self.popen:
            return None
        self.popen.send_signal(number or self.stop_signal)
        try:
            return self.popen.wait(30)
        finally:
            self.popen.kill()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()
