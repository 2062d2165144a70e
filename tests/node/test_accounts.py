import json
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from html import unescape
from types import SimpleNamespace

import pytest
from argon2 import PasswordHasher
from typer.testing import CliRunner

from node.admin import accounts, audit
from node.admin.errors import AdminError
from node.commands import accounts as commands
from node.config import Config
from node.ledger.schema import people
from node.roles import Role
from node.site import Site
from node.web import throttle
from node.web.server import create_app
from tests.node.acting import rows
from tests.node.browsing import PASSWORD, client, log_in, person


@pytest.fixture
def app(tmp_path, monkeypatch):
    monkeypatch.setattr(accounts, "_hasher", PasswordHasher(time_cost=1, memory_cost=64))  # for the tests' speed
    return create_app(Site.open(Config(data_dir=tmp_path / "data")))


@pytest.fixture
def later(monkeypatch):
    """Stops the throttle's clock, and moves it on when called."""
    now = [time.monotonic()]
    monkeypatch.setattr(throttle, "time", SimpleNamespace(monotonic=lambda: now[0]))
    return lambda seconds: now.append(now.pop() + seconds)


def is_logged_in(http):
    return http.get("/api/status").status_code == 200


def copy_of(http, app):
    thief = client(app)
    thief.cookies.update(dict(http.cookies))
    return thief


def test_no_secret_is_stored_or_logged(site, caplog):
    caplog.set_level(logging.INFO, "mammonode")
    app = create_app(site)
    http, key = person(app, "alice"), accounts.add_key(site, "ris", Role.VIEWER)
    assert is_logged_in(client(app, key))
    log_in(client(app), "typed-a-password-here", "x")
    stored = repr([rows(site, table) for table in (people.accounts, people.sessions, people.metadata.tables["events"])])
    assert "$argon2id$" in stored
    for secret in (PASSWORD, key, *http.cookies.values(), "typed-a-password-here"):
        assert secret not in stored + caplog.text


@pytest.mark.parametrize("end", ["log out", "log in again", "12 hours", "password", "logout", "disable", "new token"])
def test_a_copied_cookie_dies_with_the_session(app, clock, end):
    site, http = app.state.site, person(app, "alice")
    thief = copy_of(http, app)
    assert is_logged_in(thief)
    if end == "log out":
        http.post("/logout")
    elif end == "log in again":
        log_in(http, "alice")
    elif end == "12 hours":
        clock(12 * 3600)
    elif end == "password":
        accounts.set_password(site, "alice", PASSWORD, "test")
    elif end == "logout":
        accounts.log_out_everywhere(site, "alice", "test")
    elif end == "disable":
        accounts.disable(site, "alice", "test")
        accounts.enable(site, "alice", "test")
    else:
        (site.config.data_dir / "token").unlink()
        thief = copy_of(http, create_app(site))
    assert not is_logged_in(thief)


def test_a_session_outlives_a_restart_and_follows_a_new_role(app):
    http = copy_of(person(app, "alice"), create_app(app.state.site))
    assert http.get("/audit").status_code == 403
    accounts.set_role(app.state.site, "Alice", Role.ADMINISTRATOR, "test")
    assert http.get("/audit").status_code == 200


def test_a_password_and_a_key_cannot_stand_in_for_each_other(app):
    site = app.state.site
    person(app, "alice")
    key = accounts.add_key(site, "ris", Role.VIEWER)
    assert log_in(client(app), "key:ris", key).status_code == 401
    assert client(app).get("/login", params={"token": key}).status_code == 401
    for account in rows(site, people.accounts):
        assert not is_logged_in(client(app, account.secret_hash))


@pytest.mark.parametrize("name", ["alice", "nobody"])
def test_guessing_is_slowed_whether_or_not_the_name_exists(app, later, name):
    person(app, "alice")
    with ThreadPoolExecutor(8) as pool:
        codes = pool.map(lambda n: log_in(client(app), name, f"guess {n}").status_code, range(8))
    assert sorted(codes) == [401] * 5 + [429] * 3
    assert "Try again in 60 s" in log_in(client(app), name).text
    later(60)
    assert [log_in(client(app), name, "guess").status_code for _ in range(2)] == [401, 429]


def test_a_guesser_locks_her_out_of_no_other_machine_and_not_for_long(app, later):
    person(app, "alice")
    for _ in range(40):
        log_in(client(app), "alice", "guess")
    assert log_in(client(app, address="10.0.0.2"), "alice").status_code == 303
    later(60)
    assert log_in(client(app), "alice").status_code == 303


