"""A job is claimed by a lease, kept by heartbeat, and committed only while the lease is still held."""

import logging
import time
import uuid
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, or_, select

from node.ledger.events import NODE, record
from node.ledger.schema import DeliveryState, StudyState, deliveries, studies

LEASE_SECONDS = 15.0
HEARTBEAT_SECONDS = 3.0
LONGEST_WAIT_SECONDS = 60.0

UNLEASED = {"lease_token": None, "lease_worker": None, "lease_until": None}


class LeaseLostError(Exception):
    """The job was overtaken, or given to another worker. Nothing of it may be committed."""


@dataclass(frozen=True)
class Lease:
    table: Table
    ids: tuple[int, ...]
    token: str

    @property
    def held(self) -> ColumnElement[bool]:
        return self.table.c.id.in_(self.ids) & (self.table.c.lease_token == self.token)


def retry_at(attempts: int) -> float:
    return time.time() + min(LONGEST_WAIT_SECONDS, 2.0 ** min(attempts - 1, 10))


def grant(connection: Connection, table: Table, ids: Collection[int], worker: str, state: str) -> Lease:
    lease = Lease(table, tuple(ids), uuid.uuid4().hex)
    terms = {"lease_token": lease.token, "lease_worker": worker, "lease_until": time.time() + LEASE_SECONDS}
    connection.execute(
        table.update().where(table.c.id.in_(ids)).values(state=state, attempts=table.c.attempts + 1, **terms)
    )
    return lease


def renew(connection: Connection, lease: Lease) -> None:
    connection.execute(lease.table.update().where(lease.held).values(lease_until=time.time() + LEASE_SECONDS))


def end(connection: Connection, lease: Lease, **values: Any) -> None:
    if not connection.execute(lease.table.update().where(lease.held).values(**UNLEASED | values)).rowcount:
        raise LeaseLostError


def _running(table: Table) -> ColumnElement[bool]:
    return table.c.state == (StudyState.ANALYSING if table is studies else DeliveryState.SENDING)


def dropped(table: Table, dead_worker: str | None = None) -> ColumnElement[bool]:
    return _running(table) & or_(table.c.lease_until < time.time(), table.c.lease_worker == (dead_worker or ""))


def sweep(connection: Connection, dead_worker: str | None = None, *, its_fault: bool = True) -> None:
    """Queue again what was dropped. A worker that was told to stop costs its job no attempt."""
    note = "the worker stopped, or stalled, in mid-job"
    for table, ready in ((studies, StudyState.QUEUED), (deliveries, DeliveryState.PENDING)):
        query = select(table).where(dropped(table, dead_worker)).with_for_update(skip_locked=True, key_share=True)
        for job in connection.execute(query).all():
            attempts = job.attempts - (not its_fault and job.lease_worker == dead_worker)
            again = {"state": ready, "attempts": attempts, "not_before": retry_at(min(attempts, 4)), "note": note}
            connection.execute(table.update().where(table.c.id == job.id).values(**UNLEASED | again))
            if table is studies:
                record(connection, job, NODE, "queued again", f"{note} (attempt {job.attempts})", logging.WARNING)


def holders(connection: Connection) -> set[str]:
    """The workers that have a job."""
    queries = (select(table.c.lease_worker).where(_running(table)) for table in (studies, deliveries))
    return {worker for query in queries for worker in connection.scalars(query)}
