"""The options and helpers that the commands share."""

import getpass
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated

import typer

from node.admin.errors import AdminError
from node.cli import explained
from node.site import Site

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Name = Annotated[str, typer.Argument(metavar="STUDY", help="A Study Instance UID, accession number or patient ID.")]
Names = Annotated[
    list[str] | None,
    typer.Argument(metavar="[STUDY]...", help="Study Instance UIDs, accession numbers or patient IDs."),
]
Day = Annotated[datetime, typer.Option(formats=["%Y-%m-%d", "%Y%m%d"], help="A study date, included.")]
OptionalDay = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d", "%Y%m%d"], help="A study date, included.")]


@contextmanager
def open_site(context: typer.Context, *expected: type[Exception]) -> Iterator[Site]:
    problems: tuple[type[Exception], ...] = (AdminError, *expected)
    with explained():
        try:
            yield Site.enter(context.obj)
        except problems as error:
            typer.echo(error, err=True)
            raise typer.Exit(1) from None


def command_actor() -> str:
    """Under `sudo -u`, the audit trail names the person who typed the command rather than the service's account."""
    return f"{os.environ.get('SUDO_USER') or getpass.getuser()}@command"
