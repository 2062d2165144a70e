"""Write the audit trail, which is also each study's timeline and the source of the log.

An event's own text holds no patient data. Whom it is about is kept beside it, in `event_patients`.
"""

import logging
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, TypeVar

from sqlalchemy import Connection, and_, bindparam, exists, select

from node.ledger.database import insert_or
from node.ledger.records import Contact, Counter, Event, Study
from node.ledger.schema import contacts, counters, events, studies
from node.ledger.schema.people import audited_patients, event_patients

NODE = "node"
LOOKS = ("viewed", "listed", "queried", "exported", "audit read")  # these are in the audit trail, but in no timeline
NAMING = ("patient_id", "issuer", "birth_date", "patient_name")  # what the trail keeps of a patient
_BATCH = 5000  # well below the number of parameters that either database allows in a statement
_Item = TypeVar("_Item")

SAME_PATIENT = and_(*(audited_patients.c[name] == studies.c[name] for name in NAMING))
_THESE_STUDIES = studies.c.id.in_(bindparam("study_ids", expanding=True))
_NEW_PATIENTS = (
    select(*(studies.c[name] for name in NAMING)).where(_THESE_STUDIES, ~exists().where(SAME_PATIENT)).order_by(*NAMING)
)
_INSERT = events.insert().returning(events.c.id)
_LINK = (
    event_patients.insert()
    .execution_options(preserve_rowcount=True)
    .from_select(
        ["event_id", "study_id", "patient"],
        select(bindparam("event", type_=events.c.id.type), studies.c.id, audited_patients.c.id).where(
            _THESE_STUDIES, SAME_PATIENT
        ),
    )
)


def person_of(actor: str) -> str:
    """An actor is "name@address", or a name alone. The trail is searched by the name, in lower case."""
    return actor.partition("@")[0].lower()


def record(
    connection: Connection, study: Study | None, actor: str, action: str, detail: str = "", level: int = logging.INFO
) -> int:
    """Add an entry to the trail and the log, and return its number. `detail` must hold no patient data."""
    values = {
        "at": time.time(),
        "study_id": study.id if study else None,
        "study_count": 1 if study else 0,
        "actor": actor,
        "person": person_of(actor),
        "action": action,
        "detail": detail,
    }
    event_id = connection.execute(_INSERT, values).scalar_one()
    # This runs for every image received, and all but a study's first find their patient already there.
    if study and not _link(connection, event_id, [study.id]):
        _add_patients(connection, [study.id])
        _link(connection, event_id, [study.id])
    subject = f"Study {study.uid} {action}" if study else action.capitalize()
    line = f"{subject}: {detail}" if detail else subject
    connection.info["log"].append((level, line if actor == NODE else f"{line} [{actor}]"))
    return event_id


def record_access(
    connection: Connection, study_uids: Collection[str], actor: str, action: str, detail: str = ""
) -> None:
    """Add one entry for any number of studies that were shown or handed out together. It is in no timeline."""
    event_id = record(connection, None, actor, action, detail)
    for uids in batches(sorted(set(study_uids))):
        add_studies(connection, event_id, connection.scalars(select(studies.c.id).where(studies.c.uid.in_(uids))).all())


def add_studies(connection: Connection, event_id: int, study_ids: Sequence[int]) -> None:
    """Name further studies in an entry, as an answer goes out part by part."""
    added = 0
    for batch in batches(study_ids):
        _add_patients(connection, batch)
        added += _link(connection, event_id, batch)
    connection.execute(events.update().where(events.c.id == event_id).values(study_count=events.c.study_count + added))


def _add_patients(connection: Connection, study_ids: Sequence[int]) -> None:
    insert = insert_or(connection, audited_patients).from_select(NAMING, _NEW_PATIENTS).on_conflict_do_nothing()
    connection.execute(insert, {"study_ids": study_ids})


def _link(connection: Connection, event_id: int, study_ids: Sequence[int]) -> int:
    return connection.execute(_LINK, {"event": event_id, "study_ids": study_ids}).rowcount


def batches(items: Sequence[_Item]) -> Iterator[Sequence[_Item]]:
    """Split a list of any length into parts that fit in one statement."""
    return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))


_EVENTS = select(events, studies.c.uid.label("study_uid")).outerjoin(studies)


def recent(connection: Connection, actions: Collection[str], hours: float, limit: int | None) -> list[Event]:
    """Return the events of the last hours, the newest first. With no actions given, return those of every kind."""
    query = _EVENTS.where(events.c.at > time.time() - hours * 3600).order_by(events.c.at.desc()).limit(limit)
    if actions:
        query = query.where(events.c.action.in_(actions))
    return [Event.of(row) for row in connection.execute(query)]


def timeline(connection: Connection, study: Study, limit: int) -> list[Event]:
    happened = _EVENTS.where(events.c.study_id == study.id, events.c.action.not_in(LOOKS))
    query = happened.order_by(events.c.id.desc()).limit(limit)
    return [Event.of(row) for row in connection.execute(query)][::-1]


def contact(
    connection: Connection,
    ae_title: str,
    direction: Literal["in", "out", "images"],
    address: str,
    problem: str | None = None,
) -> None:
    """A try that failed leaves the time of the last contact as it was, which is 0 if there has been none."""
    values: dict[str, object] = {"address": address, "problem": problem}
    if not problem:
        values["at"] = time.time()
    insert = insert_or(connection, contacts).values({"ae_title": ae_title, "direction": direction, "at": 0} | values)
    connection.execute(insert.on_conflict_do_update(index_elements=["ae_title", "direction"], set_=values))


def all_contacts(connection: Connection) -> list[Contact]:
    return [Contact.of(row) for row in connection.execute(select(contacts).order_by(contacts.c.at))]


def all_counters(connection: Connection) -> list[Counter]:
    return [Counter.of(row) for row in connection.execute(select(counters))]


def count(connection: Connection, amounts: dict[str, float]) -> None:
    """Add to the running totals that all machines share, for metrics."""
    for name, amount in sorted(amounts.items()):
        insert = insert_or(connection, counters).values(name=name, count=1, total=amount)
        raised = {"count": counters.c.count + 1, "total": counters.c.total + amount}
        connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_=raised))
