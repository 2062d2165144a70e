"""Open to anyone who can reach the port, so nothing here is about a patient."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, SummaryMetricFamily
from prometheus_client.registry import Collector

from node.admin import quality, status
from node.ledger import events
from node.ledger.database import Connection
from node.ledger.states import Queue
from node.web.guard import TheSite
from node.web.quality import TheReport

router = APIRouter()


@router.get("/healthz")
def healthz() -> dict[str, bool]:
    """The console runs only while its node does."""
    return {"ok": True}


@router.get("/readyz")
def readyz(site: TheSite) -> JSONResponse:
    """200 only if a worker of each queue is in order, and has lately run a task or is running one."""
    with site.ledger.read() as connection:
        ready = status.ready(status.workers(connection))
    return JSONResponse({"ready": ready}, 200 if ready else 503)


def _gauge(name: str, about: str, value: float) -> Metric:
    return GaugeMetricFamily(f"mammonode_{name}", about, value)


def _gauges(name: str, about: str, labels: Sequence[str], values: Mapping[tuple[str, ...], float]) -> Metric:
    family = GaugeMetricFamily(f"mammonode_{name}", about, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family


def _status_metrics(now: status.Status) -> Iterator[Metric]:
    yield _gauge("ready", "Whether a worker answers on each queue", now.ready)
    yield _gauge("models_differ", "Whether workers run different models", now.models_differ)
    yield _gauge(
        "backlog_age_seconds", "How long the oldest pushed study has been complete and unanalysed", now.backlog_seconds
    )
    yield _gauge(
        "undelivered_age_seconds", "How long the oldest unfinished delivery has waited", now.undelivered_seconds
    )
    yield _gauge("disk_free_bytes", "Free space in data_dir", now.disk_free_bytes)
    yield _gauge("disk_total_bytes", "The size of the volume of data_dir", now.disk_total_bytes)
    for name, about, counts in (
        ("studies", "Studies", now.studies),
        ("deliveries", "Unfinished deliveries", now.deliveries),
    ):
        yield _gauges(name, about, ["state"], {(state,): number for state, number in counts.items()})
    live = {queue: sum(queue in each.queues for each in now.workers) for queue in Queue}
    yield _gauges("workers", "Live workers", ["queue"], {(str(queue),): number for queue, number in live.items()})


def _ledger_metrics(connection: Connection) -> Iterator[Metric]:
    senders = [each for each in events.all_contacts(connection) if each.direction == "images"]
    yield _gauges(
        "last_image_timestamp_seconds",
        "When each sender last sent images",
        ["sender"],
        {(each.ae_title,): each.at for each in senders},
    )
    stages = SummaryMetricFamily("mammonode_stage_seconds", "Time a study spends in each stage", labels=["stage"])
    outcomes = CounterMetricFamily("mammonode_revisions", "Revisions made", labels=["outcome"])
    for row in events.all_counters(connection):
        kind, _, key = row.name.partition(":")
        if kind == "stage":
            stages.add_metric([key], row.count, row.total)
        else:
            outcomes.add_metric([key], row.total)
    yield from (stages, outcomes)


def _quality_metrics(report: quality.Report) -> Iterator[Metric]:
    yield _gauge("quality_timestamp_seconds", "When the quality figures were counted", report.counted_at.timestamp())
    yield _gauge("failed_in_a_row", "Studies that have failed since the last that did not", report.failed_in_a_row)
    yield _gauges(
        "quality_alert",
        "An alert of the quality page, for as long as it lasts",
        ["device", "measure", "reason"],
        {(each.device, each.measure, each.reason): 1 for each in report.alerts},
    )
    # Each of these rates is of at least 100 exams, so none tells of one woman.
    rates: dict[tuple[str, ...], float] = {
        (each.device, each.measure, period): rate.rate
        for each in report.watched
        for period, rate in (("baseline", each.baseline), ("recent", each.recent))
        if rate
    }
    yield _gauges("quality_rate", "A device's rate, as a fraction", ["device", "measure", "period"], rates)


@dataclass(frozen=True)
class _Collected(Collector):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


@router.get("/metrics", response_class=Response)
def metrics(site: TheSite, latest: TheReport) -> Response:
    with site.ledger.read() as connection:
        families = [*_status_metrics(status.status(site, connection)), *_ledger_metrics(connection)]
    if report := latest.get():
        families += _quality_metrics(report)
    return Response(generate_latest(_Collected(families)), media_type=CONTENT_TYPE_LATEST)
