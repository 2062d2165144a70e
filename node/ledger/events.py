"""The audit trail, which is also each study's timeline and the source of the log. It holds no patient data."""

import logging
import time
from collections.abc import Collection
from typing import Literal

from sqlalchemy import Connection, select

from node.ledger.database import insert_or
from node.ledger.records import Contact, Counter, Event, Study
from node.ledger.schema import contacts, counters, events, studies
from node.ledger.studies import by_uid

NODE = "node"
_LOOKS = ("viewed", "listed", "queried", "exported")  # these are in the audit trail, but in no timeline


def record(
    connection: Connection, study: Study | None, actor: str, action: str, detail: str = "", level: int = logging.INFO
) -> None:
    values = {
        "at": time.time(),
        "study_id": study.id if study else None,
        "actor": actor,
        "action": action,
        "detail": detail,
    }
    connection.execute(events.insert(), values)
    subject = f"Study {study.uid} {action}" if study else action.capitalize()
    line = f"{subject}: {detail}" if detail else subject
    connection.info["log"].append((level, line if actor == NODE else f"{line} [{actor}]"))


def record_access(
    connection: Connection, study_uids: Collection[str], actor: str, action: str, detail: str = ""
) -> None:
    """Record one entry for any number of studies that were shown or handed out together."""
    study = by_uid(connection, *study_uids) if len(study_uids) == 1 else None
    record(connection, study, actor, action, detail)


_EVENTS = select(events, studies.c.uid.label("study_uid")).outerjoin(studies)


def recent(connection: Connection, actions: Collection[str], hours: float, limit: int | None) -> list[Event]:
    """The newest come first. With no actions, every kind of event is wanted."""
    query = _EVENTS.where(events.c.at > time.time() - hours * 3600).order_by(events.c.at.desc()).limit(limit)
    if actions:
        query = query.where(events.c.action.in_(actions))
    return [Event.of(row) for row in connection.execute(query)]


def timeline(connection: Connection, study: Study, limit: int) -> list[Event]:
    happened = _EVENTS.where(events.c.study_id == study.id, events.c.action.not_in(_LOOKS))
    query = happened.order_by(events.c.id.desc()).limit(limit)
    return [Event.of(row) for row in connection.execute(query)][::-1]


def contact(
    connection: Connection,
    ae_title: str,
    direction: Literal["in", "out", "images"],
    address: str,
    problem: str | None = None,
) -> None:
    values = {"at": time.time(), "address": address, "problem": problem}
    insert = insert_or(connection, contacts).values(ae_title=ae_title, direction=direction, **values)
    connection.execute(insert.on_conflict_do_update(index_elements=["ae_title", "direction"], set_=values))


def all_contacts(connection: Connection) -> list[Contact]:
    return [Contact.of(row) for row in connection.execute(select(contacts).order_by(contacts.c.at))]


def all_counters(connection: Connection) -> list[Counter]:
    return [Counter.of(row) for row in connection.execute(select(counters))]


def count(connection: Connection, amounts: dict[str, float]) -> None:
    """Running totals that all machines share, for metrics."""
    for name, amount in sorted(amounts.items()):
        insert = insert_or(connection, counters).values(name=name, count=1, total=amount)
        raised = {"count": counters.c.count + 1, "total": counters.c.total + amount}
        connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_=raised))
