"""What a FHIR server's answer means, and how the node proves who it is. test_interfaces.py has a real server."""

import json
from base64 import b64encode
from types import SimpleNamespace

import pytest

from node.config import Config, Peer
from node.destinations import UnreachableError, destination_for
from tests.system.archives import WebArchive

FHIR = "application/fhir+json"


def receipt(*statuses, kind="transaction-response"):
    return json.dumps({"type": kind, "entry": [{"response": {"status": each}} for each in statuses]})


def destination(server, **settings):
    peer = Peer(ae_title="EHR", url=server.url, send=["fhir"], **settings)
    return destination_for(SimpleNamespace(config=Config()), peer)


def deliver(server, folder, **settings):
    (folder / "bundle").touch()
    with (ehr := destination(server, **settings)).connect([]):
        return ehr.deliver(None, folder / "bundle")


@pytest.mark.parametrize(
    ("answer", "expected", "may_have_arrived"),
    [
        ((200, FHIR, receipt("201 Created", "200")), "done", False),
        ((200, FHIR, receipt("201 Created", "400 Bad Request")), "refused", True),
        ((200, FHIR, receipt()), "refused", True),
        ((200, FHIR, receipt("200", kind="searchset")), "refused", True),
        ((200, "text/html", "<p>log in"), "refused", True),
        ((302, "text/html", ""), "refused", False),
        ((422, FHIR, "{}"), "refused", False),
        ((401, FHIR, "{}"), "later", False),
        ((503, "text/html", "<p>busy"), "later", False),
        ((504, "text/html", "<p>slow"), "later", True),
        (None, "later", True),
    ],
)
def test_only_a_confirmed_transaction_is_delivery(answer, expected, may_have_arrived, tmp_path):
    with WebArchive(answer) as server:
        outcome = deliver(server, tmp_path)
    assert outcome.answer == expected
    assert outcome.unanswered == may_have_arrived


def test_a_refusal_is_logged_by_its_code_and_not_its_words(tmp_path):
    outcome = json.dumps({"issue": [{"code": "not-found", "diagnostics": "no Patient ANNA-ID"}]})
    with WebArchive((404, FHIR, outcome)) as server:
        assert deliver(server, tmp_path).problem == "it does not know the patient, or the url is wrong (HTTP 404)"


@pytest.mark.parametrize(
    ("answer", "remedy"),
    [
        ((401, FHIR, "{}"), "authorization"),
        ((200, "text/html", "<p>log in"), "other than FHIR"),
        ((200, FHIR, '{"fhirVersion": "3.0.2"}'), "R4"),
    ],
)
def test_check_fails_where_nothing_could_be_written(answer, remedy):
    with WebArchive(answer) as server, pytest.raises(UnreachableError, match=remedy):
        destination(server).check()


def test_the_client_secret_goes_to_the_token_service_alone(tmp_path):
    granted = (200, "application/json", '{"access_token": "short-lived"}')
    with WebArchive(granted) as issuer, WebArchive((200, FHIR, receipt("200"))) as server:
        oauth = {"token_url": issuer.url, "client_id": "node", "client_secret": "hunter2"}
        assert deliver(server, tmp_path, oauth=oauth).answer == "done"
        issuer.answer = (401, "application/json", '{"error": "hunter2 is wrong"}')
        with pytest.raises(UnreachableError, match=r"^no token \(HTTP 401\): check oauth's client_id") as refused:
            deliver(server, tmp_path, oauth=oauth)
    assert issuer.authorizations[0] == f"Basic {b64encode(b'node:hunter2').decode()}"
    assert server.authorizations == ["Bearer short-lived"]
    assert "hunter2" not in str(refused.value)
