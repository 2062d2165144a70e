import rich
from typer.testing import CliRunner

from models.__main__ import app


def models(*arguments, status=0):
    """Run `python -m models` in this process, and return its output on one line."""
    rich.reconfigure(width=200)  # The shared console may have taken its width in an earlier test.
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, env={"COLUMNS": "200"})
    assert done.exit_code == status, done.output
    return " ".join(done.output.split())
