"""Waits, which the ledger keeps by the wall clock so that all machines share them."""

import time
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, exists, select

from node.ledger.schema import deliveries, studies
from node.ledger.states import DeliveryState, StudyState

LEASE_SECONDS = 15.0
LONGEST_WAIT_SECONDS = 60.0
SKEW_SECONDS = 2.0  # by which the machines' clocks may differ

_WAITING = {
    studies: (StudyState.RECEIVING, StudyState.QUEUED),
    deliveries: (DeliveryState.PENDING, DeliveryState.AWAITING),
}
RUNNING = {studies: StudyState.ANALYSING, deliveries: DeliveryState.SENDING}


def due_in(seconds: float) -> dict[str, Any]:
    now = time.time()
    return {"not_before": now + seconds, "scheduled_at": now}


def back_off(attempts: int) -> float:
    return min(LONGEST_WAIT_SECONDS, 2.0 ** min(attempts - 1, 10))


def _from_the_future(now: float) -> list[tuple[Table, ColumnElement[bool], dict[str, Any]]]:
    """Match the waits and leases that began at a time still to come, each with the values that restart it now."""
    found: list[tuple[Table, ColumnElement[bool], dict[str, Any]]] = []
    for table, states in _WAITING.items():
        waiting = table.c.state.in_(states) & (table.c.scheduled_at > now + SKEW_SECONDS)
        anew = {"not_before": table.c.not_before - table.c.scheduled_at + now, "scheduled_at": now}
        leased = (table.c.state == RUNNING[table]) & (table.c.lease_until > now + LEASE_SECONDS + SKEW_SECONDS)
        found += [(table, waiting, anew), (table, leased, {"lease_until": now + LEASE_SECONDS})]
    return found


def went_back(connection: Connection) -> bool:
    checks = (exists().where(condition) for _, condition, _ in _from_the_future(time.time()))
    return any(connection.execute(select(*checks)).one())


def restart_waits(connection: Connection) -> None:
    """After the clock was put back, every wait would otherwise be longer by the step."""
    for table, condition, values in _from_the_future(time.time()):
        free = select(table.c.id).where(condition).with_for_update(skip_locked=True, key_share=True)
        connection.execute(table.update().where(table.c.id.in_(free)).values(values))
