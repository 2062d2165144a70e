"""The workers that are alive, what they run, and the work that waits for them."""

import logging
import time
from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, Row, select

from mammography.findings import Model
from node.ledger import analyses, deliveries
from node.ledger.events import record
from node.ledger.leases import LEASE_SECONDS
from node.ledger.schema import deliveries as deliveries_table
from node.ledger.schema import studies, workers

_FORGOTTEN_SECONDS = 24 * 3600


class Queue(StrEnum):
    ANALYSE = "analyse"
    DELIVER = "deliver"


def alive(connection: Connection) -> list[Row[Any]]:
    recent = workers.c.seen_at > time.time() - LEASE_SECONDS
    return list(connection.execute(select(workers).where(recent).order_by(workers.c.name)))


def models_differ(team: Sequence[Row[Any]]) -> bool:
    return len({str(worker.models) for worker in team if worker.models}) > 1


def join(connection: Connection, name: str, queues: Sequence[Queue], device: str, models: Sequence[Model]) -> None:
    now = time.time()
    connection.execute(
        workers.delete().where((workers.c.name == name) | (workers.c.seen_at < now - _FORGOTTEN_SECONDS))
    )
    described = [model.model_dump() for model in models]
    connection.execute(
        workers.insert().values(
            name=name, queues=list(queues), device=device, models=described, started_at=now, seen_at=now
        )
    )
    running = "".join(f", {model.name} {model.version} ({model.sha256[:12]})" for model in models)
    record(connection, None, name, "worker ready", f"{' and '.join(queues)}{f' on {device}' * bool(device)}{running}")
    if models and models_differ(alive(connection)):
        detail = "workers run different models, so a result depends on which one takes the study; upgrade them all"
        record(connection, None, name, "models differ", detail, logging.WARNING)


def beat(connection: Connection, name: str, answered_at: float | None) -> bool:
    """False if the worker is no longer listed."""
    update = workers.update().where(workers.c.name == name).values(seen_at=time.time(), answered_at=answered_at)
    return bool(connection.execute(update).rowcount)


def leave(connection: Connection, name: str) -> None:
    connection.execute(workers.delete().where(workers.c.name == name))


def due_since(connection: Connection, queue: Queue) -> list[float]:
    """When a few of the jobs that could be claimed now became due."""
    queries = [select(studies.c.not_before).where(analyses.claimable(exhausted=queue == Queue.DELIVER))]
    if queue == Queue.DELIVER:
        queries.append(select(deliveries_table.c.not_before).where(deliveries.claimable()))
    return [due for query in queries for due in connection.scalars(query.limit(16))]
