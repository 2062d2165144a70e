"""Search the audit trail that `events` writes, and take an erased patient's name out of it."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, case, exists, or_, select, true, tuple_

from mammography.identity import Identity
from node.ledger.events import LOOKS, NAMING, SAME_PATIENT, batches, person_of
from node.ledger.schema import events, objects, studies
from node.ledger.schema.people import audited_patients, event_patients

# The details of these say how much went where, and nothing about the patient or her findings.
_DISCLOSURES = (*LOOKS, "retrieved", "delivered")


@dataclass(frozen=True)
class Subject:
    """Whom a search is about: her studies, under whatever name, and her names, on whatever study."""

    study_ids: Collection[int] = ()
    patient_id: str | None = None
    erasure: int | None = None

    @property
    def condition(self) -> ColumnElement[bool]:
        patient = audited_patients.c
        names = select(patient.id).where(
            or_(
                patient.patient_id.in_([self.patient_id]), patient.id.in_([self.erasure]) & patient.patient_id.is_(None)
            )
        )
        return event_patients.c.study_id.in_(self.study_ids) | event_patients.c.patient.in_(names)


@dataclass(frozen=True)
class Entry:
    id: int
    at: float
    actor: str
    action: str
    detail: str
    study_count: int


@dataclass(frozen=True)
class Mention:
    """A patient as one entry names her."""

    identity: Identity
    erasure: int | None  # the number that stands in for her once she is erased
    study_uid: str | None


_ENTRIES = select(*(events.c[name] for name in Entry.__dataclass_fields__))


def entries(
    connection: Connection,
    *,
    person: str = "",
    action: str = "",
    subject: Subject | None = None,
    since: float | None = None,
    until: float | None = None,
    before: Entry | None = None,
    limit: int | None = None,
) -> list[Entry]:
    """Return the entries that fit, the newest first."""
    query = _ENTRIES.order_by(events.c.at.desc(), events.c.id.desc()).limit(limit)
    # One patient has few entries. Adding nothing to the other columns keeps the planner from starting at their indexes.
    who, what = (events.c.person + "", events.c.action + "") if subject else (events.c.person, events.c.action)
    if subject:
        query = query.where(events.c.id.in_(select(event_patients.c.event_id).where(subject.condition)))
    if person:
        query = query.where(who == person_of(person))
    if action:
        query = query.where(what == action)
    if since is not None:
        query = query.where(events.c.at >= since)
    if until is not None:
        query = query.where(events.c.at < until)
    if before:
        query = query.where(events.c.at <= before.at, tuple_(events.c.at, events.c.id) < (before.at, before.id))
    return [Entry(*row) for row in connection.execute(query)]


def entry(connection: Connection, event_id: int) -> Entry | None:
    row = connection.execute(_ENTRIES.where(events.c.id == event_id)).first()
    return Entry(*row) if row else None


def mentions(
    connection: Connection,
    event_ids: Sequence[int],
    subject: Subject | None = None,
    *,
    limit: int | None = None,
    offset: int = 0,
) -> dict[int, list[Mention]]:
    """Return the patients that each entry names; with a subject, only her."""
    # With a subject her few rows are the place to start from, since an entry may name every patient.
    event_id = event_patients.c.event_id + 0 if subject else event_patients.c.event_id
    query = (
        select(event_patients.c.event_id, audited_patients, studies.c.uid)
        .select_from(event_patients.join(audited_patients).outerjoin(studies))
        .where(event_id.in_(event_ids), subject.condition if subject else true())
        .order_by(event_patients.c.study_id, event_patients.c.patient)
    )
    found = defaultdict(list)
    for row in connection.execute(query.limit(limit).offset(offset)):
        identity = Identity(**{name: getattr(row, name) or "" for name in NAMING})
        found[row.event_id].append(Mention(identity, row.id if row.patient_id is None else None, row.uid))
    return found


def not_lately_recorded(
    connection: Connection, study_uids: Collection[str], actor: str, action: str, detail: str, seconds: float
) -> set[str] | None:
    """Return the studies that this actor's recent entries of this kind do not name, under their present patient.

    Returns None if there is no such entry at all.
    """
    alike = select(events.c.id).where(
        events.c.person == person_of(actor),
        events.c.at.between(time.time() - seconds, time.time()),
        events.c.actor == actor,
        events.c.action == action,
        events.c.detail == detail,
    )
    if connection.scalar(alike.limit(1)) is None:
        return None
    recorded = (
        select(studies.c.uid)
        .select_from(event_patients.join(audited_patients).join(studies))
        .where(event_patients.c.event_id.in_(alike), SAME_PATIENT)
    )
    queries = (recorded.where(studies.c.uid.in_(batch)) for batch in batches(list(study_uids)))
    return set(study_uids) - {uid for query in queries for uid in connection.scalars(query)}


def studies_of_objects(connection: Connection, object_ids: Sequence[int]) -> Sequence[int]:
    return connection.scalars(select(objects.c.study_id).where(objects.c.id.in_(object_ids))).all()


def names_with_id(connection: Connection, patient_id: str) -> dict[int, Identity]:
    """Return each way in which the trail names someone with this patient ID, by its row."""
    rows = connection.execute(select(audited_patients).where(audited_patients.c.patient_id == patient_id))
    return {row.id: Identity(**{name: getattr(row, name) for name in NAMING}) for row in rows}


def forget_events(connection: Connection, which: ColumnElement[bool]) -> None:
    """Take events out of their study's timeline.

    What a person or a peer did stays in the trail, without the text that could tell whose study it was or what was
    found. The node's own steps go.
    """
    own_steps = which & ~events.c.actor.contains("@") & events.c.action.not_in(_DISCLOSURES)
    connection.execute(
        event_patients.delete().where(event_patients.c.event_id.in_(select(events.c.id).where(own_steps)))
    )
    connection.execute(events.delete().where(own_steps))
    harmless = case((events.c.action.in_(_DISCLOSURES), events.c.detail), else_="")
    connection.execute(events.update().where(which).values(study_id=None, detail=harmless))


def forget_patient(connection: Connection, names: Collection[int], study_ids: Collection[int], event_id: int) -> int:
    """Put a number in the place of these names, and of whoever these studies named. The event is the erasure's own."""
    links = event_patients.c
    erasure = connection.execute(audited_patients.insert().returning(audited_patients.c.id)).scalar_one()
    replaced = {*names, *connection.scalars(select(links.patient).where(links.study_id.in_(study_ids)))}
    earlier_erasure = exists().where(audited_patients.c.id == links.patient, audited_patients.c.patient_id.is_(None))
    of_her_studies = event_patients.update().where(links.study_id.in_(study_ids))
    connection.execute(of_her_studies.where(~earlier_erasure).values(patient=erasure))
    connection.execute(of_her_studies.values(study_id=None))
    connection.execute(event_patients.update().where(links.patient.in_(names)).values(patient=erasure))
    unused = ~exists().where(links.patient == audited_patients.c.id)
    connection.execute(audited_patients.delete().where(audited_patients.c.id.in_(replaced), unused))
    connection.execute(event_patients.insert().values(event_id=event_id, patient=erasure))
    connection.execute(events.update().where(events.c.id == event_id).values(study_count=1))
    return erasure
