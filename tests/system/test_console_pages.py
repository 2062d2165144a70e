"""The pages in Chromium, over a ledger that each test moves on step by step, and a PACS that it controls."""

import csv
import io
import re
import threading

import pytest
import uvicorn
from playwright.sync_api import expect
from pynetdicom import AE, AllStoragePresentationContexts, VerificationPresentationContexts, evt

from benchmarks.rig.processes import LOOPBACK, free_port, until
from mammography.findings import Birads, BreastFinding
from node.admin import actions, status
from node.config import Config, Peer
from node.destinations import destination_for
from node.jobs import delivery
from node.ledger import deliveries, roster, schema
from node.ledger.states import Queue
from node.site import Site
from node.web.server import create_app
from tests.node.clinic import BETH, STUDY, Clinic, mammogram
from tests.system.browsing import chromium, downloaded, watched_page

A_TIME = r"\d\d:\d\d"
JANE = {"PatientName": "SMITH^JANE", "PatientID": "MRN0048213", "AccessionNumber": "ACC2027-00917"}


def suggesting(category):
    breast = BreastFinding(birads=Birads(probabilities=(0.3, 0.5, 0.2), category=category, threshold=0.25))
    return {"breasts": {"R": breast}, "recall": category == 0 or None}


def exam(number, **attributes):
    return mammogram(4 * number, StudyInstanceUID=f"1.{number}", **attributes)


class Pacs:
    def __init__(self):
        self.port, self.status, self._ae = free_port(), 0, AE("PACS")
        self._ae.supported_contexts = [*AllStoragePresentationContexts, *VerificationPresentationContexts]
        handlers = [(evt.EVT_C_STORE, lambda event: self.status)]
        self._ae.start_server((LOOPBACK, self.port), block=False, evt_handlers=handlers)

    def stop(self):
        self._ae.shutdown()


@pytest.fixture
def pacs():
    server = Pacs()
    yield server
    server.stop()


@pytest.fixture
def clinic(tmp_path, monkeypatch, pacs):
    peer = Peer(ae_title="PACS", host=LOOPBACK, port=pacs.port, send=["measurement_sr", "summary"])
    clinic = Clinic(Site.open(Config(data_dir=tmp_path, peers=[peer])), monkeypatch)
    clinic.results = suggesting(0)
    monkeypatch.setattr(delivery, "destination_for", destination_for)
    return clinic


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser, clinic):
    """It is logged in, as an administrator."""
    port = free_port()
    server = uvicorn.Server(uvicorn.Config(create_app(clinic.site), host=LOOPBACK, port=port, log_config=None))
    serving = threading.Thread(target=server.run)
    serving.start()
    try:
        until(lambda: server.started, "the console")
        with watched_page(browser, f"http://{LOOPBACK}:{port}") as page:
            page.request.get("/login", params={"token": clinic.site.token})
            yield page
    finally:
        server.should_exit = True
        serving.join()


def update(page):
    """Make the live update that would come by itself in a moment."""
    page.evaluate("refresh()")


def accessions(page):
    return page.locator(".worklist td:nth-child(2)")


def test_a_study_is_found_as_people_type(page, clinic):
    clinic.send(
        exam(1, **JANE),
        exam(2, PatientName="Müller^Eva", AccessionNumber="B", SpecificCharacterSet="ISO_IR 192"),
        exam(3, PatientName="O'Brien^Kate", AccessionNumber="C"),
    )
    page.goto("/")
    janes = ("mrn0048213", "48213", "acc2027-00917", "jane m. smith", "smith MRN0048213")
    for text, accession in ({"muller": "B", "obrien": "C"} | dict.fromkeys(janes, "ACC2027-00917")).items():
        page.get_by_label("Search").fill(text)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(accessions(page)).to_have_text([accession])


def test_result_filters_hold_only_results_and_follow_the_address(page, clinic):
    clinic.run(exam(1, AccessionNumber="RECALLED"), exam(2, AccessionNumber="WITHDRAWN"), exam(3))
    actions.withdraw(clinic.site, "1.2", "admin")
    clinic.run(mammogram(13, BETH, StudyInstanceUID="1.3"))  # which holds that study
    clinic.results = suggesting(1)
    clinic.run(exam(4, AccessionNumber="CLEAR"))
    clinic.results = {"failure": "every image is blank", "recall": None, "bac": None}
    clinic.run(exam(5))
    clinic.send(exam(6))

    page.goto("/?recall=true")
    expect(accessions(page)).to_have_text(["RECALLED"])
    expect(page.locator("tbody")).to_contain_text("recall: right breast")
    page.get_by_label("Suggestion").select_option("No recall suggested")
    expect(accessions(page)).to_have_text(["CLEAR"])
    page.go_back()
    expect(accessions(page)).to_have_text(["RECALLED"])
    expect(page.get_by_label("Suggestion")).to_have_value("True")


