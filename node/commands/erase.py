"""`erase`: remove a woman from the node."""

from typing import Annotated

import typer

from node import printing
from node.commands.common import Json, command_actor, open_site

app = typer.Typer()


@app.command()
def erase(
    context: typer.Context,
    patient_id: str,
    issuer: Annotated[str | None, typer.Option(help="Where the ID fits several women.")] = None,
    birth_date: Annotated[str | None, typer.Option(help="YYYYMMDD, where the ID fits several women.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    json: Json = False,
) -> None:
    """Remove a woman's files, names, findings and pictures for good, and list what destinations hold."""
    from node.admin import erasure

    with open_site(context, OSError) as site:
        request = erasure.Request(site, patient_id, issuer, birth_date and birth_date.replace("-", ""))
        if not yes:
            typer.confirm(printing.erasure_question(request.preview(command_actor())), abort=True, err=True)
        done = request.carry_out(command_actor())
        printing.show(done, json, lambda: printing.erasure(done))
        if not json:
            printing.say(f"The audit trail now calls her {done.audit_name}. Keep that with her request.")
        erasure.compact(site)
