"""What the ledger hands out and takes in. Times are seconds since the epoch."""

from dataclasses import dataclass, fields
from enum import StrEnum, auto
from typing import Any, Self

from sqlalchemy import Row

from mammography.findings import Findings, Model
from mammography.identity import Identity
from mammography.images.header import Header
from mammography.ownership import Exam
from node.ledger.states import DeliveryState, StudyState

REJECTION_NOTE = "rejection_note"  # the kind of an output that takes others back


@dataclass(frozen=True)
class _Record:
    @classmethod
    def of(cls, row: Row[Any]) -> Self:
        values = {**row._mapping, **cls._converted(row)}
        return cls(**{field.name: values[field.name] for field in fields(cls)})

    @staticmethod
    def _converted(row: Row[Any]) -> dict[str, Any]:
        return {}


@dataclass(frozen=True)
class Study(_Record):
    id: int
    uid: str
    state: StudyState
    note: str
    identity: Identity
    acquired: str
    released: bool
    has_mammogram: bool
    sender: str
    station: str
    priority: int
    attempts: int
    not_before: float
    lease_token: str | None
    lease_worker: str | None
    busy_until: float
    last_received_at: float
    completed_at: float | None
    send: bool
    reprocess: bool
    awaits_prior: bool  # it is queued, but put off for her last exam until `not_before` at the latest
    unsent: str  # why its current revision was never queued for a peer
    revision: int  # the number of the latest

    @property
    def owner(self) -> Exam:
        return Exam(self.identity, self.acquired)

    @staticmethod
    def _converted(row: Row[Any]) -> dict[str, Any]:
        return {
            "state": StudyState(row.state),
            "identity": Identity(**{name: getattr(row, name) for name in Identity.model_fields}),
            "released": row.chosen_patient_id is not None,
        }


@dataclass(frozen=True)
class StoredFile:
    """A file that is in the store, and about to enter the ledger."""

    header: Header
    path: str
    digest: str
    size: int


@dataclass(frozen=True)
class StoredObject(_Record):
    id: int
    study_id: int
    header: Header
    path: str | None
    digest: str
    pixel_digest: str | None
    size: int
    current: bool
    withheld: bool
    kind: str | None
    revision: int | None

    @property
    def uid(self) -> str:
        return self.header.sop_instance_uid

    @staticmethod
    def _converted(row: Row[Any]) -> dict[str, Any]:
        return {"header": Header.model_validate(row.header)}


@dataclass(frozen=True)
class Revision(_Record):
    study_id: int
    number: int
    created_at: float
    identity: Identity | None  # whom its outputs name; None if it has none
    void: str | None
    findings: Findings
    pictures: str | None
    worker: str
    device: str
    seconds: dict[str, float]

    @property
    def images(self) -> set[str]:
        """Return the SOP Instance UIDs that it was measured on."""
        pairs = ((image.sop_instance_uid, image.raw_sop_instance_uid) for image in self.findings.used)
        return {uid for pair in pairs for uid in pair if uid}

    @staticmethod
    def _converted(row: Row[Any]) -> dict[str, Any]:
        return {
            "identity": Identity.model_validate(row.identity) if row.identity else None,
            "findings": Findings.model_validate(row.findings),
        }


@dataclass(frozen=True)
class Delivery(_Record):
    """One output on its way to one destination."""

    id: int
    study_id: int
    object_id: int
    destination: str
    state: DeliveryState
    note: str
    attempts: int
    refusals: int
    unanswered: int
    queued_at: float
    sent_at: float | None
    retraction_id: int | None
    kind: str  # from here on, the output's own
    revision: int
    current: bool
    path: str | None
    sop_class_uid: str
    sop_instance_uid: str
    series_instance_uid: str
    series_description: str

    @property
    def may_have_arrived(self) -> bool:
        return self.sent_at is not None or self.unanswered > 0

    @staticmethod
    def _converted(row: Row[Any]) -> dict[str, Any]:
        return {"state": DeliveryState(row.state)}


class Answer(StrEnum):
    DONE = auto()
    LATER = auto()  # tried for ever
    REFUSED = auto()  # tried a few more times, over hours


@dataclass(frozen=True)
class Outcome:
    """What came of one try at one delivery."""

    answer: Answer
    problem: str = ""  # it is logged, so it holds nothing that the destination wrote
    unanswered: bool = False  # the output went out, and may have been stored


@dataclass(frozen=True)
class Commitment:
    transaction_uid: str
    seconds: float  # that its report may take


@dataclass(frozen=True)
class Event(_Record):
    at: float
    actor: str
    action: str
    detail: str
    study_uid: str | None


@dataclass(frozen=True)
class Contact(_Record):
    ae_title: str
    direction: str
    at: float
    problem: str | None


@dataclass(frozen=True)
class Counter(_Record):
    name: str
    count: int
    total: float


@dataclass(frozen=True)
class Worker(_Record):
    name: str
    queues: list[str]
    device: str
    models: list[Model]
    started_at: float
    seen_at: float
    answered_at: float | None
    problem: str | None

    @staticmethod
    def _converted(row: Row[Any]) -> dict[str, Any]:
        return {"models": [Model.model_validate(each) for each in row.models]}
