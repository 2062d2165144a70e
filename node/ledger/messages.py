"""HL7 and FHIR messages, and what each receiver has been told.

What a message says depends on what its receiver already holds, so each is an output for one destination. It enters the
ledger when it is queued, and is written at its first try, once it is known what became of those before it. A message
has no SOP class, so its kind stands in that column. The messages of one report share a series.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from mammography.findings import BiradsReport
from mammography.images.header import Header
from mammography.messages import MessageKind
from mammography.messages.message import Message, Statement, Status, control_id
from mammography.messages.observations import Topic
from mammography.order import Order
from mammography.ownership import same_woman
from mammography.reports.context import new_uid
from node.ledger import studies
from node.ledger.clock import due_in
from node.ledger.events import NODE, record
from node.ledger.records import REJECTION_NOTE, Delivery, Revision, StoredFile, Study
from node.ledger.schema import deliveries, deliveries_with_outputs, objects
from node.ledger.states import UNDELIVERED, DeliveryState

IS_MESSAGE = objects.c.sop_class_uid.in_(list(MessageKind))
_REFILED = "it is sent again under corrected patient or order numbers"


class MessageHeader(Header):
    topics: tuple[Topic, ...] = ()  # of the observations that it gives


@dataclass(frozen=True)
class _Entry:
    delivery: Delivery
    header: MessageHeader

    @property
    def stands(self) -> bool:
        """Whether it is a result that the receiver may hold, with no retraction queued or sent."""
        delivery = self.delivery
        return delivery.kind != REJECTION_NOTE and delivery.may_have_arrived and delivery.retraction_id is None


def kind_of(delivery: Delivery) -> MessageKind | None:
    """It is None for a DICOM object."""
    return next((kind for kind in MessageKind if kind == delivery.sop_class_uid), None)


def _history(connection: Connection, study: Study, destination: str | None = None) -> list[_Entry]:
    """The oldest comes first."""
    query = deliveries_with_outputs.add_columns(objects.c.header).where(deliveries.c.study_id == study.id, IS_MESSAGE)
    if destination:
        query = query.where(deliveries.c.destination == destination)
    return [_Entry(Delivery.of(row), MessageHeader.model_validate(row.header)) for row in connection.execute(query)]


def _filed_alike(first: Header, second: Header) -> bool:
    """A receiver finds the report to correct by these numbers, so a message with others would leave it standing."""

    def numbers(header: Header) -> tuple[str, ...]:
        identity, order = header.identity, header.order
        return identity.issuer, identity.accession_number, order.placer_number, order.filler_number

    same_format = first.sop_class_uid == second.sop_class_uid
    return same_format and same_woman(first.identity, second.identity) and numbers(first) == numbers(second)


def _insert(connection: Connection, study: Study, header: Header, *, kind: str, revision: int) -> int:
    """Enter an output that has no file yet. Being withheld, it is never offered to a query."""
    row = studies.object_columns(StoredFile(header, path="", digest="", size=0))
    row |= {"study_id": study.id, "kind": kind, "revision": revision, "path": None, "withheld": True}
    row["current"] = kind != REJECTION_NOTE
    inserted = connection.execute(objects.insert(), row).inserted_primary_key
    assert inserted
    return inserted.id


def output_for(connection: Connection, study: Study, revision: Revision, destination: str, kind: MessageKind) -> int:
    """Return the object ID of the current revision's message to a destination. It is made only once."""
    for each in _history(connection, study, destination):
        if each.delivery.current and each.delivery.kind == kind:
            return each.delivery.object_id
    assert revision.identity
    header = Header(
        study_instance_uid=study.uid,
        series_instance_uid=new_uid(),
        sop_instance_uid=new_uid(),
        sop_class_uid=kind,
        series_description=f"{kind.upper()} result rev {revision.number}",
        identity=revision.identity,
        order=_order(connection, study, revision),
    )
    return _insert(connection, study, header, kind=kind, revision=revision.number)


def _order(connection: Connection, study: Study, revision: Revision) -> Order:
    """Take it from the latest image that has one, among those that name the revision's patient and accession."""
    named = (each.header for each in studies.received(connection, study) if not each.withheld)
    orders = [each.order for each in named if each.identity == revision.identity and each.order != Order()]
    return orders[-1] if orders else Order()


def queue_retractions(connection: Connection, study: Study) -> None:
    """Retract each report whose latest result is void, or that the current result cannot correct."""
    if not (history := _history(connection, study)):
        return
    void = {each.number for each in studies.revisions(connection, study) if each.void}
    current = {each.delivery.destination: each.header for each in history if each.delivery.current}
    reports = defaultdict(list)
    for each in history:
        if each.stands:
            reports[each.header.series_instance_uid].append(each)
    for report in reports.values():
        latest = report[-1]
        successor = current.get(latest.delivery.destination)
        if latest.delivery.revision in void or (successor and not _filed_alike(latest.header, successor)):
            _queue_retraction(connection, study, report)


