"""The analysis job: claim a study, and commit a revision or say why there is none."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, Connection, Select, select

from mammography import wording
from mammography.findings import Findings
from mammography.identity import Identity
from mammography.images.header import Header
from mammography.ownership import Ownership
from mammography.plurals import counted
from mammography.reports import OutputKind
from node.config import Peer
from node.ledger import comparisons, deliveries, ownership, priors, schema, studies
from node.ledger.clock import back_off
from node.ledger.events import count, record
from node.ledger.leases import Lease, LeaseLostError
from node.ledger.records import Revision, StoredFile, StoredObject, Study
from node.ledger.schema import objects, revisions
from node.ledger.states import Move, StudyState

MAX_ATTEMPTS = 5  # after these, the job is to report the failure, which needs no model
FAULT_WAIT_SECONDS = 2.0

_table = schema.studies


@dataclass(frozen=True)
class Job:
    lease: Lease
    worker: str
    study: Study
    objects: Sequence[StoredObject]  # the latest version of each that was received


@dataclass(frozen=True)
class Previous:
    """A study's latest revision."""

    revision: Revision
    inputs: Sequence[StoredObject]  # the versions that were the latest when it was made, if it has outputs
    outputs: Sequence[StoredObject]


@dataclass(frozen=True)
class Result:
    findings: Findings
    identity: Identity | None  # whom the outputs name
    outputs: Sequence[tuple[str, StoredFile]]  # each with its kind
    pictures: str | None = None
    device: str = ""
    seconds: Mapping[str, float] = field(default_factory=dict)


def claimable(*, exhausted: bool) -> ColumnElement[bool]:
    due = (_table.c.state == StudyState.QUEUED) & (_table.c.not_before <= time.time())
    return due & ((_table.c.attempts >= MAX_ATTEMPTS) if exhausted else (_table.c.attempts < MAX_ATTEMPTS))


def _next(*, exhausted: bool) -> Select[tuple[object, ...]]:
    order = _table.c.priority, _table.c.not_before
    return select(_table).where(claimable(exhausted=exhausted)).order_by(*order).limit(1)


def next_study(connection: Connection, *, exhausted: bool = False) -> Study | None:
    """Return the study that would be claimed now. It has a note if its last attempt ended early."""
    row = connection.execute(_next(exhausted=exhausted)).first()
    return Study.of(row) if row else None


def claim(connection: Connection, worker: str, *, exhausted: bool = False, retries: bool = True) -> Job | None:
    query = _next(exhausted=exhausted) if retries else _next(exhausted=exhausted).where(_table.c.note == "")
    if not (row := connection.execute(query.with_for_update(skip_locked=True, key_share=True)).first()):
        return None
    lease = Lease.new(_table, [row.id])
    study = studies.move(connection, Study.of(row), Move.CLAIM, note=row.note, **lease.terms(worker))
    if not exhausted:
        record(connection, study, worker, "analysing", f"attempt {study.attempts}" if study.attempts > 1 else "")
    return Job(lease, worker, study, studies.received(connection, study))


def _held(connection: Connection, job: Job) -> Study:
    if study := studies.lock_where(connection, job.lease.held):
        return study
    raise LeaseLostError


def review(connection: Connection, job: Job, fresh: Mapping[int, Header]) -> tuple[Ownership, Previous | None]:
    """Take the headers that now read differently, by their objects' IDs, and decide whose study it is."""
    study = _held(connection, job)
    for object_id, header in fresh.items():
        parsed = {"header": header.model_dump(mode="json"), "usable": not header.reason}
        connection.execute(objects.update().where(objects.c.id == object_id).values(parsed))
    study, decided = ownership.review(connection, study)
    return decided, _previous(connection, study)


def _previous(connection: Connection, study: Study) -> Previous | None:
    history = studies.revisions(connection, study) if study.revision else []
    if not history or history[0].number != study.revision:
        return None
    everything = studies.all_objects(connection, study)
    outputs = [each for each in everything if each.revision == study.revision and each.kind in tuple(OutputKind)]
    inputs = {each.uid: each for each in everything if not each.kind and outputs and each.id < outputs[0].id}
    return Previous(history[0], sorted(inputs.values(), key=lambda each: each.id), outputs)


def retry(connection: Connection, job: Job, problem: str, *, counts: bool) -> None:
    """Queue the study again. An attempt that `counts` is one that failed on a machine in good order."""
    study = _held(connection, job)
    if counts and study.attempts >= 2 * MAX_ATTEMPTS:
        close(connection, job, Move.FAIL, f"not even the failure could be reported: {problem}")
        return
    wait = back_off(study.attempts) if counts else FAULT_WAIT_SECONDS
    studies.move(connection, study, Move.RETRY, note=problem, wait=wait, attempts=study.attempts - (not counts))
    cost = f"attempt {study.attempts}" if counts else "not counted as an attempt"
    record(connection, study, job.worker, "queued again", f"{problem} ({cost})", logging.WARNING)


