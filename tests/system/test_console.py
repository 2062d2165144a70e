import io
import re
import ssl
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import PIL.Image
import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import select

from benchmarks.rig.certificates import authority
from benchmarks.rig.images import copy_study
from benchmarks.rig.nodes import Node
from benchmarks.rig.processes import LOOPBACK, free_port, listening, until
from mammography.findings import Findings
from node.ledger.schema import events, revisions
from tests.making import as_ct, edited
from tests.system.browsing import chromium, downloaded, watched_page

NAME = "<img><script>alert(1)</script>^王{{7*7}}"


@pytest.fixture(scope="module")
def console(node, study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    uid, paths = copy_study(
        study, folder, PatientName=NAME, PatientID="C1", AccessionNumber="ACC-1", SpecificCharacterSet="ISO_IR 192"
    )
    node.send([*paths, as_ct(edited(paths[0], folder / "ct.dcm", SOPInstanceUID="1.2.3.4"), folder / "ct.dcm")])
    node.delivered(uid)
    until(lambda: listening(node.web_port), "the console")
    link = node.run("link").stdout.strip()
    base, token = link.split("/login?token=")
    with httpx.Client(base_url=base, trust_env=False) as http:
        yield SimpleNamespace(
            uid=uid, link=link, base=base, token=token, http=http, bearer={"Authorization": f"Bearer {token}"}
        )


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser, console):
    with watched_page(browser, console.base) as page:
        page.on("dialog", lambda dialog: dialog.accept())
        yield page


@pytest.fixture
def study_page(page, console):
    page.goto(console.link)
    page.goto(f"/studies/{console.uid}")
    return page


def test_login_leads_to_the_page_that_was_asked_for_and_logout_ends_it(page, console):
    page.goto(f"{console.base}/studies/{console.uid}")
    for token, shown in (("wrong", "That is not the token"), (console.token, "Accession ACC-1")):
        expect(page.locator("body")).not_to_contain_text("ACC-1")
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Log in").click()
        expect(page.locator("main")).to_contain_text(shown)
    page.get_by_role("button", name="Log out").click()
    page.goto(console.base)
    expect(page.get_by_label("Token")).to_be_visible()


def test_the_worklist_is_live_and_names_stay_text(page, console, node, study, tmp_path):
    page.goto(console.link)
    assert console.token not in page.url
    expect(page.locator("tbody tr").first).to_contain_text(NAME.replace("^", ", "))
    assert page.locator("main img").count() == 0
    node.send(copy_study(study[:1], tmp_path, AccessionNumber="ACC-2")[1])
    expect(page.locator("tbody tr").first).to_contain_text(re.compile("ACC-2.*analysed.*sent", re.DOTALL))
    page.get_by_label("Search").fill("王")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_label("State").select_option("failed")
    expect(page.locator("main")).to_contain_text("No study fits")


def test_the_study_page(page, console, node, pacs):
    page.goto(console.link)
    page.locator("tr", has_text="ACC-1").get_by_role("link").click()
    expect(page.locator(".views figcaption")).to_have_text(["R-MLO", "L-MLO", "R-CC", "L-CC"])
    expect(page.locator("main")).to_contain_text("not a mammogram: CT")
    before = {each.SOPInstanceUID for each in pacs.instances(console.uid)}
    pacs.http.delete(f"/studies/{pacs.find('Study', StudyInstanceUID=console.uid)[0]['ID']}")
    page.get_by_role("button", name="Resend").click()
    expect(page.get_by_role("status")).to_contain_text("queued for PACS")
    node.delivered(console.uid)
    assert {each.SOPInstanceUID for each in pacs.instances(console.uid)} == before
    downloaded(page, page.get_by_role("link", name="Download").first)
    audited = {row.action for row in node.rows(select(events).where(events.c.actor == f"token@{LOOPBACK}"))}
    assert audited >= {"logged in", "listed", "viewed", "downloaded", "resend"}


