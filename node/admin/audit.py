"""The audit trail: who saw, took or changed what, and whose it was."""

import logging
import re
from collections.abc import Collection, Sequence
from datetime import date, datetime, time, timedelta

from pydantic import BaseModel, Field

from node.admin.errors import AdminError, NotFoundError
from node.admin.worklist import moment
from node.ledger import audit, events, listing, studies
from node.ledger.database import Connection
from node.site import Site

REPEAT_SECONDS = 600  # live pages ask every few seconds, so the same look within this time makes no new entry
FEW_STUDIES = 3  # a list of entries spells out the patients of those that name no more than this
_MOST_STUDIES_FOR_A_NAME = 200
_ERASED = re.compile(r"erased-(\d{1,9})", re.IGNORECASE)


class Filter(BaseModel):
    person: str = Field(default="", max_length=200, description="An account, key:NAME, token, or an AE title")
    patient: str = Field(
        default="", max_length=200, description="A patient ID, accession number, study UID or name, or erased-NUMBER"
    )
    action: str = Field(default="", max_length=200)
    since: date | None = Field(default=None, ge=date(1971, 1, 1), le=date(3000, 1, 1))
    until: date | None = Field(default=None, ge=date(1971, 1, 1), le=date(3000, 1, 1), description="Included")
    before: int | None = Field(default=None, ge=1, lt=2**63, description="Only what is older than this entry")


class Patient(BaseModel):
    """A patient as she was named when the entry was made."""

    patient_name: str
    patient_id: str
    issuer: str
    birth_date: str
    study_instance_uid: str | None
    erased: str | None  # what stands in for her name since `erase`

    @classmethod
    def of(cls, mention: audit.Mention) -> "Patient":
        return cls(
            **mention.identity.model_dump(include=set(events.NAMING)),
            study_instance_uid=mention.study_uid,
            erased=erased_name(mention.erasure) if mention.erasure else None,
        )


class Entry(BaseModel):
    number: int
    at: datetime
    actor: str
    action: str
    detail: str
    study_instance_uid: str | None  # if it is about one study
    studies: int  # how many it names, which may be more than `patients` lists
    patients: list[Patient]

    @classmethod
    def of(cls, entry: audit.Entry, mentions: Sequence[audit.Mention]) -> "Entry":
        return cls(
            number=entry.id,
            at=moment(entry.at),
            actor=entry.actor,
            action=entry.action,
            detail=entry.detail,
            study_instance_uid=mentions[0].study_uid if entry.study_count == len(mentions) == 1 else None,
            studies=entry.study_count,
            patients=[Patient.of(each) for each in mentions],
        )


def erased_name(erasure: int) -> str:
    return f"erased-{erasure}"


def viewed(site: Site, actor: str, study_uid: str) -> None:
    """Record that a study was shown."""
    new = _unrecorded(site, [study_uid], actor, "viewed", "")
    if new is None or new:
        with site.ledger.write() as connection:
            events.record(connection, studies.by_uid(connection, study_uid), actor, "viewed")


def listed(site: Site, actor: str, study_uids: Collection[str], detail: str = "") -> None:
    """Record that a list showed these studies' patients. `detail` is logged, so it must not quote a search."""
    _record_look(site, study_uids, actor, "listed", detail)


def refused(site: Site, actor: str, detail: str) -> None:
    """Record that a request was turned away. A program that keeps trying makes few entries."""
    if _unrecorded(site, [], actor, "access refused", detail) is None:
        with site.ledger.write() as connection:
            events.record(connection, None, actor, "access refused", detail, logging.WARNING)


def _record_look(site: Site, study_uids: Collection[str], actor: str, action: str, detail: str) -> None:
    new = _unrecorded(site, study_uids, actor, action, detail)
    if new is None or new:
        with site.ledger.write() as connection:
            events.record_access(connection, new or study_uids, actor, action, detail)


def _unrecorded(site: Site, study_uids: Collection[str], actor: str, action: str, detail: str) -> set[str] | None:
    with site.ledger.read() as connection:
        return audit.not_lately_recorded(connection, study_uids, actor, action, detail, REPEAT_SECONDS)


def search(
    site: Site, actor: str, wanted: Filter, *, limit: int | None = None, start: datetime | None = None
) -> list[Entry]:
    """Return the entries that fit, the newest first, and record that they were read. `start` replaces `since`.

    An entry lists the patient who was asked for, or else all its patients if they are few.
    """
    person, patient, action = (
        each.replace("\0", "").strip() for each in (wanted.person, wanted.patient, wanted.action)
    )
    start = start or (datetime.combine(wanted.since, time()) if wanted.since else None)
    end = datetime.combine(wanted.until + timedelta(days=1), time()) if wanted.until else None
    with site.ledger.read() as connection:
        subject = _subject(connection, patient) if patient else None
        found = audit.entries(
            connection,
            person=person,
            action=action.lower(),
            subject=subject,
            since=start.timestamp() if start else None,
            until=end.timestamp() if end else None,
            before=_numbered(connection, wanted.before) if wanted.before else None,
            limit=limit,
        )
        spelled_out = [each.id for each in found if subject or each.study_count <= FEW_STUDIES]
        mentions: dict[int, list[audit.Mention]] = {}
        for batch in events.batches(spelled_out):
            mentions |= audit.mentions(connection, batch, subject)
    entries = [Entry.of(each, mentions.get(each.id, [])) for each in found]
    _record_reading(site, actor, entries, "by patient" if patient else "by person" if person else "")
    return entries


def entry(site: Site, actor: str, number: int, *, limit: int | None = None, offset: int = 0) -> Entry:
    """Return one entry, with all its patients or a page of them."""
    with site.ledger.read() as connection:
        numbered = _numbered(connection, number)
        found = Entry.of(numbered, audit.mentions(connection, [number], limit=limit, offset=offset)[number])
    _record_reading(site, actor, [found], f"entry {number}")
    return found


def _record_reading(site: Site, actor: str, entries: Sequence[Entry], detail: str) -> None:
    shown = {patient.study_instance_uid for each in entries for patient in each.patients if patient.study_instance_uid}
    _record_look(site, shown, actor, "audit read", detail)


def _numbered(connection: Connection, number: int) -> audit.Entry:
    if found := audit.entry(connection, number):
        return found
    raise NotFoundError(f"The audit trail has no entry {number}.")


def _subject(connection: Connection, text: str) -> audit.Subject:
    """An exact ID, accession number or UID means those studies alone. Other text is searched as in the worklist."""
    erased = _ERASED.fullmatch(text)
    found = studies.named(connection, text)
    if not (found or erased or audit.names_with_id(connection, text)):
        found, total = listing.page(connection, listing.Filter(search=text, limit=_MOST_STUDIES_FOR_A_NAME))
        if total > len(found):
            raise AdminError(f"That fits more than {_MOST_STUDIES_FOR_A_NAME} studies. Give the patient's ID.")
    return audit.Subject([each.id for each in found], text, int(erased[1]) if erased else None)
