"""Each command imports what it needs, as a worker that only delivers must not load torch."""

from pathlib import Path
from typing import Annotated

import typer

from node.cli import explained, new_app
from node.config import Config
from node.config_file import load_config
from node.ledger.roster import Queue
from node.logs import start_logging
from node.site import Site

app = new_app("With no command, a Celery worker for the node that the configuration describes.")
ConfigOption = Annotated[Path | None, typer.Option(help="The node's YAML file.")]


@app.callback(invoke_without_command=True)
def main(
    context: typer.Context,
    config: ConfigOption = None,
    queue: Annotated[list[Queue] | None, typer.Option(help="The queue to serve; both by default.")] = None,
    supervised: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    start_logging()
    context.obj = config
    if context.invoked_subcommand is None:
        from workers.worker import Worker, exit_with_parent

        if supervised:
            exit_with_parent()
        with explained():
            Worker(Site.enter(config or Path("config.yaml")), queue or list(Queue)).run()


@app.command()
def analyse(
    context: typer.Context,
    paths: Annotated[list[Path], typer.Argument(exists=True, help="DICOM files, or folders of them.")],
    out: Annotated[Path, typer.Option(file_okay=False, help="Gets a folder for each study.")],
    config: ConfigOption = None,
) -> None:
    """Analyse files, with no node or broker. Exits with 1 if a study failed or a file was unreadable."""
    from workers.files import analyse_files

    with explained(OSError):
        config = config or context.obj
        if not analyse_files(paths, out, load_config(config) if config else Config()):
            raise typer.Exit(1)


@app.command()
def demo(
    folder: Annotated[Path, typer.Option(file_okay=False, help="For the demonstration's files.")] = Path("demo"),
) -> None:
    """Send a simulated study through a real node to a stand-in PACS, and print the findings."""
    from workers.demo import run_demo

    with explained():
        run_demo(folder)


if __name__ == "__main__":
    app(prog_name="python -m workers")
