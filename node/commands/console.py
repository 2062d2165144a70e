"""The commands that serve the console, and lead to it."""

import typer

from node import printing
from node.cli import exit_with_parent
from node.commands.common import Json, open_site

app = typer.Typer()


@app.command(hidden=True)
def console(context: typer.Context, supervised: bool = False) -> None:
    from node.web.server import serve_console

    if supervised:
        exit_with_parent()
    with open_site(context) as site:
        serve_console(site)


@app.command()
def link(context: typer.Context, json: Json = False) -> None:
    """Print the address that logs you in to the console. It holds the token."""
    with open_site(context, OSError) as site:
        printing.show(site.console_link, json, lambda: typer.echo(site.console_link))
