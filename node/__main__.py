"""`python -m node`: serve, or run one of `node.commands`."""

from pathlib import Path
from typing import Annotated

import typer

from node.cli import explained, new_app
from node.commands import accounts, audit, changes, check, cohorts, console, erase, quality, studies
from node.logs import log, start_logging
from node.site import Site

app = new_app(
    "A DICOM node for screening mammography. With no command, it serves. Exit status: "
    "1 for a problem found, 2 for bad set-up."
)
for subject in (check, studies, changes, erase, quality, cohorts, console, accounts, audit):
    app.add_typer(subject.app)


@app.callback(invoke_without_command=True)
def main(
    context: typer.Context, config: Annotated[Path, typer.Option(help="The YAML file.")] = Path("config.yaml")
) -> None:
    start_logging()
    context.obj = config
    if context.invoked_subcommand is None:
        from node.service.serving import serve

        with explained():
            serve(Site.enter(config), config)
    elif context.invoked_subcommand != "console":
        log.setLevel("ERROR")  # a command prints its own answer


if __name__ == "__main__":
    app(prog_name="python -m node")
