"""What the command lines of the node and the workers share."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from node.config_file import ConfigError
from node.ledger.database import LedgerError
from node.site import StartError

BAD_SETUP = 2


def new_app(description: str) -> typer.Typer:
    # Tracebacks with local variables would print patient data.
    return typer.Typer(help=description, add_completion=False, pretty_exceptions_enable=False)


@contextmanager
def explained(*others: type[Exception]) -> Iterator[None]:
    """An error that carries its own remedy ends the program without a traceback."""
    try:
        yield
    except (ConfigError, LedgerError, StartError, *others) as error:
        typer.echo(error, err=True)
        raise typer.Exit(BAD_SETUP) from None
