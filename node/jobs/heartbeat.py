"""Tell the ledger that this worker lives, and keep the leases of its jobs for as long as a job may take."""

import os
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mammography.findings import Model
from node.ledger import leases, roster
from node.ledger.states import Queue
from node.logs import log
from node.site import Site

HUNG = 70  # exit status


def worker_name(pid: int) -> str:
    return f"{socket.gethostname()}:{pid}"


class Heartbeat:
    def __init__(self, site: Site, queues: Sequence[Queue], device: str = "", models: Sequence[Model] = ()) -> None:
        self.name, self.device = worker_name(os.getpid()), device
        self.problems: dict[object, str | None] = {}  # why it takes no work, by who found that
        self._site, self._queues, self._models = site, queues, models
        self._joined = False
        self._answered: float | None = None  # by the monotonic clock
        self._deadlines: dict[leases.Lease | None, float] = {}

    def answered(self) -> None:
        self._answered = time.monotonic()

    @contextmanager
    def keeping(self, lease: leases.Lease | None, seconds: float | None = None) -> Iterator[None]:
        self._deadlines[lease] = time.monotonic() + (seconds or self._site.config.limits.job_seconds)
        try:
            yield
        finally:
            del self._deadlines[lease]

    def end(self, why: str) -> None:
        """End the process at once. The supervisor, or systemd, starts a new worker."""
        log.error("%s; worker %s is ending itself", why, self.name)
        os._exit(HUNG)

    def beat(self) -> None:
        deadlines = self._deadlines.copy()
        if any(time.monotonic() > deadline for deadline in deadlines.values()):
            self.end("A job has run past limits.job_seconds")  # a thread stuck in native code cannot be interrupted
        answered_at = self._answered and time.time() - (time.monotonic() - self._answered)
        problem = next(filter(None, self.problems.copy().values()), None)
        with self._site.ledger.write() as connection:
            if not (self._joined and roster.beat(connection, self.name, answered_at, problem)):
                roster.join(connection, self.name, self._queues, self.device, self._models)
            for lease in filter(None, deadlines):
                leases.renew(connection, lease)
        self._joined = True
