"""The health of the installation, from the ledger and the disk."""

import shutil
import time
from datetime import datetime

from pydantic import BaseModel

from mammography.findings import Model
from node.admin.study import Event
from node.admin.worklist import moment
from node.config import Peer
from node.ledger import backlog, events, leases, roster
from node.ledger.database import Connection
from node.ledger.records import Contact
from node.ledger.states import UNDELIVERED, DeliveryState, Queue
from node.site import Site

ANSWER_SECONDS = 30
_TROUBLE = (
    "refused",
    "failed",
    "partly analysed",
    "held",
    "result void",
    "not delivered",
    "not committed",
    "queued again",
    "models differ",
)


class Blockage(BaseModel):
    cause: str
    studies: int
    queued_at: datetime  # of the oldest


class PeerStatus(BaseModel):
    ae_title: str
    address: str
    allow: list[str]
    send: list[str]
    callable: bool
    last_contact: datetime | None  # that went well
    problem: str | None  # why results wait for it, or else why the last call to it failed
    blockages: list[Blockage]


class WorkerStatus(BaseModel):
    name: str
    queues: list[str]
    device: str
    models: list[Model]
    started_at: datetime
    busy: bool
    answering: bool
    problem: str | None


class StudyEvent(Event):
    study_instance_uid: str | None


class Status(BaseModel):
    ready: bool
    studies: dict[str, int]
    deliveries: dict[str, int]  # of objects that are not done
    undelivered_studies: int
    given_up_studies: int  # those of them with a delivery that is no longer tried
    backlog_seconds: float
    undelivered_seconds: float
    disk_free_bytes: int
    disk_total_bytes: int
    models_differ: bool
    workers: list[WorkerStatus]
    peers: list[PeerStatus]
    trouble: list[StudyEvent]


def workers(connection: Connection) -> list[WorkerStatus]:
    analysing, delivering = (leases.holders(connection, queue) for queue in Queue)
    return [
        WorkerStatus(
            name=each.name,
            queues=each.queues,
            device=each.device,
            models=each.models,
            started_at=moment(each.started_at),
            busy=each.name in analysing | delivering,
            answering=not each.problem
            and (each.name in analysing or abs(time.time() - (each.answered_at or 0)) < ANSWER_SECONDS),
            problem=each.problem,
        )
        for each in roster.alive(connection)
    ]


def ready(running: list[WorkerStatus]) -> bool:
    return all(any(worker.answering and queue in worker.queues for worker in running) for queue in Queue)


def recent_events(
    connection: Connection, actions: tuple[str, ...] = _TROUBLE, hours: float = 7 * 24, limit: int | None = 20
) -> list[StudyEvent]:
    """Return the newest events first. With no actions named, every kind is returned."""
    found = events.recent(connection, actions, hours, limit)
    return [StudyEvent(**dict(Event.of(each)), study_instance_uid=each.study_uid) for each in found]


def _peer(peer: Peer, contacts: list[Contact], blockages: list[backlog.Blockage]) -> PeerStatus:
    """A cause is read from the results that wait, so a good echo or an incoming image cannot hide it."""
    own = [each for each in contacts if each.ae_title == peer.ae_title]
    waiting = [
        Blockage(cause=each.cause, studies=each.studies, queued_at=moment(each.queued_at))
        for each in blockages
        if each.destination == peer.ae_title
    ]
    last_contact = max((each.at for each in own), default=0)
    return PeerStatus(
        ae_title=peer.ae_title,
        address=peer.address,
        allow=list(peer.allow),
        send=list(peer.send),
        callable=peer.callable or bool(peer.url),
        last_contact=moment(last_contact) if last_contact else None,
        problem=waiting[0].cause if waiting else next((each.problem for each in own if each.problem), None),
        blockages=waiting,
    )


def status(site: Site, connection: Connection) -> Status:
    def age(since: float | None) -> float:
        return max(0.0, time.time() - since) if since else 0.0

    running, disk, undone = workers(connection), shutil.disk_usage(site.config.data_dir), backlog.measure(connection)
    contacts, blockages = events.all_contacts(connection), backlog.blockages(connection)
    return Status(
        ready=ready(running),
        studies=undone.studies,
        deliveries=undone.deliveries,
        undelivered_studies=backlog.studies_with_deliveries(connection, *UNDELIVERED),
        given_up_studies=backlog.studies_with_deliveries(connection, DeliveryState.FAILED),
        backlog_seconds=age(undone.oldest_completed_at),
        undelivered_seconds=age(undone.oldest_queued_at),
        disk_free_bytes=disk.free,
        disk_total_bytes=disk.total,
        models_differ=roster.models_differ(roster.alive(connection)),
        workers=running,
        peers=[_peer(peer, contacts, blockages) for peer in site.config.peers],
        trouble=recent_events(connection),
    )
