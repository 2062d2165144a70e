"""The delivery job: one study's outputs to one destination. Each has a thread, so none waits for another."""

import hashlib
import threading
from dataclasses import replace
from functools import partial

from node.destinations import Destination, MessageDestination, UnreachableError, destination_for
from node.jobs.heartbeat import Heartbeat
from node.ledger import deliveries, messages, retractions
from node.ledger.deliveries import Batch
from node.ledger.records import REJECTION_NOTE, Answer, Delivery, Outcome
from node.logs import describe, log
from node.routine import Routine
from node.site import Site


class Courier:
    def __init__(self, site: Site, heartbeat: Heartbeat) -> None:
        self._site, self._heartbeat = site, heartbeat
        self._threads: dict[str, Routine] = {}
        self._lock = threading.Lock()
        self._stopping = False

    def dispatch(self) -> None:
        """Start or wake the thread of each destination for which something waits."""
        with self._site.ledger.read() as connection:
            titles = deliveries.destinations_with_work(connection)
        with self._lock:
            for title in titles:
                if title in self._threads:
                    self._threads[title].nudge()
                else:
                    self._threads[title] = Routine(f"Delivering to {title}", partial(self._drain, title), None)
                    self._threads[title].start()

    def stop(self) -> None:
        self._stopping = True
        with self._lock:
            for thread in self._threads.values():
                thread.stop()

    def _drain(self, title: str) -> None:
        while not self._stopping and self.work(title):
            pass

    def work(self, title: str) -> bool:
        """Do one job for a destination. Returns False if nothing waits."""
        peer = self._site.config.destinations.get(title)
        destination = destination_for(self._site, peer) if peer else None
        with self._site.ledger.write() as connection:
            batch = deliveries.claim(connection, self._heartbeat.name, title)
            if not batch and (retraction := retractions.next_due(connection, title)):
                note = destination.retraction(retraction) if destination else None
                retractions.settle(connection, retraction, self._site.store.write_output(*note) if note else None)
                return True
        if not batch:
            return False
        with self._heartbeat.keeping(batch.lease):
            if not destination or destination.peer.message_kind != messages.kind_of(batch.items[0]):
                self._fail(batch, "", Outcome(Answer.REFUSED, "the configuration no longer sends it such outputs"))
            elif isinstance(destination, MessageDestination) and not batch.items[0].path:
                self._write_and_deliver(batch, destination)
            else:
                self._deliver(batch, destination)
        return True

    def _deliver(self, batch: Batch, destination: Destination) -> None:
        ledger, address, begun = self._site.ledger, destination.peer.address, None
        try:
            with destination.connect(batch.items):
                with ledger.write() as connection:
                    begun = deliveries.begin(connection, batch)
                outcomes, outage = self._send_all(batch, begun, destination)
                delivered = [item for item in begun if outcomes.get(item.id) == Outcome(Answer.DONE)]
                with ledger.write() as connection:
                    deliveries.settle(connection, batch, outcomes, address, begun, destination.commitment)
                    if outage or len(delivered) == len(batch.items):
                        deliveries.reschedule(connection, batch, outage)
                destination.finish([item for item in delivered if item.kind != REJECTION_NOTE])
        except Exception as error:
            if begun is not None:  # what the ledger lacks is sent again when the lease ends
                raise
            self._fail(batch, address, _failure(batch, error))

    def _write_and_deliver(self, batch: Batch, destination: MessageDestination) -> None:
        try:
            batch = self._write_message(batch, destination)
        except Exception as error:  # This is no outage, so the destination's other messages are not put off.
            with self._site.ledger.write() as connection:
                failed = {item.id: _failure(batch, error) for item in batch.items}
                deliveries.settle(connection, batch, failed, destination.peer.address)
        else:
            self._deliver(batch, destination)

    def _write_message(self, batch: Batch, destination: MessageDestination) -> Batch:
        """Return the batch with its message's file and description."""
        site, (item,) = self._site, batch.items
        with site.ledger.read() as connection:
            message = messages.draft(connection, batch.study, item, site.config.birads.report)
        if not message:
            return batch
        content = destination.encode(message)
        path, digest = site.store.write(content, destination.suffix), hashlib.sha256(content).hexdigest()
        with site.ledger.write() as connection:
            if not messages.record_written(connection, batch.study, message, path, digest, len(content)):
                site.store.remove(path)
            return replace(batch, items=deliveries.still_leased(connection, batch) or batch.items)

    def _send_all(
        self, batch: Batch, begun: list[Delivery], destination: Destination
    ) -> tuple[dict[int, Outcome], str | None]:
        """Return the outcome of each delivery that is still wanted, and why the peer could not be reached, if so."""
        outcomes, broken, outage = {}, None, None
        for item in begun:
            with self._site.ledger.read() as connection:
                if not deliveries.still_wanted(connection, batch, item):
                    continue
            if broken:  # each of the others would wait out the same silence
                outcomes[item.id] = Outcome(Answer.LATER, broken)
            elif not (item.path and self._site.store.has(item.path)):
                outcomes[item.id] = Outcome(Answer.REFUSED, "the output's file is missing from data_dir")
            else:
                try:
                    outcomes[item.id] = outcome = destination.deliver(item, self._site.store.path(item.path))
                    if outcome.answer == Answer.LATER and outcome.unanswered:
                        broken = outcome.problem
                except Exception as error:
                    outcomes[item.id] = _failure(batch, error, sending=True)
                    if isinstance(error, UnreachableError):
                        broken = outage = str(error)
        return outcomes, outage

    def _fail(self, batch: Batch, address: str, outcome: Outcome) -> None:
        with self._site.ledger.write() as connection:
            deliveries.settle(connection, batch, {item.id: outcome for item in batch.items}, address)
            if outcome.answer == Answer.LATER:
                deliveries.reschedule(connection, batch, outcome.problem)


def _failure(batch: Batch, error: Exception, *, sending: bool = False) -> Outcome:
    if isinstance(error, UnreachableError):
        return Outcome(Answer.LATER, str(error))
    log.error("Study %s: the delivery raised an error", batch.study.uid, exc_info=error)
    return Outcome(Answer.LATER, f"an internal error ({describe(error)})", unanswered=sending)
