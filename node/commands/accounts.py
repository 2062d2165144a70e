"""`users` and `keys`: who may use the console and the API."""

import sys
from datetime import datetime
from typing import Annotated

import typer

from node import printing
from node.admin import accounts
from node.commands.common import Json, command_actor, open_site
from node.roles import Role

app = typer.Typer()
users = typer.Typer(help="Add and change the accounts of people.", no_args_is_help=True)
keys = typer.Typer(help="Add and revoke API keys, for programs.", no_args_is_help=True)
app.add_typer(users, name="users")
app.add_typer(keys, name="keys")

FromStdin = Annotated[bool, typer.Option("--password-stdin", help="Read the password from standard input.")]


def _new_password(from_stdin: bool) -> str:
    """A password is never an argument, which other users of the machine could see."""
    if from_stdin:
        return sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n")
    return typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)


def _done(text: str, json: bool) -> None:
    printing.show({"detail": text}, json, lambda: printing.say(text))


def _list(context: typer.Context, json: bool, *, of_keys: bool) -> None:
    def minute(moment: datetime | None) -> str:
        return f"{moment:%Y-%m-%d %H:%M}" if moment else ""

    with open_site(context) as site:
        found = accounts.listed(site, keys=of_keys)
    rows = (
        (
            each.name,
            f"{each.role}, read-only" if each.read_only else each.role,
            *map(minute, (each.created_at, each.last_active_at, each.disabled_at)),
        )
        for each in found
    )
    headings = ["Name", "Role", "Added", "Last active", "Revoked" if of_keys else "Disabled"]
    printing.show(found, json, lambda: printing.table(headings, rows))


@users.command("add")
def add_user(
    context: typer.Context, name: str, role: Role = Role.VIEWER, from_stdin: FromStdin = False, json: Json = False
) -> None:
    """Add a person. It asks for her first password, which she can change in the console."""
    with open_site(context) as site:
        accounts.add_user(site, name, role, _new_password(from_stdin), command_actor())
    _done(f"{name} can log in as {role}.", json)


@users.command("list")
def list_users(context: typer.Context, json: Json = False) -> None:
    """List the people."""
    _list(context, json, of_keys=False)


@users.command("role")
def set_role(context: typer.Context, name: str, role: Role, json: Json = False) -> None:
    """Change a person's role. It counts from her next request."""
    with open_site(context) as site:
        accounts.set_role(site, name, role, command_actor())
    _done(f"{name} is now {role}.", json)


@users.command("password")
def set_password(context: typer.Context, name: str, from_stdin: FromStdin = False, json: Json = False) -> None:
    """Give a person a new password, and log her out everywhere."""
    with open_site(context) as site:
        accounts.set_password(site, name, _new_password(from_stdin), command_actor())
    _done(f"{name} has a new password.", json)


@users.command()
def disable(context: typer.Context, name: str, json: Json = False) -> None:
    """Shut a person out at once. Her verdicts and audit entries stay."""
    with open_site(context) as site:
        accounts.disable(site, name, command_actor())
    _done(f"{name} is disabled.", json)


@users.command()
def enable(context: typer.Context, name: str, json: Json = False) -> None:
    """Let a disabled person log in again."""
    with open_site(context) as site:
        accounts.enable(site, name, command_actor())
    _done(f"{name} is enabled.", json)


@users.command()
def logout(context: typer.Context, name: str, json: Json = False) -> None:
    """End a person's sessions, or with the name `token` those that the token began."""
    with open_site(context) as site:
        accounts.log_out_everywhere(site, name, command_actor())
    _done(f"{name} is logged out everywhere.", json)


@keys.command("add")
def add_key(
    context: typer.Context,
    name: str,
    role: Role = Role.VIEWER,
    read_only: Annotated[bool, typer.Option("--read-only", help="It can change nothing, whatever its role.")] = False,
    json: Json = False,
) -> None:
    """Print a new key. It cannot be shown again."""
    with open_site(context) as site:
        key = accounts.add_key(site, name, role, command_actor(), read_only=read_only)
    printing.show({"key": key}, json, lambda: typer.echo(key))


@keys.command("list")
def list_keys(context: typer.Context, json: Json = False) -> None:
    """List the keys' names."""
    _list(context, json, of_keys=True)


@keys.command()
def revoke(context: typer.Context, name: str, json: Json = False) -> None:
    """Stop a key from working, at once and for good."""
    with open_site(context) as site:
        accounts.revoke_key(site, name, command_actor())
    _done(f"{name} is revoked.", json)
