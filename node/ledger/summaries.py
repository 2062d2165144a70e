"""A few values of each finished study, so that years of studies can be counted without parsing their findings."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, func, select

from mammography import wording
from mammography.findings import Findings
from mammography.images.header import Header
from mammography.images.selection import not_screening
from mammography.thresholds import device_name
from node.ledger.database import Ledger, insert_or
from node.ledger.records import Study
from node.ledger.schema import deliveries, objects, revisions, studies
from node.ledger.schema.quality import baselines, summaries
from node.ledger.states import DeliveryState, StudyState
from node.ledger.verdicts import void_revisions

_BATCH = 500  # studies; intake waits while a batch is written

# Adding nothing to the state keeps the planner off its index, as nearly every study is finished.
_FINISHED = (studies.c.state + "").in_([StudyState.ANALYSED, StudyState.FAILED])
_UP_TO_DATE = func.coalesce(summaries.c.revision, 0) == studies.c.revision
_LATEST = (revisions.c.study_id == studies.c.id) & (revisions.c.number == studies.c.revision)


class Summary(NamedTuple):
    """A result is None where it was not assessed. Recall and its score are only of screening exams."""

    study_id: int
    revision: int | None
    device: str
    examined: str  # YYYYMMDDHHMMSS
    finished_at: float
    models: str  # as reports name them
    bac_model: str | None  # the start of its hash
    bac: bool | None
    bac_area_mm2: float | None
    birads_model: str | None
    threshold: float | None
    recall: bool | None
    score: float | None  # the higher breast's probability of category 0
    density: str | None
    failed: bool  # the whole analysis, or one task
    turnaround_seconds: float | None  # from the last image to the first delivery after it


@dataclass(frozen=True)
class StoredResult:
    study: Study
    findings: Findings
    device: str
    screening: bool


def timestamp(seconds: float) -> str:
    """Write a moment as DICOM writes a study's date and time, which are local."""
    return time.strftime("%Y%m%d%H%M%S", time.localtime(seconds))


def catch_up(ledger: Ledger) -> None:
    """Summarise the studies that have finished, or had a new revision, since the last call."""
    behind = summaries.c.study_id.is_(None) | ~_UP_TO_DATE
    with ledger.read() as connection:
        ids = connection.scalars(select(studies.c.id).outerjoin(summaries).where(_FINISHED, behind)).all()
    for start in range(0, len(ids), _BATCH):
        with ledger.read() as connection:
            rows = _summarise(connection, ids[start : start + _BATCH])
        if rows:
            with ledger.write() as connection:
                insert = insert_or(connection, summaries)
                replacing = insert.on_conflict_do_update(index_elements=["study_id"], set_=dict(insert.excluded))
                connection.execute(replacing, rows)


def _summarise(connection: Connection, ids: Sequence[int]) -> list[dict[str, Any]]:
    query = select(
        *studies.c["id", "station", "sender", "study_date", "study_time", "last_received_at", "completed_at"],
        *revisions.c["number", "created_at", "findings"],
    )
    rows = connection.execute(query.outerjoin(revisions, _LATEST).where(studies.c.id.in_(ids), _FINISHED)).all()
    own = objects.c.study_id.in_(ids) & objects.c.current & objects.c.kind.is_(None) & ~objects.c.withheld
    headers = defaultdict(list)
    for study_id, header in connection.execute(select(objects.c.study_id, objects.c.header).where(own)):
        headers[study_id].append(Header.model_validate(header))
    return [_summary(row, headers[row.id]) for row in rows]


