"""What one message tells one receiver, whichever format carries it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum, auto

from mammography import wording
from mammography.codes import Code
from mammography.findings import BiradsReport, Findings
from mammography.identity import Identity
from mammography.messages.observations import Observation, Topic, observations
from mammography.order import Order

DIAGNOSTIC_IMAGING_REPORT = Code("18748-4", "LN", "Diagnostic Imaging Report")
UNVERIFIED = "Preliminary: no radiologist has verified this."


class Status(StrEnum):
    RESULT = auto()  # the first that this receiver gets of the report
    CORRECTION = auto()
    RETRACTION = auto()


@dataclass(frozen=True)
class Statement:
    """What a message says of the exam."""

    text: str
    observations: Sequence[Observation] = ()
    models: str = ""

    @classmethod
    def of(cls, findings: Findings, report: BiradsReport) -> "Statement":
        text = f"{wording.impression(findings, report)} {UNVERIFIED}"
        return cls(text, observations(findings, report), wording.models(findings))

    @classmethod
    def retracting(cls, why: str) -> "Statement":
        return cls(f"Disregard the earlier result ({wording.DISCLAIMER}): {why}. {wording.NOT_NEGATIVE}")


@dataclass(frozen=True)
class Message:
    uid: str
    report_uid: str  # shared by a result, its corrections and its retraction
    status: Status
    study_uid: str
    identity: Identity
    order: Order
    statement: Statement
    taken_back: Sequence[Topic] = ()  # observations that the receiver holds, and that no longer stand
    created: datetime = field(default_factory=lambda: datetime.now().astimezone())


def control_id(uid: str) -> str:
    """HL7 allows 20 characters, and the last 20 digits of a random UID do not repeat."""
    return uid[-20:]
