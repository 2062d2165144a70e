"""The list of studies."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel

from mammography.findings import Findings
from node.ledger import listing
from node.ledger.database import Connection
from node.ledger.listing import Filter, Listed
from node.ledger.records import Delivery, Study
from node.ledger.states import UNDELIVERED, DeliveryState, StudyState

__all__ = ["Filter", "Page", "StudySummary", "Worklist", "delivery_in_words", "moment", "summaries", "worklist"]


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
    outdated: bool  # the findings and the delivery are from before the study was reopened, queued again or held
    delivery: str
    delivery_note: str  # why it was not sent, or has not arrived
    partial: bool  # a task failed, and the others gave their results
    other_patient_ids: list[str]  # that a stray image gave, or an image before its correction

    @property
    def listed_findings(self) -> Findings | None:
        """A list shows no result beside a name that is in doubt, or for a study that was left out."""
        return None if self.state in (StudyState.HELD, StudyState.SKIPPED) else self.findings

    @property
    def shown_state(self) -> str:
        return "partly analysed" if self.partial and self.state == StudyState.ANALYSED else self.state


class Worklist(BaseModel):
    studies: list[StudySummary]
    more: bool


class Page(Worklist):
    total: int  # of the studies that fit, on all pages


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds).astimezone()


def worklist(connection: Connection, wanted: Filter) -> Page:
    found, total = listing.page(connection, wanted)
    return Page(studies=summaries(connection, found), total=total, more=wanted.offset + len(found) < total)


def summaries(connection: Connection, found: Sequence[Study]) -> list[StudySummary]:
    return [_summary(each) for each in listing.with_results(connection, found)]


def _summary(listed: Listed) -> StudySummary:
    study, findings = listed.study, listed.findings
    # A study without a mammogram has findings, which say so, and no outputs.
    has_outputs = bool(findings and (findings.used or listed.deliveries or study.unsent))
    problems = (
        f"{each.destination}: {each.note}" for each in listed.deliveries if each.state in UNDELIVERED and each.note
    )
    return StudySummary(
        **study.identity.model_dump(include=set(StudySummary.model_fields)),
        study_instance_uid=study.uid,
        sender=study.sender,
        last_received_at=moment(study.last_received_at),
        state=study.state,
        note=study.note,
        revision=study.revision,
        findings=findings,
        outdated=has_outputs and study.state not in (StudyState.ANALYSED, StudyState.FAILED),
        delivery=_delivery(listed.deliveries) if has_outputs else "",
        delivery_note=study.unsent or next(problems, ""),
        partial=bool(findings and findings.failed_tasks and not findings.failure),
        other_patient_ids=list(listed.other_patient_ids),
    )


def delivery_in_words(state: DeliveryState, note: str) -> str:
    return "retrying" if note and state in (DeliveryState.PENDING, DeliveryState.SENDING) else state


def _delivery(sent: Sequence[Delivery]) -> str:
    """Give the state that most needs attention."""
    states = {delivery_in_words(each.state, each.note) for each in sent}
    order = (DeliveryState.FAILED, "retrying", *DeliveryState)
    return next((str(state) for state in order if state in states), "not sent")
