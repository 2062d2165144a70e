"""Moves studies on as time passes, and wakes workers. Any number of nodes may do so on one ledger."""

import math
import time
from collections.abc import Callable

from node.broker import Waker
from node.ledger import clock, intake, leases, priors, roster
from node.ledger.states import Queue
from node.logs import log
from node.routine import Routine
from node.service.prior_fetching import PriorFetcher
from node.site import Site

TICK_SECONDS = 0.05
CLOCK_SECONDS = 2.0
WAKE_SECONDS = 0.25  # for retries and admin actions; a new study does not wait for it
REWAKE_SECONDS = 2.0
PING_SECONDS = 10.0  # a wake with no work shows that the path through the broker works


class Scheduler:
    def __init__(self, site: Site, in_transfer: Callable[[], set[str]]) -> None:
        self._site, self._in_transfer, self._waker = site, in_transfer, Waker(site)
        self._kept_at = 0.0
        self._workers: set[str] = set()
        self._woken_at = dict.fromkeys(Queue, -math.inf)  # by the monotonic clock
        # Apart, so that studies still move on while the broker is down.
        self._waking = Routine("Waking workers through the broker", self._wake, WAKE_SECONDS)
        self.routines = [
            Routine("Scheduling", self._advance, TICK_SECONDS),
            Routine("Ending waits for earlier exams", self._end_waits, WAKE_SECONDS),
            Routine("Watching the clock", self._follow_clock, CLOCK_SECONDS),
            self._waking,
        ]
        if archive := site.config.source(site.config.priors.peer):
            self.routines.append(PriorFetcher(site, archive))

    def _advance(self) -> None:
        ledger, busy = self._site.ledger, self._in_transfer()
        if busy and time.monotonic() - self._kept_at > intake.BUSY_SECONDS / 4:
            with ledger.write() as connection:
                intake.keep_open(connection, busy)
            self._kept_at = time.monotonic()
        with ledger.read() as connection:  # a look first, so that an idle node takes no write lock
            complete, dropped = intake.any_complete(connection), leases.any_dropped(connection)
        if complete:
            with ledger.write() as connection:
                intake.queue_complete(connection)
            self._waking.nudge()
        if dropped:
            with ledger.write() as connection:
                leases.sweep(connection)

    def _end_waits(self) -> None:
        with self._site.ledger.read() as connection:
            ready = priors.done_waiting(connection, self._site.config)
        for study in ready:
            with self._site.ledger.write() as connection:
                priors.end_wait(connection, study)
            self._waking.nudge()

    def _follow_clock(self) -> None:
        with self._site.ledger.read() as connection:
            if not clock.went_back(connection):
                return
        log.warning("The clock was put back, or another machine's is ahead; waits that were set by it begin anew")
        with self._site.ledger.write() as connection:
            clock.restart_waits(connection)

    def _wake(self) -> None:
        now, wall = time.monotonic(), time.time()
        with self._site.ledger.read() as connection:
            due = {queue: roster.due_since(connection, queue) for queue in Queue}
            workers = roster.alive(connection)
            analysing = leases.holders(connection, Queue.ANALYSE)
        if (names := {worker.name for worker in workers}) != self._workers:  # a newcomer is pinged at once
            self._workers, self._woken_at = names, dict.fromkeys(Queue, -math.inf)
        for queue, times in due.items():
            # A worker that is analysing claims its next job unasked, so wakes do not pile up behind it.
            idle = sum(queue in worker.queues and worker.name not in analysing for worker in workers)
            since = now - self._woken_at[queue]
            newly_due = bool(times) and wall - max(times) < since
            if idle and (newly_due or since > (REWAKE_SECONDS if times else PING_SECONDS)):
                self._woken_at[queue] = now
                for _ in range(min(idle, len(times)) or 1):
                    self._waker.wake(queue)