def test_a_result_that_was_too_old_to_send_is_found_with_the_reason(page, clinic):
    clinic.run(exam(1), exam(2, AccessionNumber="OLD", StudyDate="20200101"))
    page.goto("/")
    page.get_by_label("Delivery").select_option("Not yet delivered")
    expect(accessions(page)).to_have_text(["OLD"])
    expect(page.locator("tbody")).to_contain_text("older than max_age_days")
    page.locator(".row").click()
    expect(page.locator(".explanation")).to_contain_text("older than max_age_days")
    page.get_by_role("button", name="Resend").click()
    expect(page.get_by_role("status")).to_contain_text("2 objects of revision 1 queued")
    clinic.deliver()
    page.goto("/?undelivered=true")
    expect(page.get_by_label("Delivery")).to_have_value("undelivered")
    expect(page.locator("main")).to_contain_text("No study fits")


def test_the_filtered_list_shows_its_total_and_downloads_whole(page, clinic):
    clinic.run(exam(1), exam(2, **JANE), exam(3, PatientName="=Abel^Zoë", SpecificCharacterSet="ISO_IR 192"))
    clinic.send(exam(4))
    page.goto("/?search=abel&limit=1")
    expect(page.locator("#total")).to_contain_text("3 studies")
    name, content = downloaded(page, page.get_by_role("link", name="Download CSV"))
    rows = list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))
    assert name.endswith(".csv")
    assert [row["patient_name"] for row in rows] == ["Abel^Anna", "'=Abel^Zoë", "Abel^Anna"]
    assert [row["bac"] for row in rows] == ["", "present", "present"]


def test_a_refusal_stays_through_an_echo_and_an_outage_is_no_contact(page, clinic, pacs):
    pacs.status = 0xA700
    clinic.run(mammogram(0))
    page.goto("/status")
    expect(page.locator(".card", has_text="Delivery queue")).to_contain_text("1 study")
    page.get_by_role("button", name="Echo").click()
    expect(page.get_by_role("status")).to_contain_text("answers")
    update(page)
    expect(page.locator("#peers")).to_contain_text("out of resources, such as disk space (status 0xA700)")

    pacs.status = 0
    actions.resend(clinic.site, STUDY, "admin")
    clinic.deliver()
    expect(page.locator("#peers")).not_to_contain_text("out of resources")

    last_contact = page.request.get("/api/status").json()["peers"][0]["last_contact"]
    pacs.stop()
    page.get_by_role("button", name="Echo").click()
    expect(page.locator("#peers")).to_contain_text("No DICOM answer")
    assert page.request.get("/api/status").json()["peers"][0]["last_contact"] == last_contact


def test_what_a_stopped_pacs_holds_stays_listed_and_reinstating_asks_first(page, clinic, pacs):
    clinic.run(mammogram(0))
    held = clinic.detail().held[0]
    pacs.stop()
    page.goto(f"/studies/{STUDY}")
    page.get_by_role("button", name="Resend").click()
    expect(page.get_by_role("status")).to_contain_text("queued")
    clinic.deliver()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Withdraw").click()
    expect(page.get_by_role("status")).to_contain_text("PACS already holds")
    page.reload()
    row = page.locator("#to-remove tr", has_text=held.sop_instance_uid)
    expect(row).to_be_in_viewport()
    for words in ("PACS", "Abel, Anna, ID ANNA-ID, accession ACC-A", held.description, held.series_instance_uid):
        expect(row).to_contain_text(words)
    expect(page.locator("#revisions")).not_to_contain_text("cancelled")

    questions = []
    page.once("dialog", lambda dialog: (questions.append(dialog.message), dialog.dismiss()))
    expect(page.get_by_role("button", name="Reprocess")).to_have_count(0)
    page.get_by_role("button", name="Reinstate").click()
    update(page)
    assert re.search("Abel, Anna, ID ANNA-ID.*peers can then find and retrieve it", questions[0])
    assert clinic.detail().state == "withdrawn"


