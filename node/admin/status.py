"""The health of the installation, from the ledger and the disk."""

import shutil
import time
from datetime import datetime
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Connection, func, select

from mammography.findings import Model
from node.admin.study import Event
from node.admin.worklist import moment
from node.ledger import leases, roster
from node.ledger.roster import Queue
from node.ledger.schema import UNDELIVERED, StudyState, contacts, deliveries, events, studies
from node.site import Site

ANSWER_SECONDS = 30
_TROUBLE = ("refused", "failed", "held", "not delivered", "not committed", "queued again", "models differ")


class PeerStatus(BaseModel):
    ae_title: str
    address: str
    allow: list[str]
    send: list[str]
    callable: bool
    last_contact: datetime | None
    problem: str | None


class WorkerStatus(BaseModel):
    name: str
    queues: list[str]
    device: str
    models: list[Model]
    started_at: datetime
    busy: bool
    answering: bool


class StudyEvent(Event):
    study_instance_uid: str | None


class Status(BaseModel):
    ready: bool
    studies: dict[str, int]
    deliveries: dict[str, int]  # those that are not done
    backlog_seconds: float
    undelivered_seconds: float
    disk_free_bytes: int
    disk_total_bytes: int
    models_differ: bool
    workers: list[WorkerStatus]
    peers: list[PeerStatus]
    trouble: list[StudyEvent]


def team(connection: Connection) -> list[WorkerStatus]:
    busy, now = leases.holders(connection), time.time()
    return [
        WorkerStatus(
            **{name: getattr(row, name) for name in ("name", "queues", "device", "models")},
            started_at=moment(row.started_at),
            busy=row.name in busy,
            answering=row.name in busy or now - (row.answered_at or 0) < ANSWER_SECONDS,
        )
        for row in roster.alive(connection)
    ]


def ready(workers: list[WorkerStatus]) -> bool:
    return all(any(worker.answering and queue in worker.queues for worker in workers) for queue in Queue)


def recent_events(
    connection: Connection, actions: tuple[str, ...] = _TROUBLE, hours: float = 7 * 24, limit: int | None = 20
) -> list[StudyEvent]:
    """The newest first. With no actions, every kind of event."""
    recent = select(events, studies.c.uid).outerjoin(studies).where(events.c.at > time.time() - hours * 3600)
    query = (
        (recent.where(events.c.action.in_(actions)) if actions else recent).order_by(events.c.at.desc()).limit(limit)
    )
    return [StudyEvent(**dict(Event.of(row)), study_instance_uid=row.uid) for row in connection.execute(query)]


def status(site: Site, connection: Connection) -> Status:
    def age(query: Any) -> float:
        return max(0.0, time.time() - (connection.scalar(query) or time.time()))

    workers, disk = team(connection), shutil.disk_usage(site.config.data_dir)
    counted = connection.execute(select(studies.c.state, func.count()).group_by(studies.c.state)).all()
    undone = deliveries.c.state.in_(UNDELIVERED)
    waiting = connection.execute(
        select(deliveries.c.state, func.count()).where(undone).group_by(deliveries.c.state)
    ).all()
    pushed = studies.c.state.in_([StudyState.QUEUED, StudyState.ANALYSING]) & (studies.c.priority == 0)
    latest = {row.ae_title: row for row in connection.execute(select(contacts).order_by(contacts.c.at))}
    return Status(
        ready=ready(workers),
        studies=dict.fromkeys(StudyState, 0) | dict(counted),
        deliveries=dict.fromkeys(UNDELIVERED, 0) | dict(waiting),
        backlog_seconds=age(select(func.min(studies.c.completed_at)).where(pushed)),
        undelivered_seconds=age(select(func.min(deliveries.c.queued_at)).where(undone)),
        disk_free_bytes=disk.free,
        disk_total_bytes=disk.total,
        models_differ=roster.models_differ(roster.alive(connection)),
        workers=workers,
        peers=[
            PeerStatus(
                ae_title=peer.ae_title,
                address=peer.address,
                allow=list(peer.allow),
                send=list(peer.send),
                callable=peer.callable or bool(peer.url),
                last_contact=moment(contact.at) if (contact := latest.get(peer.ae_title)) else None,
                problem=contact.problem if contact else None,
            )
            for peer in site.config.peers
        ],
        trouble=recent_events(connection),
    )
