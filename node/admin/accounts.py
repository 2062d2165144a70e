"""Make and change the accounts of people, and API keys. Every change is in the audit trail."""

import hashlib
import re
import secrets
import time
import unicodedata
from datetime import datetime

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from pydantic import BaseModel

from node.admin.errors import AdminError, NotFoundError
from node.admin.worklist import moment
from node.ledger import accounts
from node.ledger.accounts import Account
from node.ledger.database import Connection
from node.ledger.events import NODE, record
from node.roles import KEY_PREFIX, TOKEN, Role
from node.site import Site

SHORTEST_PASSWORD, LONGEST_PASSWORD = 12, 1000
_LEAST_DIFFERENT_CHARACTERS = 5
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,63}")
_RESERVED = (TOKEN, NODE, "unknown", "console", "api")  # the audit trail uses these, or did before there were accounts
_hasher = PasswordHasher()


class Listed(BaseModel):
    name: str
    role: Role
    read_only: bool
    created_at: datetime
    disabled_at: datetime | None
    last_active_at: datetime | None


def plain_name(typed: str) -> str | None:
    """Return a name as it is stored, or None if no account can have it."""
    name = typed.strip().lower()
    return name if _NAME.fullmatch(name) and name not in _RESERVED else None


def _valid_name(typed: str) -> str:
    if name := plain_name(typed):
        return name
    raise AdminError(
        f"{typed!r} cannot be a name. Use up to 64 letters, digits, dots, hyphens and underscores, "
        f"and none of {', '.join(_RESERVED)}."
    )


def _as_hashed(password: str) -> bytes:
    """Keyboards differ in how they compose an accented letter."""
    return unicodedata.normalize("NFKC", password).encode(errors="replace")


def _password_hash(name: str, password: str) -> str:
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise AdminError(f"A password needs {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters.")
    if len(set(password.lower().replace(name, ""))) < _LEAST_DIFFERENT_CHARACTERS:
        raise AdminError("That password is too easy to guess: it is mostly the name, or a few characters repeated.")
    return _hasher.hash(_as_hashed(password))


def password_fits(account: Account | None, password: str) -> bool:
    """Check a password. It takes as long with no account, so that the time does not tell which names exist."""
    if not account:
        _hasher.hash(_as_hashed(password))
        return False
    try:
        return _hasher.verify(account.secret_hash, _as_hashed(password))
    except VerificationError:
        return False


def key_hash(key: str) -> str:
    """A key is long and random, so a fast hash protects it."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def _existing(connection: Connection, name: str) -> Account:
    if account := accounts.by_name(connection, name):
        return account
    raise NotFoundError(f"There is no {name}. `{'keys' if name.startswith(KEY_PREFIX) else 'users'} list` shows all.")


def add_user(site: Site, name: str, role: Role, password: str, actor: str = NODE) -> None:
    name = _valid_name(name)
    _add(site, name, role, _password_hash(name, password), actor, read_only=False)


def add_key(site: Site, name: str, role: Role, actor: str = NODE, *, read_only: bool = False) -> str:
    """Returns the key. Only its hash is stored, so it cannot be shown again."""
    key = f"mmn_{secrets.token_urlsafe(32)}"
    _add(site, KEY_PREFIX + _valid_name(name), role, key_hash(key), actor, read_only=read_only)
    return key


def _add(site: Site, name: str, role: Role, secret_hash: str, actor: str, *, read_only: bool) -> None:
    with site.ledger.write() as connection:
        if not accounts.add(connection, name, role, secret_hash, read_only=read_only):
            raise AdminError(f"{name} is taken. A name is never used twice, so that the audit trail stays clear.")
        record(connection, None, actor, "account added", f"{name}, {role}{', read-only' if read_only else ''}")


def set_role(site: Site, name: str, role: Role, actor: str) -> None:
    with site.ledger.write() as connection:
        account = _existing(connection, _valid_name(name))
        accounts.change(connection, account.name, role=role)
        record(connection, None, actor, "account changed", f"{account.name} is now {role}, and was {account.role}")


def set_password(site: Site, name: str, password: str, actor: str) -> None:
    """Set a person's password, which also logs her out everywhere."""
    name = _valid_name(name)
    _change(site, name, actor, "has a new password", secret_hash=_password_hash(name, password))


def disable(site: Site, name: str, actor: str) -> None:
    _change(site, _valid_name(name), actor, "is disabled", disabled_at=time.time())


def enable(site: Site, name: str, actor: str) -> None:
    _change(site, _valid_name(name), actor, "is enabled", disabled_at=None)


def revoke_key(site: Site, name: str, actor: str) -> None:
    _change(site, KEY_PREFIX + _valid_name(name.removeprefix(KEY_PREFIX)), actor, "is revoked", disabled_at=time.time())


def _change(site: Site, name: str, actor: str, what: str, **values: object) -> None:
    with site.ledger.write() as connection:
        _existing(connection, name)
        accounts.change(connection, name, **values)
        accounts.end_sessions_of(connection, name)
        record(connection, None, actor, "account changed", f"{name} {what}")


def log_out_everywhere(site: Site, name: str, actor: str) -> None:
    """End a person's sessions, or with the name "token" those that the token began."""
    with site.ledger.write() as connection:
        holder = name if name == TOKEN else _existing(connection, _valid_name(name)).name
        accounts.end_sessions_of(connection, holder)
        record(connection, None, actor, "account changed", f"{holder} is logged out everywhere")


def any_person(site: Site) -> bool:
    """Say whether anyone can log in by name."""
    with site.ledger.read() as connection:
        return any(not each.disabled_at and not each.name.startswith(KEY_PREFIX) for each in accounts.every(connection))


def listed(site: Site, *, keys: bool) -> list[Listed]:
    """List the API keys, or else the people."""
    with site.ledger.read() as connection:
        return [
            Listed(
                name=each.name.removeprefix(KEY_PREFIX),
                role=each.role,
                read_only=each.read_only,
                created_at=moment(each.created_at),
                disabled_at=_moment_or_none(each.disabled_at),
                last_active_at=_moment_or_none(accounts.last_active_at(connection, each.name)),
            )
            for each in accounts.every(connection)
            if each.name.startswith(KEY_PREFIX) == keys
        ]


def _moment_or_none(seconds: float | None) -> datetime | None:
    return moment(seconds) if seconds else None
