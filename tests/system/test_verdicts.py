"""A reader's verdict in Chromium, on a real node's result, and its way to the quality page and to `evaluate`."""

import json

import pytest
from playwright.sync_api import expect

from benchmarks.rig.images import copy_study
from benchmarks.rig.nodes import Node
from benchmarks.rig.processes import listening, until
from node.admin import accounts
from node.roles import Role
from tests.making import edited
from tests.models.commands import models
from tests.node.browsing import PASSWORD
from tests.system.browsing import chromium, watched_page

NOTE = "</textarea><img src=x onerror=alert(1)> {{7*7}}\n=HYPERLINK(1) 王"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with Node(tmp_path_factory.mktemp("node")) as running:
        accounts.add_user(running.site, "ruth", Role.READER, PASSWORD)
        accounts.add_user(running.site, "vera", Role.VIEWER, PASSWORD)
        until(lambda: listening(running.web_port), "the console")
        yield running
    assert "Traceback" not in running.log


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser, node):
    with watched_page(browser, node.site.config.web.url) as opened:
        yield opened


def open_as(page, name, path):
    page.context.clear_cookies()
    page.goto(path)
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()
    expect(page.locator("#verdicts")).to_be_visible()


def answer(page, question, label, *, pressed=True):
    button = page.get_by_role("group", name=question).get_by_role("button", name=label, exact=True)
    button.click()
    expect(button).to_have_attribute("aria-pressed", str(pressed).lower())


def test_a_verdict_reaches_the_quality_page_and_evaluate(page, node, study, tmp_path):
    uid, paths = copy_study(study, tmp_path, PatientID="V1")
    node.send(paths)
    findings = node.delivered(uid)
    open_as(page, "ruth", f"/studies/{uid}")
    page.get_by_label("Your note").fill(NOTE)
    answer(page, "Arterial calcification", "Present")
    answer(page, "assessment", "0 left")
    answer(page, "Density", "a")
    answer(page, "Density", "a", pressed=False)
    answer(page, "Density", "c")
    page.get_by_role("button", name="Referred").click()
    page.get_by_role("button", name="Save note").click()
    expect(page.locator("#verdict-list")).to_contain_text("BAC present · BI-RADS 0 left · density c referred")
    expect(page.locator("#verdict-list article p")).to_have_text(NOTE)
    page.reload()
    expect(page.get_by_label("Your note")).to_have_value(NOTE)
    expect(page.locator("#verdicts img")).to_have_count(0)

    open_as(page, "vera", f"/studies/{uid}")
    expect(page.locator("#verdict-list article p")).to_have_text(NOTE)
    expect(page.locator("#verdicts button")).to_have_count(0)
    page.get_by_role("link", name="Quality").click()
    expect(page.locator("#by-device")).to_contain_text("Yes 1 of 1")
    expect(page.get_by_role("img", name="Agreement on BAC")).to_be_visible()

    assert node.run("results", "--out", tmp_path / "results.csv").returncode == 0
    assert "\n'=HYPERLINK(1) 王" in (tmp_path / "results.csv").read_text(encoding="utf-8")
    models("evaluate", "--results", tmp_path / "results.csv", "--out", tmp_path)
    bac, birads, density = (
        json.loads((tmp_path / f"{task}.json").read_text())["sections"] for task in ("bac", "birads", "density")
    )
    assert bac["By woman"]["reader present, model present"] == 1
    assert birads["By woman"]["recalled women given a recall"]["count"] == bool(findings.recall)
    assert birads["By woman"]["recalled women given a recall"]["of"] == 1
    labelled_c = density["Density"]["confusion matrix, a row for each label"][2]
    assert labelled_c["abcd".index(findings.density.category)] == 1


def test_an_open_page_carries_neither_a_verdict_nor_a_draft_to_another_woman(page, node, study, tmp_path):
    uid, (path,) = copy_study(study[:1], tmp_path, PatientID="V2", PatientName="Abel^Anna")
    node.send([path])
    node.settled(uid, revision=1)
    open_as(page, "ruth", f"/studies/{uid}")
    answer(page, "Arterial calcification", "Absent")
    page.get_by_label("Your note").fill("About Anna")
    node.send([edited(path, path, PatientID="V3", PatientName="Bold^Beth")])
    expect(page.locator("#verdict-note")).to_have_attribute("data-revision", "2")
    expect(page.locator("#verdict-list")).to_contain_text("None yet")
    expect(page.get_by_label("Your note")).to_have_value("")

    page.get_by_label("Your note").fill("About Beth")
    page.get_by_role("button", name="Save note").click()
    expect(page.locator("#verdict-list")).to_contain_text("About Beth")
