"""A woman's last exam, fetched from a real Orthanc by a real node."""

import socket
import time
from datetime import date, timedelta

import pytest

from benchmarks.rig.images import copy_study
from benchmarks.rig.nodes import Node
from benchmarks.rig.processes import LOOPBACK, until
from mammography import wording
from node.config import Config, Peer, StudyPolicy
from node.ledger import priors, studies
from node.service.prior_fetching import PriorFetcher
from node.site import Site
from tests.making import header
from tests.node.acting import only_study, receive

HER = {"PatientID": "ZOË-1", "IssuerOfPatientID": "HERE", "SpecificCharacterSet": "ISO_IR 192"}


@pytest.fixture(scope="module")
def node(tmp_path_factory, pacs):
    """It would report an exam of any age, and its peer stores under another title than it answers to."""
    peers = [pacs.peer(), {"ae_title": "PACS_OUT", "host": LOOPBACK, "allow": ["store"]}]
    with Node(tmp_path_factory.mktemp("node"), peers, priors={"peer": "PACS"}) as running:
        pacs.know(running.port, LocalAet="PACS_OUT")
        yield running
    assert "Traceback" not in running.log


def test_her_last_exam_is_fetched_and_compared_and_not_reported(node, pacs, study, clean_study, tmp_path):
    def archived(day, **changes):
        named = HER | {"PatientName": "Simulated^SIM00001", "StudyDate": day, "ContentDate": day} | changes
        uid, paths = copy_study(clean_study[:1], tmp_path / day, **named)
        pacs.upload(paths[0])
        return uid

    older, last = archived("20200105"), archived("20220105")
    strangers = archived("20230105", IssuerOfPatientID="ELSEWHERE"), archived("20240105", PatientBirthDate="19700101")
    recent = archived(f"{date.today() - timedelta(3):%Y%m%d}")
    uid, paths = copy_study(study[:1], tmp_path / "new", **HER)
    node.send(paths)

    findings = node.delivered(uid)
    assert findings.change.earlier.study_instance_uid == last
    assert findings.change.earlier.study_date == date(2022, 1, 5)
    assert findings.change.area_mm2.trend == "increased"
    (summary,) = [each for each in pacs.instances(uid) if each.Modality == "OT"]
    assert wording.change(findings) in summary.ImageComments
    assert [each.Modality for each in pacs.instances(last)] == ["MG"]
    assert [node.study(each) for each in (older, recent, *strangers)] == [None] * 4


def test_a_woman_whom_the_archive_does_not_know_is_not_kept_waiting(node, study, tmp_path):
    uid, paths = copy_study(study[:1], tmp_path, PatientID="NEW")
    node.send(paths)
    assert node.delivered(uid).change.reason == "no earlier exam of hers is known"


@pytest.fixture
def silent_archive(tmp_path):
    """A site with one new study, and a fetcher whose archive takes the call and never answers."""
    with socket.create_server((LOOPBACK, 0)) as server:
        peer = Peer(ae_title="PACS", host=LOOPBACK, port=server.getsockname()[1], allow=["store"])
        site = Site.open(Config(data_dir=tmp_path, peers=[peer], priors={"peer": "PACS"}))
        receive(site, header(), policy=StudyPolicy())
        with site.ledger.write() as connection:
            studies.change(connection, only_study(site), completed_at=time.time())
        fetcher = PriorFetcher(site, peer)
        fetcher.start()
        server.settimeout(60)
        with server.accept()[0] as call:
            yield site, call
        fetcher.stop()


def waiting_and_why(site):
    study = only_study(site)
    with site.ledger.read() as connection:
        return priors.seconds_to_wait(connection, study, site.config), priors.to_compare(connection, study)[1]


def test_a_silent_archive_holds_a_result_for_the_set_time_at_most(silent_archive):
    site, _ = silent_archive
    seconds, why = waiting_and_why(site)
    assert 0 < seconds <= site.config.priors.wait_seconds
    assert why == "her last exam was not fetched and analysed in time"


def test_an_archive_that_hangs_up_ends_the_wait(silent_archive):
    site, call = silent_archive
    call.close()
    until(lambda: not waiting_and_why(site)[0], "the search to end")
    assert waiting_and_why(site)[1] == "the archive could not be searched for one"
