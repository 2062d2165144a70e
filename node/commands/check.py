"""`check`: try an installation."""

import typer

from node import printing
from node.commands.common import Json

app = typer.Typer()


@app.command()
def check(context: typer.Context, json: Json = False) -> None:
    """Try the configuration, disk, broker, ledger, models and each peer, and show who was refused lately."""
    from node.admin.checks import run_checks

    checks = list(run_checks(context.obj))
    printing.show(
        checks,
        json,
        lambda: printing.table(
            ["", "Check", "Detail"], [("ok" if each.ok else "FAIL", each.name, each.detail) for each in checks]
        ),
    )
    raise typer.Exit(not all(each.ok for each in checks))