def test_a_failed_delivery_looks_failed(page, clinic, pacs, monkeypatch):
    monkeypatch.setattr(deliveries, "MAX_REFUSALS", 1)
    pacs.status = 0xC000
    clinic.run(mammogram(0))
    page.goto("/?delivery=failed")
    expect(page.locator(".worklist .badge.bad")).to_have_text("failed")
    page.locator(".row").click()
    expect(page.locator(".explanation .badge.bad")).to_have_text("failed")
    expect(page.locator("#delivery-problems.alarm tr")).to_have_text(
        re.compile(rf"PACS\s*It cannot understand the object.*Given up, .*{A_TIME}", re.DOTALL)
    )


def test_a_reopened_study_shows_its_result_as_earlier(page, clinic):
    clinic.run(mammogram(0))
    page.goto(f"/studies/{STUDY}")
    expect(page.locator("#timeline")).to_contain_text("1 view in")
    expect(page.locator("#probabilities")).to_contain_text("needs more imaging")
    expect(page.locator("#revisions .badge.good")).to_have_text(["sent", "sent"])
    clinic.send(mammogram(1))
    update(page)
    expect(page.locator("#outdated")).to_contain_text("earlier result, revision 1")
    expect(page.locator("#summary .badge").first).to_have_text("earlier")
    expect(page.locator("#revisions .badge.good")).to_have_count(0)
    page.goto("/")
    expect(page.locator("tbody tr")).to_contain_text(
        re.compile("earlier: .*present.*earlier: recall.*earlier: sent", re.DOTALL)
    )


def test_the_change_since_her_last_exam_leads_to_that_exam(page, clinic):
    clinic.results = {"bac_area_mm2": 20}
    clinic.run(exam(1, StudyDate="20240312", ContentDate="20240312"))
    clinic.results = {"bac_area_mm2": 200}
    clinic.run(exam(2))
    page.goto("/studies/1.2")
    expect(page.locator("#change")).to_contain_text("+180 mm²")
    page.get_by_role("link", name="Open that exam").click()
    expect(page.locator(".facts")).to_contain_text("2024-03-12")


def test_an_open_study_keeps_its_history_its_open_revisions_and_the_focus(page, clinic):
    clinic.run(mammogram(0))
    clinic.run(mammogram(1))
    page.goto(f"/studies/{STUDY}")
    page.locator("#revision-1 summary").click()
    link = page.locator("#revision-1").get_by_role("link").first
    link.focus()
    clinic.run(mammogram(2))
    expect(page.locator("#revision-3")).to_be_visible()
    expect(page.locator("#revisions summary")).to_have_text([re.compile(f"Revision {n}") for n in (3, 2, 1)])
    expect(link).to_be_visible()
    expect(link).to_be_focused()
    expect(page.locator("#timeline")).not_to_contain_text("viewed")
    assert clinic.events("viewed")


def test_an_accession_number_can_be_selected_and_stays_so(page, clinic):
    clinic.send(exam(1, AccessionNumber="A4711"))
    page.goto("/")
    page.get_by_text("A4711").dblclick()
    clinic.run(exam(2, **JANE))
    update(page)
    expect(accessions(page)).to_have_text(["ACC2027-00917", "A4711"])
    assert page.evaluate("getSelection().toString()").strip() == "A4711"
    page.locator("#study-1\\.2 .badge").first.click()
    expect(page.locator("h1")).to_have_text("SMITH, JANE")


def test_a_node_that_hangs_is_not_shown_as_ready(page, clinic, monkeypatch):
    with clinic.site.ledger.write() as connection:
        roster.join(connection, "worker", list(Queue), "CPU", [])
        connection.execute(schema.workers.update().values(answered_at=schema.workers.c.seen_at))
    page.goto("/status")
    expect(page.get_by_text("Ready", exact=True)).to_be_visible()

    working, resumed = status.status, threading.Event()
    monkeypatch.setattr(status, "status", lambda *arguments: resumed.wait(60) and working(*arguments))
    try:
        update(page)
        expect(page.locator("#offline")).to_be_in_viewport()
        expect(page.get_by_text("Ready", exact=True)).to_be_hidden()
    finally:
        resumed.set()
    expect(page.locator("#offline")).to_be_hidden()


def test_the_worklist_says_when_only_the_console_still_answers(page, clinic):
    clinic.send(mammogram(0))
    page.goto("/")
    expect(page.locator("#not-ready")).to_contain_text("nothing is analysed or sent")
