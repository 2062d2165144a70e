"""The list of studies."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, Row, or_, select

from mammography.findings import Findings, Verdict
from node.ledger.schema import UNDELIVERED, DeliveryState, StudyState, deliveries, objects, revisions, studies
from node.ledger.search import starting_with


class Filter(BaseModel):
    search: str = Field(
        default="", max_length=200, description="Part of a name, or the start of an ID, accession number or study UID"
    )
    state: StudyState | None = None
    bac: Verdict | None = None
    recall: bool | None = None
    undelivered: bool = False
    limit: int = Field(default=50, ge=1, le=1000)
    offset: int = Field(default=0, ge=0, le=10**9)


class StudySummary(BaseModel):
    study_instance_uid: str
    patient_name: str
    patient_id: str
    birth_date: str
    accession_number: str
    study_date: str
    sender: str
    last_received_at: datetime
    state: StudyState
    note: str
    revision: int
    findings: Findings | None
    delivery: str


class Worklist(BaseModel):
    studies: list[StudySummary]
    more: bool


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds).astimezone()


def conditions(wanted: Filter) -> list[ColumnElement[bool]]:
    found = []
    if text := wanted.search.replace("\0", "").strip():
        words = text.casefold().replace("^", " ").replace(",", " ").split()
        named = select(studies.c.id).where(
            *(studies.c.folded_name.contains(word, autoescape=True) for word in words or [text])
        )
        keys = (studies.c.patient_id, studies.c.accession_number, studies.c.uid)
        found.append(or_(studies.c.id.in_(named), *(starting_with(key, text) for key in keys)))
    if wanted.state:
        # Most studies are analysed. Adding nothing to the state keeps the planner from sorting them all.
        found.append((studies.c.state + "" if wanted.state == StudyState.ANALYSED else studies.c.state) == wanted.state)
    if wanted.bac:
        found.append(studies.c.bac == wanted.bac)
    if wanted.recall is not None:
        found.append(studies.c.recall.is_(True) if wanted.recall else studies.c.recall.is_not(True))
    if wanted.undelivered:
        found.append(studies.c.id.in_(select(deliveries.c.study_id).where(deliveries.c.state.in_(UNDELIVERED))))
    return found


def worklist(connection: Connection, wanted: Filter) -> Worklist:
    newest = select(studies.c.id).where(*conditions(wanted)).order_by(studies.c.last_received_at.desc())
    ids = connection.scalars(newest.limit(wanted.limit + 1).offset(wanted.offset)).all()
    page = select(studies).where(studies.c.id.in_(ids[: wanted.limit])).order_by(studies.c.last_received_at.desc())
    return Worklist(studies=summaries(connection, connection.execute(page).all()), more=len(ids) > wanted.limit)


def summaries(connection: Connection, rows: Sequence[Row[Any]]) -> list[StudySummary]:
    ids, sent = [row.id for row in rows], defaultdict(list)
    latest = (
        select(revisions.c.study_id, revisions.c.findings)
        .join(studies)
        .where(studies.c.id.in_(ids), revisions.c.number == studies.c.revision)
    )
    findings = dict(connection.execute(latest).all())
    for delivery in connection.execute(
        select(deliveries).join(objects).where(deliveries.c.study_id.in_(ids), objects.c.current)
    ):
        sent[delivery.study_id].append(delivery)
    copied = StudySummary.model_fields.keys() & set(studies.c.keys())
    return [
        StudySummary(
            **{name: getattr(row, name) for name in copied - {"last_received_at"}},
            last_received_at=moment(row.last_received_at),
            study_instance_uid=row.uid,
            findings=findings.get(row.id),
            delivery=_delivery(sent[row.id]) if row.revision and row.state != StudyState.SKIPPED else "",
        )
        for row in rows
    ]


def _delivery(rows: Sequence[Row[Any]]) -> str:
    """The state that most needs attention."""
    states = Counter("retrying" if row.state == DeliveryState.PENDING and row.note else row.state for row in rows)
    order = (DeliveryState.FAILED, "retrying", *DeliveryState)
    return next((str(state) for state in order if states[state]), "not sent")
