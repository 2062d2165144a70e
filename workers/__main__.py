"""Each command imports what it needs, as a worker that only delivers must not load torch."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from node.cli import exit_with_parent, explained, new_app
from node.config import Config, load_config
from node.ledger.states import Queue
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
        from workers.worker import Worker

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
    saliency: Annotated[bool, typer.Option("--saliency", help="Also draw where the BI-RADS model looked.")] = False,
    identified: Annotated[
        bool, typer.Option("--identified", help="Put names, IDs and dates in the CSV file, and not pseudonyms.")
    ] = False,
) -> None:
    """Analyse files, with no node or broker, and list them in results.csv. Run it again to resume.

    It exits with 1 if a study failed or a file was unreadable.
    """
    from workers.files import analyse_files

    with explained(OSError):
        config = config or context.obj
        settings = load_config(config) if config else Config()
        if not analyse_files(paths, out, settings, saliency=saliency, identified=identified):
            raise typer.Exit(1)


@app.command()
def models(context: typer.Context) -> None:
    """Load the models as a worker would, and name them and the device."""
    from workers.loading import load_pipeline

    with explained():
        pipeline = load_pipeline(load_config(context.obj) if context.obj else Config())
    typer.echo(f"{', '.join(f'{model.name} {model.version}' for model in pipeline.models)} on {pipeline.runtime}")


@app.command()
def demo(
    folder: Annotated[Path, typer.Option(file_okay=False, help="For the demonstration's files.")] = Path("demo"),
    stay: Annotated[
        bool | None, typer.Option(help="Keep the console up until Ctrl-C; by default, in a terminal.")
    ] = None,
) -> None:
    """Send simulated studies through a real node to a stand-in PACS, print the findings, and show the console."""
    from workers.demo import run_demo

    with explained():
        run_demo(folder, stay=sys.stdin.isatty() and sys.stdout.isatty() if stay is None else stay)


if __name__ == "__main__":
    app(prog_name="python -m workers")
