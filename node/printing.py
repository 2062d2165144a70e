"""The commands' answers, as tables or JSON."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence

from pydantic import BaseModel
from pydantic_core import to_json
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from mammography import wording
from node.admin.cohort import MonthRow
from node.admin.study import Delivery, StudyDetail
from node.admin.worklist import Worklist

_console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 250)


class Result(BaseModel):
    study: str
    ok: bool
    detail: str
    held: list[Delivery] = []


def _text(value: object) -> str:
    """A name must not be able to drive the terminal."""
    return "" if value is None else re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", str(value))


def say(text: str, style: str = "") -> None:
    _console.print(_text(text), style=style, soft_wrap=True)


def show(value: object, as_json: bool, otherwise: Callable[[], object]) -> None:
    if as_json:
        sys.stdout.write(to_json(value, indent=2).decode() + "\n")
    else:
        otherwise()


def progress() -> Progress:
    return Progress(console=Console(stderr=True))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    grid = Table(box=None, pad_edge=False)
    for heading in headings:
        grid.add_column(heading, overflow="fold")
    for row in rows:
        grid.add_row(*map(_text, row))
    _console.print(grid if grid.row_count else "None.")


def worklist(found: Worklist) -> None:
    rows = (
        (
            f"{each.last_received_at:%Y-%m-%d %H:%M}",
            wording.person(each.patient_name),
            each.patient_id,
            each.accession_number,
            each.state,
            each.findings and wording.verdict(each.findings),
            each.findings and wording.suggestion(each.findings),
            each.delivery,
        )
        for each in found.studies
    )
    table(["Received", "Patient", "ID", "Accession", "State", "BAC", "Suggestion", "Delivery"], rows)
    if found.more:
        say("There are more: use --offset or --limit.")


def studies(details: Sequence[StudyDetail]) -> None:
    for detail in details:
        _study(detail)


def _study(detail: StudyDetail) -> None:
    say(f"{wording.person(detail.patient_name)}, {detail.accession_number}, {detail.study_instance_uid}", "bold")
    say(detail.explanation)
    if detail.findings:
        say(f"\n{wording.impression(detail.findings, 'categories')}")
    say("")
    table(
        ["Image", "Kind", "Used", "Why not"],
        [(each.label, each.kind, "yes" if each.used else "no", each.reason) for each in detail.received],
    )
    if detail.deliveries:
        say("")
        table(
            ["Destination", "Output", "State", "Note"],
            [(each.destination, each.description, each.state, each.note) for each in detail.deliveries],
        )
    say("")
    table(
        ["When", "What", "Detail", "Who"],
        [(f"{each.at:%d %b %H:%M:%S}", each.action, each.detail, each.actor) for each in detail.timeline],
    )


def results(found: Sequence[Result]) -> None:
    for result in found:
        say(f"{result.study}: {result.detail}")
        if result.held:
            table(
                ["Held by", "Output", "SOP Instance UID"],
                [(each.destination, each.description, each.sop_instance_uid) for each in result.held],
            )
    if not found:
        say("No study fits.")


def month(rows: Sequence[MonthRow]) -> None:
    def percent(rate: float | None) -> str:
        return "" if rate is None else f"{rate:.1%}"

    table(
        ["Device", "Models", "Studies", "Failures", "Turnaround (s)", "Slowest (s)", "BAC", "Recall"],
        [(*list(dict(row).values())[:6], percent(row.bac_rate), percent(row.recall_rate)) for row in rows],
    )
