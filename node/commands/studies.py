"""`studies` and `explain`: find a study, and say where it is."""

from typing import Annotated

import typer

from mammography.findings import Verdict
from mammography.plurals import counted
from node import printing
from node.admin import audit, status, study, worklist
from node.admin.errors import NotFoundError
from node.commands.common import Json, Name, command_actor, open_site
from node.ledger.database import Connection
from node.ledger.listing import DeliveryFilter
from node.ledger.states import StudyState
from node.ledger.studies import named

app = typer.Typer()


@app.command()
def studies(
    context: typer.Context,
    search: Annotated[str, typer.Argument(help="Words of a name, ID or accession number, or a UID.")] = "",
    state: StudyState | None = None,
    bac: Verdict | None = None,
    recall: Annotated[bool | None, typer.Option("--recall/--no-recall")] = None,
    undelivered: Annotated[bool, typer.Option("--undelivered", help="Waiting, given up, or never sent.")] = False,
    delivery: DeliveryFilter | None = None,
    limit: Annotated[int, typer.Option(min=1, max=1000)] = 50,
    offset: Annotated[int, typer.Option(min=0)] = 0,
    json: Json = False,
) -> None:
    """List studies, the newest first."""
    wanted = worklist.Filter(
        search=search[:200],
        state=state,
        bac=bac,
        recall=recall,
        undelivered=undelivered,
        delivery=delivery,
        limit=limit,
        offset=offset,
    )
    with open_site(context) as site:
        with site.ledger.read() as connection:
            page = worklist.worklist(connection, wanted)
        audit.listed(site, command_actor(), [each.study_instance_uid for each in page.studies], "studies")
    printing.show(page.studies, json, lambda: printing.worklist(page))


def _why_not_found(connection: Connection, name: str) -> str:
    similar = worklist.worklist(connection, worklist.Filter(search=name[:200], limit=1)).total if name.strip() else 0
    hint = f" The command `studies` finds {counted(similar, 'study')} with a name or number like it." if similar else ""
    refusals = status.recent_events(connection, ("refused",), 24)
    lately = "".join(f"\n  {each.at:%d %b %H:%M}  {each.actor}: {each.detail}" for each in refusals)
    return f"The node has no such study.{hint} In the last day it has refused:{lately or ' nothing.'}"


@app.command()
def explain(context: typer.Context, name: Name, json: Json = False) -> None:
    """Say where a study is, and why."""
    with open_site(context) as site:
        with site.ledger.read() as connection:
            rows = named(connection, name)
            details = [study.detail(connection, row) for row in rows]
            if not rows:
                raise NotFoundError(_why_not_found(connection, name))
        for row in rows:
            audit.viewed(site, command_actor(), row.uid)
    printing.show(details, json, lambda: printing.studies(details))
