"""The workers that are alive, what they run, and the work that waits for them."""

import logging
import time
from collections.abc import Sequence

from sqlalchemy import Connection, select

from mammography.findings import Model
from node.ledger import analyses, deliveries, schema
from node.ledger.clock import LEASE_SECONDS
from node.ledger.events import record
from node.ledger.records import Worker
from node.ledger.schema import studies, workers
from node.ledger.states import Queue

_FORGOTTEN_SECONDS = 24 * 3600


def alive(connection: Connection) -> list[Worker]:
    # A beat in the future was made before the clock was put back, and says nothing about now.
    recent = workers.c.seen_at.between(time.time() - LEASE_SECONDS, time.time() + LEASE_SECONDS)
    return [Worker.of(row) for row in connection.execute(select(workers).where(recent).order_by(workers.c.name))]


def last_beat(connection: Connection, name: str) -> float | None:
    return connection.scalar(select(workers.c.seen_at).where(workers.c.name == name))


def models_differ(running: Sequence[Worker]) -> bool:
    return len({tuple(model.sha256 for model in worker.models) for worker in running if worker.models}) > 1


def join(connection: Connection, name: str, queues: Sequence[Queue], device: str, models: Sequence[Model]) -> None:
    now = time.time()
    connection.execute(
        workers.delete().where((workers.c.name == name) | (workers.c.seen_at < now - _FORGOTTEN_SECONDS))
    )
    described = [model.model_dump(mode="json") for model in models]
    connection.execute(
        workers.insert().values(
            name=name, queues=list(queues), device=device, models=described, started_at=now, seen_at=now
        )
    )
    serving = " and ".join(queues) + (f" on {device}" if device else "")
    running = (f"{model.name} {model.version} ({model.sha256[:12]})" for model in models)
    record(connection, None, name, "worker ready", ", ".join([serving, *running]))
    if models and models_differ(alive(connection)):
        detail = "workers run different models, so a result depends on which one takes the study; upgrade them all"
        record(connection, None, name, "models differ", detail, logging.WARNING)


def beat(connection: Connection, name: str, answered_at: float | None, problem: str | None) -> bool:
    """Returns False if the worker is no longer listed."""
    values = {"seen_at": time.time(), "answered_at": answered_at, "problem": problem}
    return bool(connection.execute(workers.update().where(workers.c.name == name).values(values)).rowcount)


def leave(connection: Connection, name: str) -> None:
    connection.execute(workers.delete().where(workers.c.name == name))


def due_since(connection: Connection, queue: Queue) -> list[float]:
    """Return when a few of the jobs that could be claimed now became due."""
    queries = [select(studies.c.not_before).where(analyses.claimable(exhausted=queue == Queue.DELIVER))]
    if queue == Queue.DELIVER:
        queries.append(select(schema.deliveries.c.not_before).where(deliveries.claimable()))
    return [due for query in queries for due in connection.scalars(query.limit(16))]
