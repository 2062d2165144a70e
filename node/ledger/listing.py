"""Many studies at once: the worklist and its filters, and the finished studies of a period."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, Select, func, or_, select

from mammography.findings import Findings, Verdict
from mammography.images.header import Header
from node.ledger import deliveries as delivering
from node.ledger import search_keys
from node.ledger.records import Delivery, Study
from node.ledger.schema import deliveries, objects, other_patients, revisions, studies
from node.ledger.search import starting_with
from node.ledger.states import UNDELIVERED, DeliveryState, StudyState

DeliveryFilter = Literal["undelivered", "queued", "failed", "not_sent"]


class Filter(BaseModel):
    search: str = Field(
        default="", max_length=200, description="Words of a name, patient ID or accession number, or a study UID"
    )
    state: StudyState | None = None
    bac: Verdict | None = None
    recall: bool | None = None
    delivery: DeliveryFilter | None = Field(default=None, description="undelivered is queued and not_sent together")
    undelivered: bool = Field(default=False, description="The same as delivery=undelivered")
    limit: int = Field(default=50, ge=1, le=1000)
    offset: int = Field(default=0, ge=0, le=10**9)


@dataclass(frozen=True)
class Listed:
    study: Study
    findings: Findings | None  # of its current revision
    deliveries: Sequence[Delivery]  # of the same
    other_patient_ids: Sequence[str]


@dataclass(frozen=True)
class Finished:
    study: Study
    findings: Findings
    first_sent_at: float | None  # after its last image


_CURRENT = (revisions.c.number == studies.c.revision) & revisions.c.void.is_(None)
_FINISHED = studies.c.state.in_([StudyState.ANALYSED, StudyState.FAILED])


def _searched(text: str) -> ColumnElement[bool]:
    fits = search_keys.matching(studies.c.search_keys, text)
    if fits is None:  # punctuation alone is taken literally
        numbers = (starting_with(column, text) for column in (studies.c.patient_id, studies.c.accession_number))
        return or_(studies.c.folded_name.contains(text, autoescape=True), *numbers)
    return fits | starting_with(studies.c.uid, text) if "." in text else fits


def _in_state(*states: StudyState) -> ColumnElement[bool]:
    """Most studies are analysed. Adding nothing to the state keeps the planner from sorting them all."""
    return (studies.c.state + "" if StudyState.ANALYSED in states else studies.c.state).in_(states)


def _has_delivery(*states: DeliveryState) -> ColumnElement[bool]:
    return studies.c.id.in_(select(deliveries.c.study_id).where(deliveries.c.state.in_(states)))


def _delivery_is(wanted: DeliveryFilter) -> ColumnElement[bool]:
    never_sent = (studies.c.unsent != "") & _in_state(StudyState.ANALYSED, StudyState.FAILED)
    return {
        "undelivered": _has_delivery(*UNDELIVERED) | never_sent,
        "queued": _has_delivery(*UNDELIVERED),
        "failed": _has_delivery(DeliveryState.FAILED),
        "not_sent": never_sent,
    }[wanted]


def _conditions(wanted: Filter) -> list[ColumnElement[bool]]:
    # While a study is analysed again, what was found in it stays listed. That nothing was found no longer counts.
    negative_counts = _in_state(StudyState.ANALYSED)
    positive_counts = _in_state(StudyState.ANALYSED, StudyState.RECEIVING, StudyState.QUEUED, StudyState.ANALYSING)
    conditions = []
    if text := wanted.search.replace("\0", "").strip():
        conditions.append(_searched(text))
    if wanted.state:
        conditions.append(_in_state(wanted.state))
    if wanted.bac:
        conditions += [
            studies.c.bac == wanted.bac,
            negative_counts if wanted.bac == "not_detected" else positive_counts,
        ]
    if wanted.recall:
        conditions += [studies.c.recall.is_(True), positive_counts]
    elif wanted.recall is False:
        conditions += [studies.c.recall_assessed, studies.c.recall.is_not(True), negative_counts]
    if wanted.undelivered:
        conditions.append(_delivery_is("undelivered"))
    if wanted.delivery:
        conditions.append(_delivery_is(wanted.delivery))
    return conditions


def _studies(connection: Connection, query: Select[Any]) -> list[Study]:
    return [Study.of(row) for row in connection.execute(query)]


def _newest_first(wanted: Filter, *columns: ColumnElement[Any]) -> Select[Any]:
    return select(*columns).where(*_conditions(wanted)).order_by(studies.c.last_received_at.desc())


def by_ids(connection: Connection, ids: Sequence[int]) -> list[Study]:
    """The newest come first."""
    return _studies(
        connection, select(studies).where(studies.c.id.in_(ids)).order_by(studies.c.last_received_at.desc())
    )


def page(connection: Connection, wanted: Filter) -> tuple[list[Study], int]:
    """Return one page of the studies that fit, and how many fit in all."""
    ids = connection.scalars(_newest_first(wanted, studies.c.id).limit(wanted.limit).offset(wanted.offset)).all()
    if len(ids) < wanted.limit and (ids or not wanted.offset):  # the last page gives the total without a second search
        total = wanted.offset + len(ids)
    else:
        total = connection.execute(select(func.count()).select_from(studies).where(*_conditions(wanted))).scalar_one()
    return by_ids(connection, ids), total


def all_fitting(connection: Connection, wanted: Filter) -> dict[int, str]:
    """Return the row ID and UID of the studies on every page, the newest first."""
    return {row.id: row.uid for row in connection.execute(_newest_first(wanted, studies.c.id, studies.c.uid))}


def with_results(connection: Connection, found: Sequence[Study]) -> list[Listed]:
    ids, sent, others = [study.id for study in found], defaultdict(list), defaultdict(set)
    current = select(revisions.c.study_id, revisions.c.number, revisions.c.findings).join(studies).where(_CURRENT)
    # By number, so that a revision that was made a moment ago is not shown under the name that was read before it.
    findings = {
        (row.study_id, row.number): Findings.model_validate(row.findings)
        for row in connection.execute(current.where(studies.c.id.in_(ids)))
    }
    queued = deliveries.c.study_id.in_(ids) & (deliveries.c.state != DeliveryState.RETRIEVED)
    for delivery in delivering.where(connection, queued, objects.c.current):
        sent[delivery.study_id].append(delivery)
    for row in connection.execute(select(other_patients).where(other_patients.c.study_id.in_(ids))):
        others[row.study_id].add(row.patient_id)
    return [
        Listed(
            study=study,
            findings=findings.get((study.id, study.revision)),
            deliveries=sent[study.id],
            other_patient_ids=sorted(others[study.id] - {study.identity.patient_id, ""}),
        )
        for study in found
    ]


def _dated(since: date | None, until: date | None) -> list[ColumnElement[bool]]:
    first, last = f"{since:%Y%m%d}" if since else "0", f"{until or date.max:%Y%m%d}"
    return [studies.c.study_date >= first, studies.c.study_date <= last] if since or until else []


def finished_uids(connection: Connection, since: date | None, until: date | None, *, undelivered: bool) -> list[str]:
    """`undelivered` leaves out what was never queued, so that a resend after an outage sends no old priors."""
    wanted = _FINISHED, *_dated(since, until), *_conditions(Filter(delivery="queued" if undelivered else None))
    return list(connection.scalars(select(studies.c.uid).where(*wanted).order_by(studies.c.id)))


def _finished(connection: Connection, *wanted: ColumnElement[bool]) -> Iterator[Finished]:
    sent = (deliveries.c.study_id == studies.c.id) & (deliveries.c.state != DeliveryState.RETRIEVED)
    first_sent = select(func.min(deliveries.c.sent_at)).where(sent, deliveries.c.sent_at > studies.c.last_received_at)
    query = select(studies, revisions.c.findings, first_sent.scalar_subquery().label("first_sent_at")).join(revisions)
    query = query.where(_FINISHED, _CURRENT, *wanted).order_by(studies.c.id).execution_options(yield_per=500)
    for row in connection.execute(query):
        yield Finished(Study.of(row), Findings.model_validate(row.findings), row.first_sent_at)


def finished_by_date(connection: Connection, since: date | None, until: date | None) -> Iterator[Finished]:
    return _finished(connection, *_dated(since, until))


def finished_by_arrival(connection: Connection, start: float, end: float) -> Iterator[Finished]:
    return _finished(connection, studies.c.last_received_at >= start, studies.c.last_received_at < end)


def own_headers(connection: Connection, study: Study) -> list[Header]:
    own = (objects.c.study_id == study.id) & objects.c.current & objects.c.kind.is_(None) & ~objects.c.withheld
    return [Header.model_validate(each) for each in connection.scalars(select(objects.c.header).where(own))]


def newest_findings(connection: Connection, limit: int) -> list[Findings]:
    query = select(revisions.c.findings).order_by(revisions.c.created_at.desc()).limit(limit)
    return [Findings.model_validate(each) for each in connection.scalars(query)]
