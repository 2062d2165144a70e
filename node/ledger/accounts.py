"""Accounts, which are people and API keys, and the sessions of those who are logged in."""

import time
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select

from node.ledger.database import insert_or
from node.ledger.schema import events
from node.ledger.schema.people import accounts, sessions
from node.roles import Role


@dataclass(frozen=True)
class Account:
    name: str
    role: Role
    secret_hash: str = field(repr=False)
    read_only: bool
    created_at: float
    disabled_at: float | None


def _where(connection: Connection, *conditions: ColumnElement[bool]) -> list[Account]:
    rows = connection.execute(select(accounts).where(*conditions).order_by(accounts.c.name))
    return [Account(**{**row._mapping, "role": Role(row.role)}) for row in rows]


def every(connection: Connection) -> list[Account]:
    return _where(connection)


def by_name(connection: Connection, name: str) -> Account | None:
    return next(iter(_where(connection, accounts.c.name == name)), None)


def by_secret_hash(connection: Connection, secret_hash: str) -> Account | None:
    return next(iter(_where(connection, accounts.c.secret_hash == secret_hash)), None)


def last_active_at(connection: Connection, name: str) -> float | None:
    """Return the time of the account's latest entry in the audit trail."""
    return connection.scalar(select(func.max(events.c.at)).where(events.c.person == name))


def add(connection: Connection, name: str, role: Role, secret_hash: str, *, read_only: bool) -> bool:
    """Returns False if the name is taken."""
    values = {"name": name, "role": role, "secret_hash": secret_hash, "read_only": read_only, "created_at": time.time()}
    insert = insert_or(connection, accounts).values(values).on_conflict_do_nothing()
    return connection.scalar(insert.returning(accounts.c.name)) is not None


def change(connection: Connection, name: str, **values: Any) -> None:
    connection.execute(accounts.update().where(accounts.c.name == name).values(values))


def start_session(connection: Connection, cookie_hash: str, name: str, seconds: float) -> None:
    now = time.time()
    connection.execute(sessions.delete().where(sessions.c.expires_at <= now))
    connection.execute(sessions.insert().values(cookie_hash=cookie_hash, name=name, expires_at=now + seconds))


def session_holder(connection: Connection, cookie_hash: str) -> str | None:
    live = (sessions.c.cookie_hash == cookie_hash) & (sessions.c.expires_at > time.time())
    return connection.scalar(select(sessions.c.name).where(live))


def end_session(connection: Connection, cookie_hash: str) -> None:
    connection.execute(sessions.delete().where(sessions.c.cookie_hash == cookie_hash))


def end_sessions_of(connection: Connection, name: str) -> None:
    connection.execute(sessions.delete().where(sessions.c.name == name))
