"""A Celery worker. It runs jobs in its own process, with no fork, so CUDA starts once and the models stay loaded."""

import contextlib
import gc
import threading
import time
from collections.abc import Sequence
from functools import partial

from celery import signals

from node.broker import Waker, celery_app, task_name
from node.jobs.analysis import Analyst
from node.jobs.delivery import Courier
from node.jobs.heartbeat import Heartbeat
from node.ledger import roster
from node.ledger.database import LedgerAccessError
from node.ledger.leases import HEARTBEAT_SECONDS
from node.ledger.states import Queue
from node.logs import describe, log
from node.routine import Routine
from node.site import Site

LOOK_SECONDS = 2.0
NO_WAKE_SECONDS = 8.0
OVERLAP_SECONDS = 0.1


class Worker:
    def __init__(self, site: Site, queues: Sequence[Queue]) -> None:
        self._site, self._queues = site, queues
        self._analysts: list[Analyst] = []
        self._overlapping: list[Routine] = []
        if Queue.ANALYSE in queues:
            from workers.loading import load_with_self_test  # A worker that only delivers needs no torch.

            pipeline, self_test = load_with_self_test(site.config)
            saliency = site.config.birads.saliency
            self._heartbeat = Heartbeat(site, queues, str(pipeline.runtime), pipeline.models)
            analyst = Analyst(
                site,
                self._heartbeat,
                lambda files, watch: pipeline.analyse(files, with_saliency=saliency, watch=watch),
                self_test,
            )
            self._analysts.append(analyst)
            self._overlapping = [
                Routine("Analysing another study", partial(self._overlap, analyst), OVERLAP_SECONDS)
                for _ in range(pipeline.studies_at_once - 1)
            ]
        else:
            self._heartbeat = Heartbeat(site, queues)
        self._courier = Courier(site, self._heartbeat)
        # The node would wake a deliverer too, but only at its next look at the ledger.
        if Queue.DELIVER in queues:
            self._analysts.append(Analyst(site, self._heartbeat))
            self._deliveries = Routine("Looking for deliveries", self._courier.dispatch, LOOK_SECONDS)
        else:
            self._deliveries = Routine("Waking a deliverer", partial(Waker(site).wake, Queue.DELIVER), None)
        self._working = threading.Lock()
        self._idle_since = time.monotonic()
        self._stopping = False

    def run(self) -> None:
        def woken() -> None:
            self._heartbeat.answered()
            if Queue.DELIVER in self._queues:
                self._deliveries.nudge()
            self._drain()

        app = celery_app(self._site)
        for queue in self._queues:
            app.task(name=task_name(queue), typing=False)(woken)
        routines = [
            Routine("The heartbeat", self._heartbeat.beat, HEARTBEAT_SECONDS),
            Routine("Looking for work", self._look_for_work, LOOK_SECONDS),
            self._deliveries,
            *self._overlapping,
        ]
        for routine in routines:
            routine.start()
        signals.setup_logging.connect(self._keep_logging)
        signals.worker_shutting_down.connect(self._stop)
        gc.freeze()  # a full collection would otherwise walk every library's objects, for 0.3 s in mid-study
        quiet = dict.fromkeys(("without_gossip", "without_mingle", "without_heartbeat", "quiet"), True)
        try:
            app.Worker(
                pool="solo", concurrency=1, queues=list(map(str, self._queues)), hostname=self._heartbeat.name, **quiet
            ).start()
        finally:
            self._stopping = True
            self._courier.stop()
            for routine in routines[::-1]:
                routine.stop()
            with contextlib.suppress(LedgerAccessError), self._site.ledger.write() as connection:
                roster.leave(connection, self._heartbeat.name)

    def _keep_logging(self, **_: object) -> None:
        """Do nothing. Because this signal has a receiver, Celery leaves logging as it is."""

    def _stop(self, **_: object) -> None:
        self._stopping = True

    def _drain(self) -> None:
        with self._working:
            try:
                while self._give_each_a_job():
                    self._heartbeat.answered()
                    self._deliveries.nudge()
            except LedgerAccessError as error:  # the lease runs out, and the job is queued again
                log.error("The ledger did not answer: %s", describe(error))
            self._idle_since = time.monotonic()

    def _give_each_a_job(self) -> bool:
        """Return whether any analyst found one."""
        found = [analyst.work() for analyst in self._analysts if not self._stopping]
        return any(found)

    def _overlap(self, analyst: Analyst) -> None:
        """Take further studies while the worker is busy, so that a GPU does not wait for decoding and reports."""
        while self._working.locked() and not self._stopping and analyst.work():
            self._deliveries.nudge()

    def _look_for_work(self) -> None:
        """Look in the ledger, so that a broker that is down or silently disconnected only delays work."""
        if self._working.locked() or time.monotonic() - self._idle_since < NO_WAKE_SECONDS:
            return
        with self._site.ledger.read() as connection:
            due = [each for queue in self._queues for each in roster.due_since(connection, queue)]
        if due and time.time() - min(due) > NO_WAKE_SECONDS:
            log.warning("Work waited with no wake from the broker, so worker %s takes it unasked", self._heartbeat.name)
            self._drain()
