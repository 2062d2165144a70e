"""`erase` and `compact`: remove a woman from the node."""

from typing import Annotated

import typer

from node import printing
from node.admin.errors import NotFoundError
from node.commands.common import Json, command_actor, open_site

app = typer.Typer()


@app.command()
def erase(
    context: typer.Context,
    patient_id: str,
    issuer: Annotated[str | None, typer.Option(help="Where the ID fits several women.")] = None,
    birth_date: Annotated[str | None, typer.Option(help="YYYYMMDD, where the ID fits several women.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    later: Annotated[bool, typer.Option("--compact-later", help="Leave the slow part to `compact`.")] = False,
    json: Json = False,
) -> None:
    """Remove a woman's files, names, findings and pictures for good, and list what destinations hold."""
    from node.admin import erasure

    with open_site(context, OSError) as site:
        try:
            request = erasure.Request(site, patient_id, issuer, birth_date and birth_date.replace("-", ""))
        except NotFoundError:
            if not later:
                erasure.compact(site)  # This may be the repeat of an erasure that was cut short.
            raise
        if not yes:
            typer.confirm(printing.erasure_question(request.preview(command_actor())), abort=True, err=True)
        done = request.carry_out(command_actor())
        printing.show(done, json, lambda: printing.erasure(done))
        if not json:
            printing.say(f"The audit trail now calls her {done.audit_name}. Keep that with her request.")
        if later:
            typer.echo("The database's files hold traces of her until you run `compact`.", err=True)
        else:
            erasure.compact(site)


@app.command()
def compact(context: typer.Context, json: Json = False) -> None:
    """Rewrite the database's files if an erasure has left traces in them. Other work waits meanwhile."""
    from node.admin import erasure

    with open_site(context) as site:
        rewritten = erasure.compact(site)
    said = "The database's files are rewritten." if rewritten else "No erasure is waiting for this."
    printing.show({"rewritten": rewritten}, json, lambda: printing.say(said))
