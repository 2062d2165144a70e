"""Start the local workers and the console, replace those that die or freeze, and stop them."""

import contextlib
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from node.jobs.heartbeat import worker_name
from node.ledger import leases, roster
from node.ledger.database import LedgerAccessError
from node.ledger.states import Queue
from node.logs import log
from node.site import Site

FROZEN_SECONDS = 45
STOP_SECONDS = 6
_STEADY_SECONDS = 20


@dataclass
class _Child:
    name: str
    arguments: list[str]
    has_heartbeat: bool
    process: subprocess.Popen[bytes] | None = None
    started_at: float = 0
    failed_starts: int = 0
    last_beat: float | None = None
    silent_rounds: int = 0


class Supervisor:
    ROUND_SECONDS = 0.5

    def __init__(self, site: Site, config_path: Path) -> None:
        self._site, config = site, ["--config", str(config_path.resolve())]
        self._children: list[_Child] = []
        if site.config.workers.local:
            for queue in Queue:
                self._children.append(
                    _Child(f"{queue} worker", ["workers", *config, "--queue", queue], has_heartbeat=True)
                )
        # The console has a process of its own, so that pages never compete with intake for the interpreter.
        self._children.append(_Child("console", ["node", *config, "console"], has_heartbeat=False))

    def watch(self) -> None:
        for child in self._children:
            if child.process is None:
                if time.monotonic() >= child.started_at:
                    self._start(child)
            elif child.process.poll() is not None:
                self._after_exit(child, child.process)
            elif child.has_heartbeat and self._frozen(child, child.process):
                log.error("The %s has stopped answering, and is being replaced", child.name)
                child.process.kill()

    def _start(self, child: _Child) -> None:
        command = [sys.executable, "-m", *child.arguments, "--supervised"]
        # It exits when this pipe closes. Its own session keeps Ctrl-C from reaching it.
        child.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
        )
        child.started_at, child.last_beat, child.silent_rounds = time.monotonic(), None, 0

    def _after_exit(self, child: _Child, process: subprocess.Popen[bytes]) -> None:
        never_ready = child.last_beat is None and time.monotonic() - child.started_at < _STEADY_SECONDS
        child.failed_starts = child.failed_starts + 1 if never_ready and process.returncode > 0 else 0
        pause = min(60, 2**child.failed_starts - 1)
        log.error("The %s ended with status %d; another starts in %d s", child.name, process.returncode, pause)
        child.process, child.started_at = None, time.monotonic() + pause
        self._release(process, its_fault=True)

    def _frozen(self, child: _Child, process: subprocess.Popen[bytes]) -> bool:
        """Count only the rounds in which the ledger answered, so that an outage is not taken for a frozen worker."""
        with self._site.ledger.read() as connection:
            beat = roster.last_beat(connection, worker_name(process.pid))
        child.silent_rounds = child.silent_rounds + 1 if beat == child.last_beat else 0
        child.last_beat = beat
        if child.silent_rounds * self.ROUND_SECONDS <= (FROZEN_SECONDS if beat else 10 * FROZEN_SECONDS):
            return False
        try:
            self._site.store.probe()
        except OSError:  # on a full disk the ledger can be read, but no worker can beat
            child.silent_rounds = 0
        return child.silent_rounds > 0

    def _release(self, process: subprocess.Popen[bytes], *, its_fault: bool) -> None:
        assert process.stdin
        process.stdin.close()
        with contextlib.suppress(LedgerAccessError), self._site.ledger.write() as connection:  # or its leases run out
            leases.sweep(connection, worker_name(process.pid), its_fault=its_fault)
            roster.leave(connection, worker_name(process.pid))

    def stop(self) -> None:
        running = [child.process for child in self._children if child.process]
        for process in running:
            process.terminate()
        deadline = time.monotonic() + STOP_SECONDS
        for process in running:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
            process.kill()
            process.wait()
            self._release(process, its_fault=False)
