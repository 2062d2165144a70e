"""What the command lines of the node and the workers share."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from node.config import ConfigError
from node.ledger.database import LedgerAccessError, LedgerError
from node.logs import describe
from node.site import StartError

BAD_SETUP = 2


def new_app(description: str) -> typer.Typer:
    # Tracebacks with local variables would print patient data.
    return typer.Typer(help=description, add_completion=False, pretty_exceptions_enable=False)


@contextmanager
def explained(*others: type[Exception]) -> Iterator[None]:
    """An error that carries its own remedy ends the program without a traceback."""
    expected: tuple[type[Exception], ...] = (ConfigError, LedgerError, StartError, *others)
    try:
        yield
    except expected as error:
        typer.echo(error, err=True)
        raise typer.Exit(BAD_SETUP) from None
    except LedgerAccessError as error:
        typer.echo(f"The ledger does not answer ({describe(error)}). Run `check`.", err=True)
        raise typer.Exit(1) from None


def exit_with_parent() -> None:
    """End this process when the node does. The node holds standard input, which closes however the node ends."""

    def wait() -> None:
        while os.read(sys.stdin.fileno(), 1):
            pass
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()
