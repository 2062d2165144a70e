"""`audit`: who did what."""

from typing import Annotated

import typer

from node import printing
from node.admin import status
from node.commands.common import Json, open_site

app = typer.Typer()


@app.command()
def audit(context: typer.Context, hours: Annotated[float, typer.Option(min=0)] = 24, json: Json = False) -> None:
    """Who stored, queried, retrieved, viewed and changed what."""
    with open_site(context) as site, site.ledger.read() as connection:
        trail = status.recent_events(connection, (), hours, limit=None)[::-1]
    rows = (
        (f"{each.at:%Y-%m-%d %H:%M:%S}", each.actor, each.action, each.study_instance_uid, each.detail)
        for each in trail
    )
    printing.show(trail, json, lambda: printing.table(["When", "Who", "What", "Study", "Detail"], rows))
