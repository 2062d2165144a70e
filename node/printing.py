"""The commands' answers, as tables or JSON."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from pydantic import BaseModel
from pydantic_core import to_json
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from mammography import wording
from mammography.plurals import counted
from node.admin.cohort import MonthRow
from node.admin.holdings import Holding, Patient
from node.admin.study import Claimant, StudyDetail
from node.admin.thresholds import Proposal
from node.admin.worklist import Page, StudySummary

if TYPE_CHECKING:
    from node.admin.erasure import Erasure

_console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 250)


class Result(BaseModel):
    study: str
    ok: bool
    detail: str
    held: list[Holding] = []


def _text(value: object) -> str:
    """Replace control characters, so that a patient's name cannot drive the terminal."""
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


def _result(study: StudySummary) -> list[str]:
    """Give the BAC, the suggestion and the delivery of a study in a list."""
    if not study.listed_findings:
        return ["", "", ""]
    delivery = f"{study.delivery} ({study.delivery_note})" if study.delivery_note else study.delivery
    cells = [wording.verdict(study.listed_findings), wording.suggestion(study.listed_findings), delivery]
    return [f"earlier: {cell}" for cell in cells] if study.outdated else cells


def worklist(found: Page) -> None:
    rows = (
        (
            f"{each.last_received_at:%Y-%m-%d %H:%M}",
            wording.person(each.patient_name),
            each.patient_id,
            each.accession_number,
            each.shown_state,
            *_result(each),
        )
        for each in found.studies
    )
    table(["Received", "Patient", "ID", "Accession", "State", "BAC", "Suggestion", "Delivery"], rows)
    if found.more:
        say(f"There are {found.total:,} in all: use --offset or --limit.")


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
    if detail.claimants:
        say("")
        _claimants(detail.claimants)
    if len(detail.revisions) > 1 or any(each.void for each in detail.revisions):
        say("")
        table(
            ["Revision", "Made for", "Void, as"],
            [(each.number, each.patient and _patient(each.patient), each.void) for each in detail.revisions],
        )
    if detail.to_remove:
        say("\nTo be removed at the destination", "bold")
        _holdings(detail.to_remove)
    if detail.deliveries:
        say("")
        table(
            ["Destination", "Output", "State", "Note"],
            [(each.destination, each.description, each.shown_state, each.note) for each in detail.deliveries],
        )
    say("")
    table(
        ["When", "What", "Detail", "Who"],
        [(f"{each.at:%d %b %H:%M:%S}", each.action, each.detail, each.actor) for each in detail.timeline],
    )


def _claimants(claimants: Sequence[Claimant]) -> None:
    rows = (
        (
            wording.person(each.patient_name),
            each.patient_id,
            each.birth_date,
            each.study_date,
            each.acquired,
            each.images,
            each.image,
        )
        for each in claimants
    )
    table(["Images of", "ID", "Born", "Study date", "Acquired", "Images", "For release --image"], rows)


def _patient(patient: Patient) -> str:
    return f"{wording.person(patient.patient_name)}, ID {patient.patient_id}, accession {patient.accession_number}"


def _holdings(held: Sequence[Holding]) -> None:
    table(
        ["Destination", "", "Sent under", "Output", "SOP Instance UID"],
        [
            (each.destination, each.remark, _patient(each.patient), each.description, each.sop_instance_uid)
            for each in held
        ],
    )


def erasure(done: "Erasure") -> None:
    say(f"Erased {counted(done.files, 'file')} of {counted(done.studies, 'study')}.")
    say("Remove these at the destination:" if done.held else "No destination has received anything of hers.")
    if done.held:
        _holdings(done.held)


def erasure_question(planned: "Erasure") -> str:
    who = f"{wording.person(planned.patient.patient_name)}, ID {planned.patient.patient_id}"
    born = planned.patient.birth_date or "on an unknown day"
    amount = f"{counted(planned.files, 'file')} of {counted(planned.studies, 'study')}"
    return _text(f"Erase {who}, born {born}, for good: {amount}?")


def proposals(found: Sequence[Proposal]) -> None:
    table(
        ["Device", "Women", "Recalled today (95% interval)", "With the new threshold"],
        [(each.device, each.women, each.today, each.proposed or f"refused: {each.refusal}") for each in found],
    )
    if thresholds := [each.threshold for each in found if each.threshold]:
        say("\nPut these in the configuration, and restart the workers:\n\nbirads:\n  thresholds:")
        for each in thresholds:
            device = json.dumps(each.device, ensure_ascii=False)
            say(f'    - {{device: {device}, model: "{each.model}", upper: {each.upper}}}')
        say("\nThese studies have no outcomes, so this says nothing of how many cancers a threshold finds.")


def results(found: Sequence[Result]) -> None:
    for result in found:
        say(f"{result.study}: {result.detail}")
        if result.held:
            _holdings(result.held)
    if not found:
        say("No study fits.")


def month(rows: Sequence[MonthRow]) -> None:
    def percent(rate: float | None) -> str:
        return "" if rate is None else f"{rate:.1%}"

    table(
        ["Device", "Models", "Studies", "Failures", "Turnaround (s)", "Slowest (s)", "BAC", "Recall"],
        [
            (
                row.device,
                row.models,
                row.studies,
                row.failures,
                row.median_turnaround_seconds,
                row.slowest_turnaround_seconds,
                percent(row.bac_rate),
                percent(row.recall_rate),
            )
            for row in rows
        ],
    )
