"""Everything that is known about one study."""

from datetime import datetime

from pydantic import BaseModel

from mammography.findings import Findings
from mammography.images.header import Header
from mammography.ownership import SET_ASIDE, Exam, decide
from node.admin import explanation
from node.admin.holdings import (
    Delivery,
    DeliveryProblem,
    Holding,
    Patient,
    delivery_problems,
    format_of,
    holdings,
    short,
)
from node.admin.worklist import StudySummary, moment, summaries
from node.ledger import deliveries, events, priors, records, studies
from node.ledger.database import Connection
from node.ledger.records import StoredObject, Study

_MOST_EVENTS = 500


class Event(BaseModel):
    at: datetime
    actor: str
    action: str
    detail: str

    @classmethod
    def of(cls, event: records.Event) -> "Event":
        return cls(at=moment(event.at), actor=event.actor, action=event.action, detail=event.detail)


class Received(BaseModel):
    sop_instance_uid: str
    label: str
    kind: str
    patient_id: str
    used: bool
    reason: str | None
    kept: bool


class Claimant(Patient):
    """One of the women, or exams, that a held study's images are of."""

    acquired: str
    images: int
    image: str  # the SOP Instance UID of one, by which `release` can name her


class Output(BaseModel):
    sop_instance_uid: str
    kind: str
    format: str  # SR, SEG, HL7 and so on
    description: str
    revision: int
    kept: bool


class Revision(BaseModel):
    number: int
    created_at: datetime
    device: str
    seconds: dict[str, float]
    findings: Findings
    patient: Patient | None  # whom its outputs name
    void: str | None


class Earlier(BaseModel):
    study_instance_uid: str
    study_date: str
    findings: Findings


class StudyDetail(StudySummary):
    whereabouts: str
    explanation: str  # the whereabouts, and what has become of the results
    received: list[Received]
    claimants: list[Claimant]
    outputs: list[Output]
    deliveries: list[Delivery]
    delivery_problems: list[DeliveryProblem]
    held: list[Holding]
    revisions: list[Revision]
    earlier: list[Earlier]
    timeline: list[Event]

    @property
    def to_remove(self) -> list[Holding]:
        return [each for each in self.held if each.must_be_removed]


def detail(connection: Connection, study: Study) -> StudyDetail:
    (summary,) = summaries(connection, [study])
    everything, history = studies.all_objects(connection, study), studies.revisions(connection, study)
    received = [each for each in everything if each.current and not each.kind]
    decided = decide([each.header for each in received], study.owner, released=study.released)
    sent = deliveries.of_study(connection, study)
    timeline = events.timeline(connection, study, _MOST_EVENTS)
    held, problems = holdings(sent, history), delivery_problems(sent, timeline)
    whereabouts = explanation.whereabouts(connection, study, summary)
    return StudyDetail(
        **dict(summary),
        whereabouts=whereabouts,
        explanation=" ".join([whereabouts, *explanation.about_results(summary, problems, held)]),
        received=[_received(*pair, summary.findings) for pair in zip(received, decided.headers, strict=True)],
        claimants=[_claimant(images) for images in decided.claimants] if decided.conflict else [],
        outputs=[_output(each) for each in sorted(everything, key=lambda each: -(each.revision or 0)) if each.kind],
        deliveries=[Delivery.of(each) for each in sorted(sent, key=lambda each: -each.revision)],
        delivery_problems=problems,
        held=held,
        revisions=[_revision(each) for each in history],
        earlier=_earlier(connection, study),
        timeline=[Event.of(each) for each in timeline],
    )


def _received(stored: StoredObject, placed: Header, findings: Findings | None) -> Received:
    header, aside = stored.header, placed.reason in SET_ASIDE
    finding = (
        next((each for each in findings.images if each.sop_instance_uid == stored.uid), None) if findings else None
    )
    if aside or not finding:
        reason = placed.reason or ("not part of the latest revision" if findings else None)
    else:
        reason = finding.reason
    return Received(
        sop_instance_uid=stored.uid,
        label=header.label if header.mammogram else header.modality or "object",
        kind=header.kind if header.mammogram else "",
        patient_id=header.identity.patient_id,
        used=bool(finding and finding.used),
        reason=reason,
        kept=bool(stored.path),
    )


def _claimant(images: list[Header]) -> Claimant:
    last = images[-1]
    return Claimant(
        **dict(Patient.of(last.identity)),
        acquired=Exam.of(last).acquired,
        images=len(images),
        image=last.sop_instance_uid,
    )


def _output(stored: StoredObject) -> Output:
    assert stored.kind and stored.revision
    return Output(
        sop_instance_uid=stored.uid,
        kind=stored.kind,
        format=format_of(stored.kind, stored.header.sop_class_uid),
        description=short(stored.header.series_description),
        revision=stored.revision,
        kept=bool(stored.path),
    )


def _revision(revision: records.Revision) -> Revision:
    return Revision(
        number=revision.number,
        created_at=moment(revision.created_at),
        device=revision.device,
        seconds=revision.seconds,
        findings=revision.findings,
        patient=Patient.of(revision.identity) if revision.identity else None,
        void=revision.void,
    )


def _earlier(connection: Connection, study: Study) -> list[Earlier]:
    return [
        Earlier(study_instance_uid=each.study_instance_uid, study_date=each.study_date, findings=findings)
        for each in summaries(connection, priors.earlier_exams(connection, study))
        if (findings := each.listed_findings)
    ]