def test_downloads_say_what_they_are_and_not_whose(study_page):
    def download(words):
        return downloaded(
            study_page,
            study_page.locator("#received, #revisions").locator("tr", has_text=words).get_by_text("Download").first,
        )

    for words, name in (("SR", "SR-.*rev-1"), ("SEG", "SEG-.*rev-1"), ("L-CC", "MG-L-CC-processed")):
        saved_as, content = download(words)
        assert re.fullmatch(rf"\d{{8}}_{name}_[\d-]+\.dcm", saved_as)
        assert content[128:132] == b"DICM"
    saved_as, content = download("Findings")
    assert re.fullmatch(r"\d{8}_findings-rev-1_[\d-]+\.json", saved_as)
    assert Findings.model_validate_json(content).bac == "present"


def view_box(view):
    """The left, top, width and height of what a pane shows, in the image's millimetres."""
    return [float(each) for each in view.get_attribute("viewBox").split()]


def test_the_suggestion_and_the_images_are_above_the_fold(study_page):
    for selector in ("#summary .headline >> nth=0", "#summary .headline >> nth=1", ".views"):
        expect(study_page.locator(selector)).to_be_in_viewport(ratio=0.99)
    study_page.set_viewport_size({"width": 390, "height": 800})
    assert study_page.evaluate("document.documentElement.scrollWidth") == 390


def test_overlays_and_the_window_change_the_picture(study_page):
    page, view = study_page, study_page.get_by_role("img", name="L-CC")
    page.wait_for_load_state("load")
    expect(page.locator(".saliency").first).to_be_hidden()
    page.get_by_label("Saliency").check()
    expect(page.locator(".saliency").first).to_be_visible()
    page.get_by_label("Saliency").uncheck()
    page.get_by_label("BAC", exact=True).uncheck()
    expect(page.locator(".outline").first).to_be_hidden()

    def brightness():
        return np.asarray(PIL.Image.open(io.BytesIO(view.screenshot())).convert("L")).mean()

    plain = brightness()
    page.get_by_label("Level").fill("220")
    assert brightness() < plain / 2
    page.get_by_role("button", name="Reset").click()
    assert brightness() == pytest.approx(plain, abs=1)

    view.hover(position={"x": 20, "y": 200})
    page.mouse.down(button="right")
    view.hover(position={"x": 80, "y": 160})
    page.mouse.up(button="right")
    expect(page.get_by_label("Window")).to_have_value("315")
    expect(page.get_by_label("Level")).to_have_value("108")


def test_a_view_zooms_within_its_pane_and_lets_the_page_scroll(study_page):
    page, view = study_page, study_page.get_by_role("img", name="L-CC")
    whole = view_box(view)
    view.dblclick()
    assert view_box(view)[2] < whole[2] / 2
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    until(lambda: view_box(view)[2] < whole[2] / 3, "the wheel to zoom")

    for _ in range(4):
        view.hover()
        page.mouse.down()
        page.mouse.move(1360, 650)
        page.mouse.up()
    zoomed = view_box(view)
    assert zoomed[:2] == pytest.approx([0, 0], abs=0.01)

    view.hover()
    page.mouse.wheel(0, 150)
    until(lambda: page.evaluate("scrollY"), "the page to scroll")
    assert view_box(view) == zoomed


def test_one_view_can_fill_the_pane(study_page):
    page, view = study_page, study_page.get_by_role("img", name="R-CC")
    page.get_by_role("button", name="R-CC").click()
    assert view.bounding_box() == page.locator(".views").bounding_box()
    page.keyboard.press("Escape")
    expect(page.get_by_role("img", name="L-MLO")).to_be_visible()


def test_a_held_study_is_released_and_then_withdrawn(page, console, node, study, tmp_path):
    uid, paths = copy_study(study[:2], tmp_path, PatientID="A&B")
    node.send([paths[0], edited(paths[1], paths[1], PatientID="OTHER")])
    page.goto(console.link)
    page.goto(f"{console.base}/studies/{uid}")
    page.get_by_role("button", name="Release as A&B").click()
    assert [image.reason for image in node.delivered(uid).images] == [None, "it names another patient"]
    expect(page.locator(".views svg")).to_have_count(1)
    expect(page.locator(".views figure", has_text="L-MLO")).to_contain_text("Arrived, but not used")
    expect(page.locator(".views figure", has_text="R-MLO")).to_contain_text("Never arrived")
    page.get_by_role("button", name="Withdraw").click()
    expect(page.get_by_role("status")).to_contain_text("PACS already holds 4 objects")
    page.reload()
    expect(page.locator(".alarm tr", has_text="ID A&B")).to_have_count(4)
    page.get_by_role("button", name="Reinstate").click()
    expect(page.locator(".explanation > .badge")).to_have_text("analysed")


