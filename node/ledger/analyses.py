"""The analysis job: claim a study, and commit a revision or say why there is none."""

import logging
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, select

from mammography import wording
from mammography.findings import Findings
from mammography.reports import OutputKind
from node.config import Peer
from node.ledger import deliveries, leases
from node.ledger.events import count, record
from node.ledger.intake import StoredFile, change_study, received
from node.ledger.schema import StudyState, objects, revisions, studies

MAX_ATTEMPTS = 5  # after these, the job is to report the failure, which needs no model


@dataclass(frozen=True)
class Job:
    lease: leases.Lease
    worker: str
    study: Row[Any]  # as it was before the claim
    objects: Sequence[Row[Any]]
    previous: Row[Any] | None
    outputs: Sequence[Row[Any]]  # of the previous revision


@dataclass(frozen=True)
class Revision:
    findings: Findings
    fingerprint: str
    outputs: Sequence[tuple[OutputKind, StoredFile]]
    pictures: str | None = None
    device: str = ""
    seconds: Mapping[str, float] = field(default_factory=dict)


def claimable(*, exhausted: bool) -> ColumnElement[bool]:
    due = (studies.c.state == StudyState.QUEUED) & (studies.c.not_before <= time.time())
    return due & ((studies.c.attempts >= MAX_ATTEMPTS) if exhausted else (studies.c.attempts < MAX_ATTEMPTS))


def latest_revision(connection: Connection, study: Row[Any]) -> Row[Any] | None:
    mine = (revisions.c.study_id == study.id) & (revisions.c.number == study.revision)
    return connection.execute(select(revisions).where(mine)).first()


def claim(connection: Connection, worker: str, *, exhausted: bool = False) -> Job | None:
    query = select(studies).where(claimable(exhausted=exhausted)).order_by(studies.c.priority, studies.c.not_before)
    study = connection.execute(query.limit(1).with_for_update(skip_locked=True, key_share=True)).first()
    if not study:
        return None
    lease = leases.grant(connection, studies, [study.id], worker, StudyState.ANALYSING)
    if not exhausted:
        record(connection, study, worker, "analysing", f"attempt {study.attempts + 1}" if study.attempts else "")
    outputs = deliveries.current_outputs(connection, study)
    return Job(lease, worker, study, received(connection, study.id), latest_revision(connection, study), outputs)


def retry(connection: Connection, job: Job, problem: str) -> None:
    attempts = job.study.attempts + 1
    if attempts >= 2 * MAX_ATTEMPTS:
        close(connection, job, StudyState.FAILED, f"not even the failure could be reported: {problem}")
        return
    leases.end(connection, job.lease, state=StudyState.QUEUED, not_before=leases.retry_at(attempts), note=problem)
    record(connection, job.study, job.worker, "queued again", f"{problem} (attempt {attempts})", logging.WARNING)


def close(connection: Connection, job: Job, state: StudyState, note: str) -> None:
    """End the job with no new revision."""
    leases.end(connection, job.lease, state=state, note=note, reprocess=False)
    if not job.objects:
        _retire_outputs(connection, job.study, note)
    level = logging.WARNING if state in (StudyState.HELD, StudyState.FAILED) else logging.INFO
    record(connection, job.study, job.worker, state, note, level)


def _retire_outputs(connection: Connection, study: Row[Any], why: str) -> None:
    deliveries.cancel(connection, study, why)
    made = (objects.c.study_id == study.id) & objects.c.kind.is_not(None)
    connection.execute(objects.update().where(made).values(current=False))


def mark_rejected(connection: Connection, job: Job, uids: Collection[str]) -> None:
    if ids := [row.id for row in job.objects if row.sop_instance_uid in uids and not row.rejected]:
        connection.execute(objects.update().where(objects.c.id.in_(ids)).values(rejected=True))


def state_of(findings: Findings, *, has_outputs: bool) -> StudyState:
    return StudyState.SKIPPED if not has_outputs else StudyState.FAILED if findings.failure else StudyState.ANALYSED


def commit(connection: Connection, job: Job, revision: Revision, destinations: Mapping[str, Peer]) -> None:
    study, findings, number = job.study, revision.findings, job.study.revision + 1
    state = state_of(findings, has_outputs=bool(revision.outputs))
    leases.end(connection, job.lease, state=state, note=findings.failure or "", reprocess=False)
    # A correction follows the result that it corrects, however old the study is by now.
    send = study.send or (not study.reprocess and deliveries.ever_queued(connection, study))
    change_study(connection, study, revision=number, bac=findings.bac, recall=findings.recall, purged=0)
    connection.execute(
        revisions.insert().values(
            study_id=study.id,
            number=number,
            created_at=time.time(),
            fingerprint=revision.fingerprint,
            findings=findings.model_dump(mode="json"),
            pictures=revision.pictures,
            worker=job.worker,
            device=revision.device,
            seconds={stage: round(seconds, 4) for stage, seconds in revision.seconds.items()},
        )
    )
    _retire_outputs(connection, study, f"replaced by revision {number}")
    for kind, file in revision.outputs:
        connection.execute(objects.insert(), file.columns(study.id) | {"kind": kind, "revision": number})

    if findings.failure:
        reasons = dict.fromkeys(
            f"{image.label}: {image.reason}" for image in findings.images if image.reason != findings.failure
        )
        outcome = "; ".join([findings.failure, *list(reasons)[:8]])
    else:
        outcome = " ".join(
            [f"{len(findings.used)} views in {revision.seconds.get('total', 0):.1f} s.", *wording.problems(findings)]
        )
    record(
        connection,
        study,
        job.worker,
        state,
        f"revision {number}, {outcome}",
        logging.WARNING if state == StudyState.FAILED else logging.INFO,
    )
    if revision.outputs and send:
        deliveries.queue(connection, study, destinations, job.worker)
    elif revision.outputs:
        record(
            connection,
            study,
            job.worker,
            "not sent",
            "it is past max_age_days, or sending was not asked for; use `resend`",
        )
    count(
        connection, {f"stage:{stage}": seconds for stage, seconds in revision.seconds.items()} | {f"outcome:{state}": 1}
    )