def _queue_retraction(connection: Connection, study: Study, report: Sequence[_Entry]) -> None:
    """It names the patient and the order that the report was sent under, as that is where the receiver has it."""
    header, latest = report[-1].header, report[-1].delivery
    description = f"{latest.kind.upper()} retraction rev {latest.revision}"
    header = header.model_copy(update={"sop_instance_uid": new_uid(), "series_description": description})
    object_id = _insert(connection, study, header, kind=REJECTION_NOTE, revision=latest.revision)
    queued = {"state": DeliveryState.PENDING, "queued_at": time.time(), "priority": study.priority, **due_in(0)}
    named = {"study_id": study.id, "object_id": object_id, "destination": latest.destination}
    connection.execute(deliveries.insert(), named | queued)
    retracted = deliveries.c.id.in_([each.delivery.id for each in report])
    connection.execute(deliveries.update().where(retracted).values(retraction_id=object_id))
    record(connection, study, NODE, "retraction queued", f"for revision {latest.revision}, to {latest.destination}")


def take_turn(connection: Connection, study: Study, item: Delivery) -> bool:
    """Return whether a message that is due may go now. If not, it is put off, or cancelled as needless.

    A receiver keeps what came last, so no message may overtake one that is on its way, and no result a retraction.
    """
    this = deliveries.update().where(deliveries.c.id == item.id)
    others = deliveries_with_outputs.where(
        IS_MESSAGE,
        deliveries.c.study_id == study.id,
        deliveries.c.destination == item.destination,
        deliveries.c.id != item.id,
    )
    rows, now = connection.execute(others).all(), time.time()
    waits = [1.0 for row in rows if (row.lease_until or 0) > now]
    if item.kind != REJECTION_NOTE:
        waits += [
            max(1.0, row.not_before - now) for row in rows if row.kind == REJECTION_NOTE and row.state in UNDELIVERED
        ]
    if waits:
        connection.execute(this.values(due_in(max(waits))))
        return False
    retracted = (Delivery.of(row) for row in rows if row.retraction_id == item.object_id)
    if item.kind == REJECTION_NOTE and not any(each.may_have_arrived for each in retracted):
        connection.execute(this.values(state=DeliveryState.CANCELLED, note="the result never arrived"))
        return False
    return True


def draft(connection: Connection, study: Study, item: Delivery, birads_report: BiradsReport) -> Message | None:
    """Decide what a message is to say. Returns None if it has been erased."""
    history = _history(connection, study, item.destination)
    header = next((each.header for each in history if each.header.sop_instance_uid == item.sop_instance_uid), None)
    revision = next((each for each in studies.revisions(connection, study) if each.number == item.revision), None)
    if not (header and revision):
        return None
    if item.kind == REJECTION_NOTE:
        earlier = [each for each in history if each.delivery.retraction_id == item.object_id]
        status, statement = Status.RETRACTION, Statement.retracting(revision.void or _REFILED)
    else:
        earlier = [each for each in history if each.stands and _filed_alike(each.header, header)]
        status = Status.CORRECTION if earlier else Status.RESULT
        statement = Statement.of(revision.findings, birads_report)
    given = {each.topic.key for each in statement.observations}
    return Message(
        uid=header.sop_instance_uid,
        report_uid=(earlier[-1].header if earlier else header).series_instance_uid,
        status=status,
        study_uid=study.uid,
        identity=header.identity,
        order=header.order,
        statement=statement,
        taken_back=[topic for key, topic in _topics_held(earlier).items() if key not in given],
    )


def _topics_held(report: Sequence[_Entry]) -> dict[str, Topic]:
    """The receiver has the observations of the last message that it confirmed, and perhaps of any since."""
    held: dict[str, Topic] = {}
    for each in report:
        if each.delivery.sent_at:
            held.clear()
        held |= {topic.key: topic for topic in each.header.topics}
    return held


def record_written(connection: Connection, study: Study, message: Message, path: str, digest: str, size: int) -> bool:
    """Return False if the file is not needed, as another worker has written the message, or it has been erased."""
    studies.lock(connection, study.uid)
    found = studies.objects_where(connection, objects.c.sop_instance_uid == message.uid, objects.c.digest == "")
    if not found:
        return False
    output, kind = found[0], found[0].header.sop_class_uid
    description = f"{kind.upper()} {message.status} rev {output.revision}"
    if kind == MessageKind.HL7:
        description += f", control ID {control_id(message.uid)}"
    listed = {"series_instance_uid": message.report_uid, "series_description": description}
    topics = [each.topic for each in message.statement.observations]
    header = MessageHeader.model_validate(dict(output.header) | listed | {"topics": topics})
    written = {"header": header.model_dump(mode="json"), "path": path, "digest": digest, "size": size}
    connection.execute(objects.update().where(objects.c.id == output.id).values(listed | written))
    return True
