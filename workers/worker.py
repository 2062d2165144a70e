"""A Celery worker. It runs jobs in its own process, with no fork, so CUDA starts once and the models stay loaded."""

import contextlib
import gc
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

from celery import signals
from sqlalchemy.exc import SQLAlchemyError

from mammography.findings import Model
from node.broker import Waker, celery_app, task_name
from node.ledger import roster
from node.ledger.leases import HEARTBEAT_SECONDS
from node.ledger.roster import Queue
from node.logs import describe, log
from node.routine import Routine
from node.site import Site
from workers.analysis import Analyser, analyse_next
from workers.delivery import deliver_next
from workers.heartbeat import Heartbeat

UNWOKEN_SECONDS = 8.0


class Worker:
    def __init__(self, site: Site, queues: Sequence[Queue]) -> None:
        self._site, self._queues = site, queues
        analyser, device, models = _load(site) if Queue.ANALYSE in queues else (None, "", [])
        self._heartbeat = heartbeat = Heartbeat(site, queues, device, models)
        self._jobs: dict[Queue, list[Callable[[], bool]]] = {
            Queue.ANALYSE: [partial(self._analyse, analyser, device)],
            Queue.DELIVER: [partial(analyse_next, site, heartbeat, None), partial(deliver_next, site, heartbeat)],
        }
        # The node would wake a deliverer too, but only at its next look at the ledger.
        self._passing_on: Routine | None = None
        if Queue.DELIVER not in queues:
            self._passing_on = Routine("Waking a deliverer", partial(Waker(site.config).wake, Queue.DELIVER), None)
        self._working = threading.Lock()
        self._idle_since = time.time()
        self._stopping = False

    def run(self) -> None:
        def woken() -> None:
            self._heartbeat.answered_at = time.time()
            self._drain()

        app = celery_app(self._site.config)
        for queue in self._queues:
            app.task(name=task_name(queue), typing=False)(woken)
        routines = [
            Routine("The heartbeat", self._heartbeat.beat, HEARTBEAT_SECONDS),
            Routine("Looking for work", self._look, 2),
        ]
        if self._passing_on:
            routines.append(self._passing_on)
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
            for routine in routines[::-1]:
                routine.stop()
            with contextlib.suppress(SQLAlchemyError), self._site.ledger.write() as connection:
                roster.leave(connection, self._heartbeat.name)

    def _analyse(self, analyser: Analyser | None, device: str) -> bool:
        worked = analyse_next(self._site, self._heartbeat, analyser, device)
        if worked and self._passing_on:
            self._passing_on.nudge()
        return worked

    def _keep_logging(self, **_: object) -> None:
        """With a receiver for this signal, Celery leaves logging as it is."""

    def _stop(self, **_: object) -> None:
        self._stopping = True

    def _drain(self) -> None:
        jobs = [job for queue in self._queues for job in self._jobs[queue]]
        with self._working:
            try:
                while sum(not self._stopping and job() for job in jobs):
                    self._idle_since = self._heartbeat.answered_at = time.time()
            except SQLAlchemyError as error:  # the lease runs out, and the job is queued again
                log.error("The ledger did not answer: %s", describe(error))

    def _look(self) -> None:
        """So that a broker that is down, or a connection to it that has silently died, only delays work."""
        if self._working.locked():
            return
        with self._site.ledger.read() as connection:
            due = [each for queue in self._queues for each in roster.due_since(connection, queue)]
        if due and time.time() - max(min(due), self._idle_since) > UNWOKEN_SECONDS:
            log.warning("Work waited with no wake from the broker, so worker %s takes it unasked", self._heartbeat.name)
            self._drain()


def _load(site: Site) -> tuple[Analyser | None, str, list[Model]]:
    from workers.loading import load_pipeline  # a worker that only delivers needs no torch

    pipeline = load_pipeline(site.config)
    return (
        (lambda files, watch: pipeline.analyse(files, with_saliency=site.config.birads.saliency, watch=watch)),
        str(pipeline.bac.runtime),
        pipeline.models,
    )
