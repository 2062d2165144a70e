"""The commands that say how the models do at this site."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from mammography.plurals import counted
from node import printing
from node.admin import cohort
from node.admin.results import write_results
from node.admin.thresholds import propose
from node.commands.common import Json, OptionalDay, command_actor, open_site

app = typer.Typer()


@app.command()
def thresholds(
    context: typer.Context,
    recall_rate: Annotated[float, typer.Option(min=1, max=50, metavar="PERCENT", help="The share of women to recall.")],
    json: Json = False,
) -> None:
    """Propose each device's own recall threshold, from its stored screening studies."""
    with open_site(context) as site:
        proposals = propose(site, recall_rate / 100)
    printing.show(proposals, json, lambda: printing.proposals(proposals))
    raise typer.Exit(not any(each.threshold for each in proposals))


@app.command()
def results(
    context: typer.Context,
    out: Annotated[Path, typer.Option(dir_okay=False, help="The CSV file.")],
    since: OptionalDay = None,
    until: OptionalDay = None,
) -> None:
    """Write the stored results and the readers' verdicts, for `python -m models evaluate` and `recalibrate`."""
    with open_site(context, OSError) as site, out.open("w", newline="", encoding="utf-8-sig") as lines:
        typer.echo(counted(write_results(site, lines, command_actor(), since, until), "study"))


@app.command()
def report(
    context: typer.Context,
    month: Annotated[
        datetime | None, typer.Argument(formats=["%Y-%m"], help="Of arrival; this month by default.")
    ] = None,
    json: Json = False,
) -> None:
    """Print a month by station and model: volume, failures, turnaround, and BAC and recall rates."""
    with open_site(context) as site, site.ledger.read() as connection:
        rows = cohort.month_report(connection, month or datetime.now())
    printing.show(rows, json, lambda: printing.month(rows))