def test_density_and_a_failed_task_are_shown(page, console, node, study, tmp_path):
    uid, paths = copy_study(study[:1], tmp_path, AccessionNumber="ACC-3")
    node.send(paths)
    findings = node.delivered(uid).model_dump(mode="json") | {
        "bac": None,
        "failed_tasks": {"bac": "an internal error"},
        "density": {"category": "c", "probabilities": [0.1, 0.2, 0.6, 0.1]},
    }
    with node.site.ledger.write() as connection:
        connection.execute(
            revisions.update().where(revisions.c.study_id == node.study(uid).id).values(findings=findings)
        )
    page.goto(console.link)
    expect(page.locator("tr", has_text="ACC-3")).to_contain_text(re.compile("partly analysed.*density c", re.DOTALL))
    page.locator("tr", has_text="ACC-3").get_by_role("link").click()
    for words in ("heterogeneously dense", "an internal error", "suspicion"):
        expect(page.locator("main")).to_contain_text(words)


def test_the_status_page_echoes_a_peer(page, console):
    page.goto(console.link)
    page.get_by_role("link", name="Status").click()
    expect(page.locator("main")).to_contain_text("Ready")
    page.get_by_role("button", name="Echo").click()
    expect(page.get_by_role("status")).to_contain_text("answers")


def test_the_api_gives_a_name_as_it_was_sent(console):
    found = console.http.get("/api/studies", params={"search": "ACC-1"}, headers=console.bearer).json()
    assert [(each["patient_name"], each["findings"]["bac"]) for each in found["studies"]] == [(NAME, "present")]


def test_other_sites_can_neither_read_nor_act(console):
    with httpx.Client(base_url=console.base, trust_env=False) as http:
        http.get(console.link)
        resend = f"/api/studies/{console.uid}/resend"
        assert http.get("/api/studies").status_code == 200
        assert http.get("/api/studies", headers=console.bearer | {"Host": "rebound.example"}).status_code == 403
        for origin in ({"Origin": "https://other.example"}, {"Origin": f"http://{LOOPBACK}:1"}, {"Origin": "null"}, {}):
            assert http.post(resend, headers=origin).status_code == 403
        assert (
            http.post(
                "/login",
                data={"token": console.token, "destination": "//other.example"},
                headers={"Origin": console.base},
            ).headers["location"]
            == "/"
        )


def test_health_and_metrics_are_open_and_hold_no_patient_data(console, node):
    until(lambda: console.http.get("/readyz").status_code == 200, "readiness")
    until(lambda: "mammonode_quality_timestamp" in console.http.get("/metrics").text, "the quality figures")
    text = console.http.get("/metrics").text
    families = {family.name: family for family in text_string_to_metric_families(text)}
    assert {sample.labels["stage"] for sample in families["mammonode_stage_seconds"].samples} >= {
        "decode",
        "bac",
        "birads",
        "report",
        "delivery",
    }
    assert not any(secret in text + node.log for secret in ("王", "alert(1)", "ACC-1", console.token))

    rules = (Path(__file__).parents[2] / "deploy/alerts.yaml").read_text()
    # A metric of alerts has no sample while there is no alert.
    served = {*families, *(sample.name for family in families.values() for sample in family.samples)}
    assert set(re.findall(r"mammonode_\w+", rules)) <= served


def test_over_tls_and_with_no_worker_it_is_alive_but_not_ready(tmp_path):

    authority(tmp_path, "web")
    web = {"port": free_port(), "certificate": "web.pem", "key": "web.key", "token": "the-sites-own"}
    with Node(tmp_path, workers={"local": False}, web=web) as node:
        until(lambda: listening(web["port"]), "the console")
        trust = ssl.create_default_context(cafile=tmp_path / "ca.pem")
        with httpx.Client(base_url=f"https://{LOOPBACK}:{web['port']}", verify=trust, trust_env=False) as http:
            assert http.get("/healthz").status_code == 200
            assert http.get("/readyz").status_code == 503
            assert "Secure" in http.get("/login?token=the-sites-own").headers["set-cookie"]
    assert "the-sites-own" not in node.log
