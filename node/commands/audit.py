"""`audit`: who did what, to whose study."""

from datetime import datetime, timedelta
from typing import Annotated

import typer
from pydantic import ValidationError

from mammography import wording
from node import printing
from node.admin import audit as trail
from node.commands.common import Json, command_actor, open_site

app = typer.Typer()

_DEFAULT_HOURS = 24
_MOST_HOURS = 50 * 365 * 24  # further back than any ledger goes

Day = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d", "%Y%m%d"], help="A day of the entries, included.")]


@app.command()
def audit(
    context: typer.Context,
    person: Annotated[str, typer.Option(help="An account, key:NAME, token, or an AE title.")] = "",
    patient: Annotated[str, typer.Option(help="A patient ID, accession number, study UID or name.")] = "",
    action: Annotated[str, typer.Option(help="Such as viewed, queried or downloaded.")] = "",
    hours: Annotated[float | None, typer.Option(min=0, help="How far back; 24 unless another option narrows.")] = None,
    since: Day = None,
    until: Day = None,
    entry: Annotated[int | None, typer.Option(min=1, max=2**62, help="One entry, with all its patients.")] = None,
    json: Json = False,
) -> None:
    """Show who stored, queried, retrieved, viewed and changed what, and for which patient."""
    if hours is not None and since:
        raise typer.BadParameter("give --hours or --since, not both")
    try:
        wanted = trail.Filter(person=person, patient=patient, action=action, since=since, until=until)
    except ValidationError as error:
        raise typer.BadParameter(f"--{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}") from None
    if hours is None and wanted == trail.Filter():
        hours = _DEFAULT_HOURS
    start = None if hours is None else datetime.now().astimezone() - timedelta(hours=min(hours, _MOST_HOURS))
    with open_site(context) as site:
        if entry:
            found = [trail.entry(site, command_actor(), entry)]
        else:
            found = trail.search(site, command_actor(), wanted, start=start)[::-1]
    rows = (
        (
            each.number,
            f"{each.at:%Y-%m-%d %H:%M:%S}",
            each.actor,
            each.action,
            _patients(each),
            each.study_instance_uid,
            each.detail,
        )
        for each in found
    )
    headings = ["Entry", "When", "Who", "What", "Patient", "Study", "Detail"]
    printing.show(found, json, lambda: printing.table(headings, rows))


def _patients(entry: trail.Entry) -> str:
    named = [each.erased or f"{wording.person(each.patient_name)} ({each.patient_id})" for each in entry.patients]
    if entry.studies > len(named):
        named.append(f"{entry.studies} studies in all")
    return "\n".join(dict.fromkeys(named))
