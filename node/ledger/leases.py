"""A job is claimed by a lease, kept by heartbeat, and committed only while the lease is still held."""

import logging
import time
import uuid
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, exists, or_, select

from node.ledger import schema, studies
from node.ledger.clock import LEASE_SECONDS, RUNNING, back_off, due_in
from node.ledger.events import NODE, record
from node.ledger.records import Study
from node.ledger.schema import UNLEASED, deliveries
from node.ledger.states import DeliveryState, Move, Queue

HEARTBEAT_SECONDS = 3.0


class LeaseLostError(Exception):
    """The job was overtaken, or given to another worker. Nothing of it may be committed."""


@dataclass(frozen=True)
class Lease:
    table: Table
    ids: tuple[int, ...]
    token: str

    @classmethod
    def new(cls, table: Table, ids: Collection[int]) -> "Lease":
        return cls(table, tuple(ids), uuid.uuid4().hex)

    @property
    def held(self) -> ColumnElement[bool]:
        return self.table.c.id.in_(self.ids) & (self.table.c.lease_token == self.token)

    def terms(self, worker: str) -> dict[str, Any]:
        """Return the column values that give it to a worker, for one more attempt."""
        granted = {"lease_token": self.token, "lease_worker": worker, "lease_until": time.time() + LEASE_SECONDS}
        return granted | {"attempts": self.table.c.attempts + 1}


def renew(connection: Connection, lease: Lease) -> None:
    # Whoever has the rows locked is ending the job. Waiting for them could deadlock a worker with several leases.
    free = select(lease.table.c.id).where(lease.held).with_for_update(skip_locked=True, key_share=True)
    until = time.time() + LEASE_SECONDS
    connection.execute(lease.table.update().where(lease.table.c.id.in_(free)).values(lease_until=until))


def _dropped(table: Table, dead_worker: str | None = None) -> ColumnElement[bool]:
    lapsed = or_(table.c.lease_until < time.time(), table.c.lease_worker == (dead_worker or ""))
    return (table.c.state == RUNNING[table]) & lapsed


def any_dropped(connection: Connection) -> bool:
    return any(connection.execute(select(*(exists().where(_dropped(table)) for table in RUNNING))).one())


def sweep(connection: Connection, dead_worker: str | None = None, *, its_fault: bool = True) -> None:
    """Queue again what was dropped. A worker that was told to stop costs its job no attempt."""
    note = "the worker stopped, or stalled, in mid-job"
    for table in RUNNING:
        query = select(table).where(_dropped(table, dead_worker)).with_for_update(skip_locked=True, key_share=True)
        for job in connection.execute(query).all():
            attempts = job.attempts - (not its_fault and job.lease_worker == dead_worker)
            wait = back_off(min(attempts, 4))
            if table is schema.studies:
                study = studies.move(connection, Study.of(job), Move.RETRY, note=note, wait=wait, attempts=attempts)
                record(connection, study, NODE, "queued again", f"{note} (attempt {job.attempts})", logging.WARNING)
            else:
                again = UNLEASED | due_in(wait) | {"state": DeliveryState.PENDING, "attempts": attempts, "note": note}
                connection.execute(table.update().where(table.c.id == job.id).values(again))


def holders(connection: Connection, queue: Queue) -> set[str]:
    """Name the workers that have a job of this kind."""
    table = schema.studies if queue == Queue.ANALYSE else deliveries
    return set(connection.scalars(select(table.c.lease_worker).where(table.c.state == RUNNING[table])))
