"""The quality report: figures by device and by month, and alerts."""

import sys
import threading
import time
from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel

from node.admin import alerts
from node.admin.alerts import Alert, Watched
from node.admin.errors import NotFoundError
from node.admin.figures import Figures, Labels, figures, grouped
from node.admin.worklist import moment
from node.ledger import summaries, verdicts
from node.ledger.events import record
from node.ledger.summaries import Summary
from node.logs import describe, log
from node.site import Site

MONTHS = 24
RETIRED_SECONDS = 30 * 86400  # a device that has sent nothing for this long raises no alert

_REST_FACTOR = 50  # the pause after a count, as a multiple of the processor time that it took
_LONGEST_REST_SECONDS = 300
_WAIT_SECONDS = 0.12  # a request waits this long for a count that is likely to finish meanwhile
# A page gives up Python's lock for each row that it reads, and would wait 5 ms each time to get it back from a count.
_SWITCH_SECONDS = 0.0001


class History(BaseModel):
    total: Figures
    months: dict[str, Figures]  # by the month of the exam, as YYYY-MM; one with no exam is left out


class Report(BaseModel):
    counted_at: datetime
    alerts: list[Alert]
    failed_in_a_row: int
    watched: list[Watched]
    baselines_since: dict[str, str]  # the day, for each device whose baseline was restarted
    months: list[str]  # up to that of the latest exam
    site: History | None  # None until a study has finished
    devices: dict[str, History]


def _month(study: Summary) -> str:
    return f"{study.examined[:4]}-{study.examined[4:6]}"


def _months(studies: Sequence[Summary]) -> list[str]:
    if not studies:
        return []
    first, last = (int(each.examined[:4]) * 12 + int(each.examined[4:6]) - 1 for each in (studies[0], studies[-1]))
    return [f"{index // 12:04}-{index % 12 + 1:02}" for index in range(max(first, last - MONTHS + 1), last + 1)]


def _history(studies: Sequence[Summary], labels: Labels) -> History:
    months = {month: figures(exams, labels) for month, exams in grouped(studies, _month).items()}
    return History(total=figures(studies, labels), months=months)


def count(site: Site) -> Report:
    """Read the whole ledger's summaries. That takes too long for a page, which uses `LatestReport`."""
    now, settings = time.time(), site.config.quality
    summaries.catch_up(site.ledger)
    with site.ledger.read() as connection:
        studies = summaries.in_exam_order(connection)
        labels, starts = verdicts.labels(connection), summaries.baseline_starts(connection)

    watched, raised, failures = [], [], alerts.latest_failures(studies)
    if len({each.device for each in failures}) > 1:  # Otherwise the device's own alert says the same.
        raised += alerts.run_of_failures("", failures, settings)
    for device, exams in sorted(grouped(studies, lambda each: each.device).items()):
        if any(each.finished_at > now - RETIRED_SECONDS for each in reversed(exams)):
            since = starts.get(device, "")
            watched += alerts.watch_device(device, [each for each in exams if each.examined >= since], settings)
            raised += alerts.run_of_failures(device, alerts.latest_failures(exams), settings)

    months = _months(studies)
    shown = [each for each in studies if _month(each) >= months[0]]
    by_device = sorted(grouped(shown, lambda each: each.device).items())
    return Report(
        counted_at=moment(now),
        alerts=raised + [alert for each in watched for alert in each.alerts],
        failed_in_a_row=len(failures),
        watched=watched,
        baselines_since={device: since[:8] for device, since in starts.items()},
        months=months,
        site=_history(shown, labels) if shown else None,
        devices={device: _history(exams, labels) for device, exams in by_device},
    )


def restart_baseline(site: Site, device: str, actor: str) -> str:
    device = device.replace("\0", "")
    with site.ledger.write() as connection:
        if not summaries.has_device(connection, device):
            raise NotFoundError("No study is from this device.")
        summaries.restart_baseline(connection, device)
        record(connection, None, actor, "baseline restarted", device)
    return "From now on the device is judged only by the exams that it takes after this moment."


class LatestReport:
    """Answers at once with the last count, and has a new one made in the background when that is due.

    Nothing is counted while nobody asks. A small ledger is counted for nearly every request, and a large one seldom.
    """

    def __init__(self, site: Site) -> None:
        self._site = site
        self._counting = threading.Lock()
        self._report: Report | None = None
        self._due = 0.0
        self._seconds = 0.0  # that the last count took

    def get(self) -> Report | None:
        """Return None until the first count has finished."""
        if time.monotonic() >= self._due and self._counting.acquire(blocking=False):
            counter = threading.Thread(target=self._count, name="quality", daemon=True)
            counter.start()
            if self._seconds < _WAIT_SECONDS:
                counter.join(_WAIT_SECONDS)
        return self._report

    def expire(self) -> None:
        self._due = 0.0

    def _count(self) -> None:
        # The next count is put off first, so that an `expire` during this one is not lost.
        self._due = postponed = time.monotonic() + _LONGEST_REST_SECONDS
        usual = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_SECONDS)
        try:
            self._report = count(self._site)
        except Exception as error:
            log.error("The quality figures could not be counted, and the last ones stay: %s", describe(error))
        sys.setswitchinterval(usual)
        self._seconds = time.thread_time()
        if self._due == postponed:
            self._due = min(postponed, time.monotonic() + _REST_FACTOR * self._seconds)
        self._counting.release()
