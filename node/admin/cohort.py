"""Many studies at once: a CSV for research, and a month's figures."""

import csv
import hmac
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime
from typing import Any, TextIO

from pydantic import BaseModel
from sqlalchemy import ColumnElement, Connection, Row, func, select

from mammography import wording
from mammography.findings import Amount, Findings
from node.admin.worklist import Filter, conditions
from node.ledger.events import record
from node.ledger.schema import StudyState, deliveries, revisions, studies
from node.site import Site

_OLDEST = 90  # greater ages are rare enough to identify a woman
_IDENTIFYING = ("patient_name", "patient_id", "issuer", "birth_date", "accession_number", "study_date", "uid")
_AMOUNTS = ("bac_area_mm2", "calcium_mass_mg", "mass_method", "mass_low_mg", "mass_high_mg")
_BREAST = (*_AMOUNTS, "p0", "p1", "p2", "category")
_FINDINGS = (
    "age",
    "state",
    "revision",
    "bac",
    "recall",
    "unmeasured_breasts",
    *_AMOUNTS,
    *(f"{side}_{name}" for side in ("right", "left") for name in _BREAST),
    "models",
    "bac_band",
)


_FINISHED = studies.c.state.in_([StudyState.ANALYSED, StudyState.FAILED])


def _dated(since: date | None, until: date | None) -> list[ColumnElement[bool]]:
    first, last = f"{since:%Y%m%d}" if since else "0", f"{until or date.max:%Y%m%d}"
    return [studies.c.study_date >= first, studies.c.study_date <= last] if since or until else []


def finished_uids(connection: Connection, since: date | None, until: date | None, *, undelivered: bool) -> list[str]:
    wanted = _FINISHED, *_dated(since, until), *conditions(Filter(undelivered=undelivered))
    return list(connection.scalars(select(studies.c.uid).where(*wanted).order_by(studies.c.id)))


def _latest(
    connection: Connection, *wanted: ColumnElement[bool], extra: Any = None
) -> Iterator[tuple[Row[Any], Findings]]:
    finished = _FINISHED & (revisions.c.number == studies.c.revision)
    query = (
        select(studies, revisions.c.findings, revisions.c.created_at, extra).join(revisions).where(finished, *wanted)
    )
    for row in connection.execution_options(yield_per=500).execute(query.order_by(studies.c.id)):
        yield row, Findings.model_validate(row.findings)


def _cell(value: object) -> object:
    """A spreadsheet runs what starts as a formula does, after a semicolon or a tab too."""
    return re.sub(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])", r"\1'", value) if isinstance(value, str) else value


def _amount(amount: Amount) -> list[object]:
    return [
        amount.bac_area_mm2,
        amount.calcium_mass_mg,
        amount.mass_method,
        *(amount.calcium_mass_range_mg or (None, None)),
    ]


def _figures(study: Row[Any], findings: Findings) -> list[object]:
    age = (
        min(_OLDEST, (int(study.study_date) - int(study.birth_date)) // 10000)
        if study.study_date and study.birth_date
        else None
    )
    row = [
        age,
        study.state,
        study.revision,
        findings.bac,
        findings.recall,
        " ".join(findings.unmeasured_breasts),
        *_amount(findings),
    ]
    for breast in (findings.breasts.get("R"), findings.breasts.get("L")):
        birads = [*breast.birads.probabilities, breast.birads.category] if breast and breast.birads else [None] * 4
        row += _amount(breast or Amount()) + birads
    return [*row, wording.models(findings), findings.bac_band]


def export(site: Site, out: TextIO, actor: str, since: date | None, until: date | None, *, identified: bool) -> int:
    """By study date. Pseudonyms are keyed by a secret in data_dir: stable here, and meaningless elsewhere."""
    key, writer, number = site.secret("pseudonym-key").encode(), csv.writer(out), 0

    def pseudonym(*parts: str) -> str:
        return "x" + hmac.new(key, repr(parts).encode(), "sha256").hexdigest()[:16]

    with site.ledger.write() as connection:
        record(
            connection,
            None,
            actor,
            "exported",
            f"{'identified' if identified else 'pseudonymous'}, from {since or 'the start'} to {until or 'now'}",
        )
    names = (
        [name.replace("uid", "study_instance_uid") for name in _IDENTIFYING]
        if identified
        else ["patient", "study", "study_month"]
    )
    writer.writerow([*names, *_FINDINGS])
    with site.ledger.read() as connection:
        for study, findings in _latest(connection, *_dated(since, until)):
            month = study.study_date and f"{study.study_date[:4]}-{study.study_date[4:6]}"
            who = [pseudonym(study.issuer, study.patient_id or study.uid), pseudonym(study.uid), month]
            writer.writerow(
                map(
                    _cell,
                    [
                        *([getattr(study, name) for name in _IDENTIFYING] if identified else who),
                        *_figures(study, findings),
                    ],
                )
            )
            number += 1
    return number


class MonthRow(BaseModel):
    device: str
    models: str
    studies: int
    failures: int
    median_turnaround_seconds: float | None  # from the last image to the first delivery after it
    slowest_turnaround_seconds: float | None
    bac_rate: float | None  # of the studies that were analysed
    recall_rate: float | None


def month_report(connection: Connection, month: date) -> list[MonthRow]:
    start, end = (
        datetime(month.year + (month.month + n - 1) // 12, (month.month + n - 1) % 12 + 1, 1).timestamp()
        for n in (0, 1)
    )
    first_sent = select(func.min(deliveries.c.sent_at)).where(
        deliveries.c.study_id == studies.c.id, deliveries.c.sent_at > studies.c.last_received_at
    )
    groups = defaultdict(list)
    within = (studies.c.last_received_at >= start) & (studies.c.last_received_at < end)
    for study, findings in _latest(connection, within, extra=first_sent.scalar_subquery().label("sent_at")):
        turnaround = study.sent_at - study.last_received_at if study.sent_at and study.priority == 0 else None
        groups[study.station or study.sender, wording.models(findings)].append(
            (findings.bac, findings.recall, turnaround)
        )
    rows = []
    for (device, models), results in sorted(groups.items()):
        analysed = [(bac, recall) for bac, recall, _ in results if bac]
        times = [seconds for *_, seconds in results if seconds is not None]
        rows.append(
            MonthRow(
                device=device,
                models=models,
                studies=len(results),
                failures=len(results) - len(analysed),
                median_turnaround_seconds=round(statistics.median(times), 1) if times else None,
                slowest_turnaround_seconds=round(max(times), 1) if times else None,
                bac_rate=round(statistics.mean(bac == "present" for bac, _ in analysed), 3) if analysed else None,
                recall_rate=round(statistics.mean(bool(recall) for _, recall in analysed), 3) if analysed else None,
            )
        )
    return rows
