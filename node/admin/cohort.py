"""Many studies at once: a CSV for research, and a month's figures."""

import csv
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from typing import NamedTuple, TextIO

from pydantic import BaseModel

from mammography import wording
from node.admin import verdicts
from node.admin.cohort_table import Entry, columns, device, row
from node.ledger import cohorts, events, listing
from node.ledger.database import Connection
from node.ledger.records import Study
from node.site import Site

__all__ = ["MonthRow", "columns", "export", "month_report", "rows"]


def rows(connection: Connection, page: Sequence[Study], pseudonym_key: bytes | None = None) -> list[list[object]]:
    """Return a row under `columns` for each study, whatever its state. With no key, they identify the women."""
    results, devices = cohorts.results(connection, page), cohorts.devices(connection, page)
    said = verdicts.cells(connection, page)
    entries = (
        Entry(
            uid=study.uid,
            identity=study.identity,
            state=study.state,
            note=study.note,
            revision=study.revision,
            device=device(devices.get(study.id, {}), results.get(study.id)) or study.station or study.sender,
            findings=results.get(study.id),
            verdicts=said[study.id],
        )
        for study in page
    )
    return [row(entry, pseudonym_key) for entry in entries]


def export(site: Site, out: TextIO, actor: str, since: date | None, until: date | None, *, identified: bool) -> int:
    """Write a row for every study with a study date in the range, and return their number."""
    key = None if identified else site.secret("pseudonym-key").encode()
    detail = f"{'identified' if identified else 'pseudonymous'}, from {since or 'the start'} to {until or 'now'}"
    with site.ledger.write() as connection:
        audit_entry = events.record(connection, None, actor, "exported", detail)
    writer, number, last = csv.writer(out), 0, None
    writer.writerow(columns(identified=identified))
    while True:
        with site.ledger.read() as connection:  # Each page is read by itself, so that a slow pipe holds nothing open.
            if not (page := cohorts.next_page(connection, last, since, until)):
                return number
            cells = rows(connection, page, key)
        with site.ledger.write() as connection:
            events.add_studies(connection, audit_entry, [study.id for study in page])
        writer.writerows(cells)
        number, last = number + len(page), page[-1]


class MonthRow(BaseModel):
    device: str
    models: str
    studies: int
    failures: int  # of the whole analysis, or of one task
    median_turnaround_seconds: float | None  # from the last image to the first delivery after it
    slowest_turnaround_seconds: float | None
    bac_rate: float | None  # of the studies in which it was assessed
    recall_rate: float | None


def month_report(connection: Connection, month: date) -> list[MonthRow]:
    start, end = (
        datetime(month.year + (month.month + n - 1) // 12, (month.month + n - 1) % 12 + 1, 1).timestamp()
        for n in (0, 1)
    )
    groups = defaultdict(list)
    for each in listing.finished_by_arrival(connection, start, end):
        study, findings = each.study, each.findings
        turnaround = each.first_sent_at - study.last_received_at if each.first_sent_at and not study.priority else None
        groups[study.station or study.sender, wording.models(findings)].append(
            _Counted(
                failed=bool(findings.failure or findings.failed_tasks),
                bac=findings.bac == "present" if findings.bac else None,
                recall=bool(findings.recall) if wording.recall_assessed(findings) else None,
                turnaround=turnaround,
            )
        )
    return [_month_row(device, models, counted) for (device, models), counted in sorted(groups.items())]


class _Counted(NamedTuple):
    failed: bool
    bac: bool | None
    recall: bool | None
    turnaround: float | None


def _month_row(device: str, models: str, counted: Sequence[_Counted]) -> MonthRow:
    def rate(answers: Iterable[bool | None]) -> float | None:
        known = [each for each in answers if each is not None]
        return round(sum(known) / len(known), 3) if known else None

    times = [each.turnaround for each in counted if each.turnaround is not None]
    return MonthRow(
        device=device,
        models=models,
        studies=len(counted),
        failures=sum(each.failed for each in counted),
        median_turnaround_seconds=round(statistics.median(times), 1) if times else None,
        slowest_turnaround_seconds=round(max(times), 1) if times else None,
        bac_rate=rate(each.bac for each in counted),
        recall_rate=rate(each.recall for each in counted),
    )
