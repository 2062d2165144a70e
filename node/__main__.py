from pathlib import Path
from typing import Annotated

import typer

from node.cli import explained, new_app
from node.logs import start_logging
from node.site import Site

app = new_app("A DICOM node for screening mammography. With no command, it serves.")


@app.callback(invoke_without_command=True)
def main(
    context: typer.Context, config: Annotated[Path, typer.Option(help="The YAML file.")] = Path("config.yaml")
) -> None:
    start_logging()
    context.obj = config
    if context.invoked_subcommand is None:
        from node.service import serve

        with explained():
            serve(Site.enter(config), config)


if __name__ == "__main__":
    app(prog_name="python -m node")
