"""Logins, each role's limits and the audit page, in Chromium."""

import threading

import pytest
import uvicorn
from playwright.sync_api import expect

from benchmarks.rig.processes import LOOPBACK, free_port, until
from node.admin import accounts
from node.config import Config
from node.roles import Role
from node.site import Site
from node.web.server import create_app
from tests.node.browsing import PASSWORD
from tests.node.clinic import BETH, STUDY, Clinic, mammogram
from tests.node.conftest import PACS
from tests.system.browsing import chromium, watched_page

HOSTILE_NAME = "<img onerror>^{{7*7}}"
POST = """([path, body]) => fetch(path, {method: "POST", headers: {"Content-Type": "application/json"}, body})
                            .then((answer) => answer.status)"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Two studies, and an account named after each role."""
    site = Site.open(Config(data_dir=tmp_path_factory.mktemp("data"), peers=[PACS], web={"port": free_port()}))
    with pytest.MonkeyPatch.context() as monkeypatch:
        beth = mammogram(1, BETH, StudyInstanceUID="1.2.4", PatientName=HOSTILE_NAME)
        Clinic(site, monkeypatch).run(mammogram(0), beth)
    for role in Role:
        accounts.add_user(site, role, role, PASSWORD)
    server = uvicorn.Server(uvicorn.Config(create_app(site), LOOPBACK, site.config.web.port, log_config=None))
    thread = threading.Thread(target=server.run)
    thread.start()
    until(lambda: server.started, "the console")
    yield site
    server.should_exit = True
    thread.join()


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser, site):
    with watched_page(browser, site.config.web.url) as watched:
        yield watched


def log_in(page, name, password=PASSWORD):
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("Password").fill(password)
    with page.expect_navigation():
        page.get_by_role("button", name="Log in").click()


@pytest.mark.parametrize(
    ("role", "reads", "administers"), [("viewer", False, False), ("reader", True, False), ("administrator", True, True)]
)
def test_each_role_is_offered_and_allowed_only_its_own(page, role, reads, administers):
    def offered(kind, name):
        return page.get_by_role(kind, name=name, include_hidden=True).count() > 0

    def allowed(path, body=None):
        return {200: True, 403: False}[page.evaluate(POST, [f"/api/studies/{STUDY}/{path}", body])]

    page.goto("/")
    log_in(page, role)
    expect(page.locator("main")).to_contain_text("ANNA-ID")
    assert offered("link", "CSV") == reads
    assert offered("link", "Audit") == administers

    page.goto(f"/studies/{STUDY}")
    assert offered("link", "Download") == reads
    assert offered("button", "Absent") == reads
    assert allowed("verdicts", '{"revision": 1, "bac": "present"}') == reads
    for action in ("Resend", "Reprocess", "Withdraw"):
        assert offered("button", action) == administers
    assert allowed("resend") == administers

    page.goto("/status")
    assert offered("button", "Echo") == administers
    page.goto("/audit")
    expect(page.locator("main")).to_contain_text("ANNA-ID" if administers else "This needs the role administrator")


def test_a_login_keeps_the_filter_through_a_wrong_password(page):
    page.goto("/?search=abel&bac=present")
    log_in(page, "reader", "not her password")
    expect(page.get_by_role("alert")).to_have_text("The name or the password is wrong.")
    log_in(page, "reader")
    expect(page.get_by_label("Search")).to_have_value("abel")
    expect(page.locator("tbody tr")).to_have_count(1)


def test_an_open_page_goes_back_to_the_login_when_the_session_is_ended(page, site):
    page.goto("/")
    log_in(page, "viewer")
    accounts.log_out_everywhere(site, "viewer", "test")
    expect(page.get_by_label("Password")).to_be_visible()
    expect(page.locator("body")).not_to_contain_text("ANNA-ID")


def test_the_token_finds_who_looked_at_her(page, site):
    page.goto("/studies/1.2.4")
    log_in(page, "viewer")
    page.get_by_role("button", name="Log out").click()
    page.get_by_text("No account?").click()
    page.get_by_label("Token").fill(site.token)
    page.get_by_role("button", name="Use the token").click()
    page.get_by_role("link", name="Audit").click()
    page.get_by_label("Patient").fill("BETH-ID")
    page.get_by_label("Action").fill("viewed")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("tbody td")).to_contain_text([f"viewer {LOOPBACK}", "viewed", "<img onerror>, {{7*7}} BETH-ID"])
    assert page.locator("main img").count() == 0
    page.locator("tbody").get_by_role("link", name="viewer").click()
    expect(page.get_by_label("Person")).to_have_value("viewer")
    expect(page.get_by_label("Patient")).to_have_value("BETH-ID")
