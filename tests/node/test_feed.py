"""Polling for the studies that have changed."""

import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from node.admin import actions, erasure, feed
from node.ledger import feed as numbering
from node.ledger import studies
from node.web.server import create_app
from tests.node.browsing import client
from tests.node.clinic import ANNA, BETH, STUDY, mammogram


class Copy:
    """What a program would keep."""

    def __init__(self, site):
        self.site, self.cursor, self.studies = site, 0, {}

    def poll(self, limit=2):
        """Returns the number of changes."""
        number, more = 0, True
        while more:
            answer = feed.changes(self.site, self.cursor, limit)
            self.studies |= {
                hashlib.sha256(each.study_instance_uid.encode()).hexdigest(): each for each in answer.studies
            }
            self.studies = {key: each for key, each in self.studies.items() if key not in answer.erased}
            self.cursor, more = int(answer.cursor), answer.more
            number += len(answer.studies) + len(answer.erased)
        return number

    def values(self, name):
        return {each.study_instance_uid: getattr(each, name) for each in self.studies.values()}


def test_a_copy_follows_every_step(clinic, monkeypatch):
    monkeypatch.setattr(numbering, "_AT_ONCE", 2)
    site, copy = clinic.site, Copy(clinic.site)
    steps = [
        lambda: clinic.send(mammogram(0), *(mammogram(n, BETH, StudyInstanceUID=f"1.{n}") for n in range(1, 5))),
        clinic.analyse,
        clinic.deliver,
        lambda: actions.resend(site, STUDY, "admin"),
        lambda: actions.withdraw(site, "1.1", "admin"),
        lambda: erasure.Request(site, BETH["PatientID"], None, None).carry_out("admin"),
        lambda: clinic.send(mammogram(1, BETH, StudyInstanceUID="1.1")),
    ]
    for step in steps:
        step()
        assert copy.poll() > 0
        assert copy.values("state") == {each.study_instance_uid: each.state for each in clinic.search("")}
        assert copy.values("delivery") == {each.study_instance_uid: each.delivery for each in clinic.search("")}
        assert copy.poll() == 0


def test_one_program_does_not_use_up_anothers_changes(clinic):
    clinic.run(mammogram(0))
    assert [Copy(clinic.site).poll() for _ in range(2)] == [1, 1]


def set_note(connection, uid, note):
    studies.change(connection, studies.lock(connection, uid), note=note)


@pytest.mark.parametrize("site", ["postgresql"], indirect=True)
def test_a_change_that_commits_after_a_later_one_is_not_missed(clinic):
    clinic.send(mammogram(0), mammogram(1, BETH, StudyInstanceUID="1.1"))
    copy = Copy(clinic.site)
    with clinic.site.ledger.write() as slow:
        set_note(slow, STUDY, "begun first")
        with clinic.site.ledger.write() as quick:
            set_note(quick, "1.1", "committed first")
        copy.poll()
        assert copy.values("note") == {STUDY: "", "1.1": "committed first"}
    copy.poll()
    assert copy.values("note")[STUDY] == "begun first"


def test_pollers_beside_writers_and_an_erasure_miss_nothing(clinic):
    site, uids, done = clinic.site, [f"1.{n}" for n in range(1, 5)], threading.Event()
    clinic.send(mammogram(0), *(mammogram(n, BETH, StudyInstanceUID=uid) for n, uid in enumerate(uids, 1)))

    def write(uid):
        for number in range(15):
            with site.ledger.write() as connection:
                set_note(connection, uid, str(number))

    def follow():
        copy = Copy(site)
        while not done.wait(0.002):
            copy.poll()
        copy.poll()
        return copy.values("note")

    with ThreadPoolExecutor(8) as pool:
        pollers = [pool.submit(follow) for _ in range(2)]
        try:
            erasing = pool.submit(erasure.Request(site, ANNA["PatientID"], None, None).carry_out, "admin")
            list(pool.map(write, uids))
            erasing.result()
        finally:
            done.set()
    assert [each.result() for each in pollers] == [dict.fromkeys(uids, "14")] * 2


def test_a_clock_that_is_put_back_hides_nothing(clinic, clock):
    clinic.send(mammogram(0))
    copy = Copy(clinic.site)
    copy.poll()
    clock(-3600)
    actions.withdraw(clinic.site, STUDY, "admin")
    copy.poll()
    assert copy.values("state") == {STUDY: "withdrawn"}


@pytest.mark.parametrize("site", ["sqlite"], indirect=True)
def test_the_api_gives_cursors_and_refuses_bad_ones(clinic):
    site = clinic.site
    clinic.run(mammogram(0))
    http = client(create_app(site), site.token)
    first = http.get("/api/studies?cursor=0").json()
    assert [each["study_instance_uid"] for each in first["studies"]] == [STUDY]
    again = http.get("/api/studies", params={"cursor": first["cursor"]}).json()
    assert again == {"studies": [], "erased": [], "more": False, "cursor": first["cursor"]}
    assert len(clinic.events("listed")) == 1
    assert "Start again from 0" in http.get(f"/api/studies?cursor={10**30}").text
    assert "only with limit" in http.get("/api/studies?cursor=0&bac=present").text
    assert http.get("/api/studies?cursor=soon").status_code == 422
    assert http.get("/api/studies").json()["total"] == 1