def _summary(row: Row[Any], headers: Sequence[Header]) -> dict[str, Any]:
    findings = Findings.model_validate(row.findings or {"study_instance_uid": "", "images": []})
    used = {image.sop_instance_uid for image in findings.used}
    sources = [each for each in headers if each.sop_instance_uid in used or (each.mammogram and not used)]
    screening = not not_screening(headers)
    scored = [breast.birads for breast in findings.breasts.values() if breast.birads and screening]
    hashes = {model.task: model.sha256[:12] for model in findings.models}
    arrived = timestamp(row.last_received_at)
    return {
        "study_id": row.id,
        "revision": row.number,
        "device": " and ".join(sorted(set(map(device_name, sources)) - {""})) or row.station or row.sender,
        # An exam with no date, or one in the future, is taken to be of the moment that it arrived.
        "examined": min(row.study_date + row.study_time[:6].ljust(6, "0"), arrived) if row.study_date else arrived,
        "finished_at": row.created_at or row.completed_at or row.last_received_at,
        "screening": screening,
        "task_failed": bool(findings.failed_tasks),
        "models": wording.models(findings) if findings.models else "",
        "bac_model": hashes.get("bac"),
        "bac": findings.bac == "present" if findings.bac else None,
        "bac_area_mm2": findings.bac_area_mm2,
        "birads_model": hashes.get("birads"),
        "threshold": scored[0].threshold if scored else None,
        "recall": bool(findings.recall) if screening and wording.recall_assessed(findings) else None,
        "score": max((each.probabilities[0] for each in scored), default=None),
        "density": findings.density.category if findings.density else None,
    }


def in_exam_order(connection: Connection) -> list[Summary]:
    """Return those of the finished studies whose result still holds."""
    pushed = (deliveries.c.study_id == studies.c.id) & (studies.c.priority == 0)
    sent = (deliveries.c.state != DeliveryState.RETRIEVED) & (deliveries.c.sent_at > studies.c.last_received_at)
    first_sent = select(func.min(deliveries.c.sent_at)).where(pushed, sent).scalar_subquery()
    query = select(
        *(summaries.c[name] for name in Summary._fields[:-2]),
        summaries.c.task_failed | (studies.c.state == StudyState.FAILED),
        first_sent - studies.c.last_received_at,
    )
    query = query.join_from(summaries, studies).where(_FINISHED, _UP_TO_DATE).execution_options(yield_per=5000)
    void = void_revisions(connection)
    # The database sorts them, because Python would hold its lock meanwhile, and keep every page waiting.
    rows = connection.execute(query.order_by(summaries.c.examined, summaries.c.study_id))
    return [Summary._make(row) for row in rows if row[:2] not in void]


def stored_results(ledger: Ledger, since: str, until: str) -> Iterator[list[StoredResult]]:
    """Yield the current findings of the exams from one timestamp to another, a page at a time."""
    query = select(studies, revisions.c.findings, *summaries.c["device", "screening"])
    query = query.join_from(studies, summaries).join(revisions, _LATEST).where(_FINISHED, _UP_TO_DATE)
    in_period = select(summaries.c.study_id).where(summaries.c.examined.between(since, until))
    with ledger.read() as connection:
        ids = connection.scalars(in_period.order_by(summaries.c.study_id)).all()
    for start in range(0, len(ids), _BATCH):
        page = query.where(studies.c.id.in_(ids[start : start + _BATCH]), revisions.c.void.is_(None))
        with ledger.read() as connection:
            rows = connection.execute(page.order_by(studies.c.id)).all()
        yield [
            StoredResult(Study.of(row), Findings.model_validate(row.findings), row.device, row.screening)
            for row in rows
        ]


def baseline_starts(connection: Connection) -> dict[str, str]:
    """Return the timestamp of each device whose baseline has been restarted."""
    return dict(connection.execute(select(baselines.c.device, baselines.c.since)).all())


def has_device(connection: Connection, device: str) -> bool:
    return connection.scalar(select(summaries.c.study_id).where(summaries.c.device == device).limit(1)) is not None


def restart_baseline(connection: Connection, device: str) -> None:
    since = {"since": timestamp(time.time())}
    insert = insert_or(connection, baselines).values(device=device, **since)
    connection.execute(insert.on_conflict_do_update(index_elements=["device"], set_=since))
