"""What destinations hold of a study, under whose name, and what keeps the rest from them."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel

from mammography.identity import Identity
from mammography.messages import MessageKind
from node.admin.worklist import delivery_in_words, moment
from node.ledger import records
from node.ledger.states import UNDELIVERED, DeliveryState

_FORMATS = {"measurement_sr": "SR", "cad_sr": "CAD SR", "summary": "SC", records.REJECTION_NOTE: "KO"}
_ARRIVED = (DeliveryState.SENT, DeliveryState.COMMITTED)


class Patient(BaseModel):
    patient_name: str
    patient_id: str
    birth_date: str
    accession_number: str
    study_date: str

    @classmethod
    def of(cls, identity: Identity) -> "Patient":
        return cls.model_validate(identity.model_dump())


class Delivery(BaseModel):
    destination: str
    sop_instance_uid: str
    description: str
    state: DeliveryState
    note: str
    sent_at: datetime | None  # None while the destination has not confirmed it
    may_have_arrived: bool

    @classmethod
    def of(cls, delivery: records.Delivery) -> "Delivery":
        return cls(
            destination=delivery.destination,
            sop_instance_uid=delivery.sop_instance_uid,
            description=short(delivery.series_description),
            state=delivery.state,
            note=delivery.note,
            sent_at=moment(delivery.sent_at) if delivery.sent_at else None,
            may_have_arrived=delivery.may_have_arrived,
        )

    @property
    def shown_state(self) -> str:
        if self.state == DeliveryState.CANCELLED and self.may_have_arrived:
            return "may have arrived"
        return delivery_in_words(self.state, self.note)


class DeliveryProblem(BaseModel):
    destination: str
    cause: str
    at: datetime  # when the cause was first met, or when the node gave up
    given_up: bool


class Holding(Delivery):
    """An output that has reached a destination, or may have."""

    format: str
    series_instance_uid: str
    revision: int
    patient: Patient  # as it was sent
    void: str | None  # why it no longer holds
    rejection_note: DeliveryState | None  # or, for a message, the state of its retraction
    is_message: bool
    must_be_removed: bool  # by a person at the destination

    @property
    def remark(self) -> str:
        arrival = "holds it" if self.sent_at else "may hold it: it went out with no answer"
        note = "retraction" if self.is_message else "rejection note"
        return f"{arrival}; {note} {self.rejection_note}" if self.rejection_note else arrival


def short(series_description: str) -> str:
    """Leave out the disclaimer that ends an output's description."""
    return series_description.partition(" - ")[0]


def _is_message(sop_class_uid: str) -> bool:
    """The ledger keeps a message's kind where a DICOM object has its SOP class."""
    return sop_class_uid in list(MessageKind)


def format_of(kind: str, sop_class_uid: str) -> str:
    """Name an output's format as a PACS administrator would."""
    return sop_class_uid.upper() if _is_message(sop_class_uid) else _FORMATS.get(kind, kind.upper())


def delivery_problems(sent: Sequence[records.Delivery], timeline: Sequence[records.Event]) -> list[DeliveryProblem]:
    """Give one problem for each destination and cause, however many objects it stops."""
    failures = [each for each in timeline if each.action in ("not delivered", "not committed")]
    problems = {}
    for each in sent:
        if each.note and each.state in UNDELIVERED:
            times = [event.at for event in failures if event.detail.startswith(f"{each.destination}: {each.note}")]
            given_up = each.state == DeliveryState.FAILED
            problems[each.destination, each.note, given_up] = DeliveryProblem(
                destination=each.destination,
                cause=each.note,
                at=moment(max([each.queued_at, *times])),
                given_up=given_up,
            )
    return list(problems.values())


def holdings(sent: Sequence[records.Delivery], revisions: Sequence[records.Revision]) -> list[Holding]:
    by_number = {each.number: each for each in revisions}
    notes = {each.object_id: each.state for each in sent if each.kind == records.REJECTION_NOTE}
    outputs = [each for each in sent if each.object_id not in notes and each.revision in by_number]

    def patient(output: records.Delivery) -> Patient:
        return Patient.of(by_number[output.revision].identity or Identity())

    def taken_back(message: records.Delivery) -> bool:
        """A RIS or EHR drops a result by itself when it gets a retraction, or a correction for the same woman."""
        later = (
            each for each in outputs if each.destination == message.destination and each.revision > message.revision
        )
        corrected = any(each.sent_at and patient(each).patient_id == patient(message).patient_id for each in later)
        return corrected or notes.get(message.retraction_id or 0) in _ARRIVED

    def holding(output: records.Delivery) -> Holding:
        void, is_message = by_number[output.revision].void, _is_message(output.sop_class_uid)
        return Holding(
            **dict(Delivery.of(output)),
            format=format_of(output.kind, output.sop_class_uid),
            series_instance_uid=output.series_instance_uid,
            revision=output.revision,
            patient=patient(output),
            void=void,
            rejection_note=notes.get(output.retraction_id or 0),
            is_message=is_message,
            must_be_removed=bool(void) and not (is_message and taken_back(output)),
        )

    arrived = [each for each in outputs if each.may_have_arrived]
    return [holding(each) for each in sorted(arrived, key=lambda each: (each.destination, -each.revision))]