def await_prior(connection: Connection, job: Job, seconds: float) -> None:
    """Put the study off, at no cost to its attempts. The scheduler ends the wait as soon as it can."""
    study = _held(connection, job)
    studies.move(
        connection, study, Move.RETRY, note=study.note, wait=seconds, attempts=study.attempts - 1, awaits_prior=True
    )
    record(connection, study, job.worker, "waiting", f"for her last exam, {seconds:.0f} s at most")


def forgive(connection: Connection, job: Job) -> None:
    """Give back the attempt of a worker that outlived its lease: the study did not break it."""
    same_round = (_table.c.uid == job.study.uid) & (_table.c.completed_at == job.study.completed_at)
    unfinished = _table.c.state.in_([StudyState.QUEUED, StudyState.ANALYSING]) & (_table.c.attempts > 0)
    connection.execute(_table.update().where(same_round, unfinished).values(attempts=_table.c.attempts - 1))


def close(connection: Connection, job: Job, how: Move, note: str) -> None:
    """End the job with no new revision."""
    study = studies.move(connection, _held(connection, job), how, note=note, reprocess=False)
    level = logging.WARNING if how in (Move.HOLD, Move.FAIL) else logging.INFO
    record(connection, study, job.worker, study.state, note, level)


def ending(findings: Findings, *, has_outputs: bool) -> Move:
    return Move.SKIP if not has_outputs else Move.FAIL if findings.failure else Move.SUCCEED


def commit(connection: Connection, job: Job, result: Result, destinations: Mapping[str, Peer]) -> None:
    findings = result.findings
    earlier = findings.change.earlier if findings.change else None
    if earlier and not comparisons.still_holds(connection, job.study, earlier):
        raise LeaseLostError  # The study is analysed again, at no cost to its attempts.
    before = _held(connection, job)
    recipients = _recipients(connection, before, destinations)
    study = studies.move(
        connection,
        before,
        ending(findings, has_outputs=bool(result.outputs)),
        note=findings.failure or "",
        reprocess=False,
        revision=before.revision + 1,
        bac=findings.bac,
        recall=findings.recall,
        recall_assessed=wording.recall_assessed(findings),
        unsent="",
        purged=0,
    )
    connection.execute(
        revisions.insert().values(
            study_id=study.id,
            number=study.revision,
            created_at=time.time(),
            identity=result.identity.model_dump() if result.identity else None,
            findings=findings.model_dump(mode="json"),
            pictures=result.pictures,
            worker=job.worker,
            device=result.device,
            seconds={stage: round(seconds, 4) for stage, seconds in result.seconds.items()},
        )
    )
    if earlier:
        comparisons.add(connection, study, earlier)
    deliveries.retire_outputs(connection, study, f"replaced by revision {study.revision}")
    for kind, file in result.outputs:
        made = {"study_id": study.id, "kind": kind, "revision": study.revision}
        connection.execute(objects.insert(), studies.object_columns(file) | made)

    partial = bool(findings.failed_tasks) and not findings.failure
    level = logging.WARNING if partial or study.state == StudyState.FAILED else logging.INFO
    action = "partly analysed" if partial else study.state
    record(connection, study, job.worker, action, f"revision {study.revision}, {_summary(result)}", level)
    if result.outputs and not deliveries.queue(connection, study, recipients):
        why = _why_unsent(before, destinations, recipients)
        studies.change(connection, study, unsent=why)
        record(connection, study, job.worker, "not sent", f"{why}; the results are kept for `resend`")
    stages = {f"stage:{stage}": seconds for stage, seconds in result.seconds.items()}
    count(connection, stages | {f"outcome:{study.state}": 1})


def _recipients(connection: Connection, study: Study, destinations: Mapping[str, Peer]) -> Mapping[str, Peer]:
    """Say where the next revision goes."""
    if study.send:
        return destinations
    # A correction goes where the result that it corrects went, however old the study is by now.
    titles = (deliveries.still_waiting if study.reprocess else deliveries.ever_queued)(connection, study)
    return {title: peer for title, peer in destinations.items() if title in titles}


def _why_unsent(study: Study, destinations: Mapping[str, Peer], recipients: Mapping[str, Peer]) -> str:
    if recipients or not destinations:
        return "no destination asked for it" if recipients else "no peer had `send` for it"
    if study.reprocess:
        return "it was reprocessed without sending"
    if study.priority == priors.PRIORITY:
        return "it was fetched only to compare a later exam with"
    return "it was backfilled without --send" if study.priority else "the study is older than max_age_days"


def _summary(result: Result) -> str:
    findings = result.findings
    if not findings.failure:
        took = f"{counted(len(findings.used), 'view')} in {result.seconds.get('total', 0):.1f} s."
        return " ".join([took, *wording.problems(findings)])
    unused = (f"{image.label}: {image.reason}" for image in findings.images if image.reason != findings.failure)
    return "; ".join([findings.failure, *list(dict.fromkeys(unused))[:8]])
