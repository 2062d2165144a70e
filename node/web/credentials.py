"""Tell who is asking, from a password, the token, an API key or a session's cookie."""

import hmac
import logging
import secrets
import threading

from fastapi import HTTPException

from node.admin import audit
from node.admin.accounts import key_hash, password_fits, plain_name
from node.ledger import accounts
from node.ledger.accounts import Account
from node.ledger.events import record
from node.roles import TOKEN, Role, User
from node.site import Site
from node.web.throttle import Throttle

SESSION_SECONDS = 12 * 3600
_UNKNOWN = "unknown"


class Credentials:
    """Each `by_` method returns None if the secret is wrong, and raises 429 while guessing is being slowed."""

    def __init__(self, site: Site) -> None:
        self._site, self._token = site, site.token.encode()
        self._throttle = Throttle()
        # Guesses that arrive together are still counted one by one, and only one holds Argon2's memory.
        self._one_password_at_a_time = threading.Lock()
        self._last_wrong_bearer: dict[str, str] = {}  # its hash, by address

    def by_password(self, typed_name: str, password: str, address: str) -> User | None:
        name = plain_name(typed_name) or _UNKNOWN
        with self._one_password_at_a_time:
            self._refuse_if_too_soon(name, address)
            account = self._account(name)
            # The account is read again, as its password may have been changed while the old one was being checked.
            if (
                password_fits(account, password)
                and account == self._account(name)
                and (user := _user(account, address))
            ):
                return user
            self._throttle.count_wrong_guess(name, address)
        # A name that has no account is not recorded, as it may be a password in the wrong box.
        why = "no such account" if not account else "it is disabled" if account.disabled_at else "wrong password"
        self._record_refusal(address, f"{name}: {why}" if account else why)
        return None

    def by_token(self, offered: str, address: str) -> User | None:
        if user := self._holder_of_token(offered, address):
            return user
        self._throttle.count_wrong_guess(TOKEN, address)
        self._record_refusal(address, "wrong token")
        return None

    def by_bearer(self, offered: str, address: str) -> User | None:
        """Check an API key or the token. A key is too long to guess, so a right one never has to wait."""
        hashed = key_hash(offered.strip())
        with self._site.ledger.read() as connection:
            key = accounts.by_secret_hash(connection, hashed)
        if key and key.disabled_at:
            audit.refused(self._site, f"{key.name}@{address}", "the key is revoked")
        if key:
            return _user(key, address)
        if user := self._holder_of_token(offered, address):
            return user
        # A script that repeats an old token is not guessing, and must not lock out the others on its machine.
        if self._last_wrong_bearer.get(address) != hashed:
            self._last_wrong_bearer[address] = hashed
            self._throttle.count_wrong_guess(TOKEN, address)
        audit.refused(self._site, f"{_UNKNOWN}@{address}", "not the token, nor a key")
        return None

    def by_cookie(self, cookie: str, address: str) -> User | None:
        """The account is read at every request, so that a new role or a disabling counts at once."""
        with self._site.ledger.read() as connection:
            name = accounts.session_holder(connection, self._cookie_hash(cookie))
            if name == TOKEN:
                return User(TOKEN, Role.ADMINISTRATOR, address)
            return _user(accounts.by_name(connection, name), address) if name else None

    def start_session(self, user: User, former_cookie: str) -> str:
        """Returns the cookie. The browser's former session ends, whoever's it was."""
        cookie = secrets.token_urlsafe(32)
        with self._site.ledger.write() as connection:
            accounts.end_session(connection, self._cookie_hash(former_cookie))
            accounts.start_session(connection, self._cookie_hash(cookie), user.name, SESSION_SECONDS)
            record(connection, None, user.actor, "logged in")
        return cookie

    def end_session(self, cookie: str, address: str) -> None:
        if user := self.by_cookie(cookie, address):
            with self._site.ledger.write() as connection:
                accounts.end_session(connection, self._cookie_hash(cookie))
                record(connection, None, user.actor, "logged out")

    def _cookie_hash(self, cookie: str) -> str:
        """The hash is keyed by the token, so replacing the token ends every session."""
        return hmac.new(self._token, cookie.encode(errors="replace"), "sha256").hexdigest()

    def _account(self, name: str) -> Account | None:
        with self._site.ledger.read() as connection:
            return accounts.by_name(connection, name)

    def _holder_of_token(self, offered: str, address: str) -> User | None:
        self._refuse_if_too_soon(TOKEN, address)
        right = hmac.compare_digest(offered.strip().encode(errors="replace"), self._token)
        return User(TOKEN, Role.ADMINISTRATOR, address) if right else None

    def _refuse_if_too_soon(self, name: str, address: str) -> None:
        if seconds := self._throttle.wait(name, address):
            raise HTTPException(429, f"Too many wrong tries. Try again in {seconds} s.", {"Retry-After": str(seconds)})

    def _record_refusal(self, address: str, why: str) -> None:
        with self._site.ledger.write() as connection:
            record(connection, None, f"{_UNKNOWN}@{address}", "login refused", why, logging.WARNING)


def _user(account: Account | None, address: str) -> User | None:
    if not account or account.disabled_at:
        return None
    return User(account.name, account.role, address, account.read_only)