def test_guessing_from_many_addresses_or_at_many_names_is_slowed_too(app, later):
    spread = [log_in(client(app, address=f"10.1.0.{n}"), "alice", "guess").status_code for n in range(21)]
    assert spread == [401] * 20 + [429]
    assert [log_in(client(app), f"name{n}", "guess").status_code for n in range(31)] == [401] * 30 + [429]


def test_guessing_the_token_is_slowed_but_a_script_with_an_old_one_locks_nobody_out(app, later):
    site, key = app.state.site, accounts.add_key(app.state.site, "ris", Role.VIEWER)
    assert {client(app, "old").get("/api/status").status_code for _ in range(10)} == {401}
    assert is_logged_in(client(app, site.token))
    assert len(audit.search(site, "test", audit.Filter(action="access refused"))) == 1
    for n in range(4):
        client(app).get("/login", params={"token": f"guess {n}"})
    assert client(app, site.token).get("/api/status").headers["Retry-After"] == "60"
    assert is_logged_in(client(app, key))


@pytest.mark.parametrize(
    "asked", ["/?search=O%27Brien+%26+%E7%8E%8B&recall=true", "/studies/1.2%3F3", "/audit?person=a"]
)
def test_a_login_leads_back_to_the_page_and_its_filter(app, asked):
    http = person(app, "alice")
    assert f'name="destination" type="hidden" value="{asked}"' in unescape(client(app).get(asked).text)
    assert log_in(http, " Alice ", destination=asked).headers["location"] == asked


@pytest.mark.parametrize(
    "elsewhere", ["//b.example", "/\\b.example", "/\t/b.example", "https://b.example", "/a\r\nX: y"]
)
def test_a_login_never_leads_to_another_site(app, elsewhere):
    assert log_in(person(app, "alice"), "alice", destination=elsewhere).headers["location"] == "/"


def test_she_changes_her_password_and_only_her_other_sessions_end(app):
    http, other, new = person(app, "alice"), client(app), "un caf\u00e9 tr\u00e8s noir"
    log_in(other, "alice")
    for wrong in ({"password": "not it"}, {"repeated": "differs"}, {"new": "short", "repeated": "short"}):
        assert (
            http.post("/account", data={"password": PASSWORD, "new": new, "repeated": new} | wrong).status_code == 400
        )
    http.post("/account", data={"password": PASSWORD, "new": new, "repeated": new})
    assert is_logged_in(http)
    assert not is_logged_in(other)
    assert log_in(other, "alice").status_code == 401
    assert log_in(other, "alice", "un cafe\u0301 tre\u0300s noir").status_code == 303


@pytest.mark.parametrize(
    ("name", "password", "why"),
    [
        ("ALICE", PASSWORD, "taken"),
        *((name, PASSWORD, "cannot be a name") for name in ("", "token", "key:a", "a@b", "a b", "a\0", "a" * 65)),
        ("bob", "elevenchars", "12 to 1000"),
        ("bob", "aaaabbbbaaaa", "easy to guess"),
        ("roberta.smith", "Roberta.Smith1", "easy to guess"),
    ],
)
def test_bad_names_and_passwords_are_refused(app, name, password, why):
    person(app, "alice")
    with pytest.raises(AdminError, match=why):
        accounts.add_user(app.state.site, name, Role.VIEWER, password)


def test_the_commands(app, tmp_path, monkeypatch):
    monkeypatch.setattr(Site, "enter", lambda path: app.state.site)
    monkeypatch.setenv("SUDO_USER", "carol")

    def run(line, typed=None):
        return CliRunner().invoke(commands.app, line, input=typed)

    assert run("users add alice --role reader", f"{PASSWORD}\n{PASSWORD}\n").exit_code == 0
    assert run("users password alice --password-stdin", "a password from Windows\r\n").exit_code == 0
    assert log_in(client(app), "alice", "a password from Windows").status_code == 303
    for line in ("users role alice viewer", "users logout token", "users disable alice"):
        assert run(line).exit_code == 0
    assert log_in(client(app), "alice", "a password from Windows").status_code == 401
    (alice,) = json.loads(run("users list --json").stdout)
    assert alice["role"] == "viewer"
    assert alice["last_active_at"] < alice["disabled_at"]
    assert "There is no bob" in run("users enable bob").stderr

    script = client(app, run("keys add alice --read-only").stdout.strip())
    assert is_logged_in(script)
    run("keys revoke alice")
    assert not is_logged_in(script)
    assert [each["read_only"] for each in json.loads(run("keys list --json").stdout)] == [True]
    assert len(audit.search(app.state.site, "test", audit.Filter(person="carol"))) == 7
