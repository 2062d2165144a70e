"""How HL7 and FHIR outputs are shown and saved."""

import json
import re

import pytest

from benchmarks.rig.processes import LOOPBACK, free_port
from benchmarks.rig.ris import Ris
from node import printing
from node.admin import actions
from node.web.server import create_app
from tests.mammography.messages.samples import RESULTS
from tests.node.browsing import client
from tests.node.clinic import STUDY, mammogram
from tests.node.test_messages import Sender

pytestmark = pytest.mark.parametrize("site", ["sqlite"], indirect=True)


def sent(site, monkeypatch, peer):
    sender = Sender(site, monkeypatch, peer)
    sender.results = RESULTS
    sender.run(mammogram(0))
    return sender


def download(sender, format_name):
    (output,) = (each for each in sender.detail().outputs if each.format == format_name)
    address = f"/api/studies/{STUDY}/objects/{output.sop_instance_uid}"
    http = client(create_app(sender.site), sender.site.token)
    assert address in http.get(f"/studies/{STUDY}").text
    return http.get(address)


def test_an_hl7_message_is_listed_and_saves_as_one(site, monkeypatch, capsys):
    with Ris() as ris:
        sender = sent(site, monkeypatch, ris.peer())
    saved = download(sender, "HL7")
    assert saved.text.startswith("MSH|")
    assert re.search(r'_HL7-result-rev-1.*\.hl7"', saved.headers["content-disposition"])
    printing.studies([sender.detail()])
    assert re.search(r"HL7 result rev 1.* sent", capsys.readouterr().out)


def test_a_fhir_bundle_saves_as_json_while_its_server_is_down(site, monkeypatch):
    peer = {"ae_title": "EHR", "url": f"http://{LOOPBACK}:{free_port()}/fhir", "send": ["fhir"]}
    saved = download(sent(site, monkeypatch, peer), "FHIR")
    assert json.loads(saved.content)["resourceType"] == "Bundle"
    assert saved.headers["content-type"] == "application/fhir+json"


def test_a_void_message_needs_a_person_only_until_its_retraction_arrives(site, monkeypatch):
    with Ris() as ris:
        sender = sent(site, monkeypatch, ris.peer())
        actions.withdraw(sender.site, STUDY, "admin")
        assert [each.format for each in sender.detail().to_remove] == ["HL7"]
        sender.deliver()
    assert sender.detail().to_remove == []
    assert sender.detail().held[0].remark == "holds it; retraction sent"
