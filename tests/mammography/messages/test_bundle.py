"""tests/node/test_messages.py gives these to a FHIR server, which validates them against R4."""

import pytest
from fhir.resources.R4B.bundle import Bundle

from mammography.messages.bundle import bundle
from mammography.order import Order
from tests.mammography.messages.samples import AWKWARD_NAME, FAILURE, FINDINGS, message, resources


def subject(systems, **changes):
    return resources(bundle(message(FAILURE, **changes), systems), "DiagnosticReport")[0]["subject"]


@pytest.mark.parametrize("findings", [FINDINGS, FAILURE])
def test_it_is_one_preliminary_transaction_that_writes_no_patient(findings):
    parsed = Bundle.model_validate_json(bundle(message(findings), {"HOSP": "urn:oid:1.2"}))
    assert parsed.type == "transaction"
    assert {each.request.url.partition("?")[0] for each in parsed.entry} == {
        "DiagnosticReport",
        "Observation",
        "Device",
    }
    assert {each.resource.status for each in parsed.entry if each.request.method == "PUT"} == {"preliminary"}


def test_there_are_six_observations_with_numbers_in_ucum():
    found = resources(bundle(message(), {}), "Observation")
    assert [each["code"]["coding"][0]["code"] for each in found] == [
        "BAC",
        "112196",
        "112199",
        "129715009",
        "BREAST",
        "BREAST",
    ]
    assert found[1]["valueQuantity"] == {
        "value": 43,
        "unit": "mm2",
        "system": "http://unitsofmeasure.org",
        "code": "mm2",
    }
    assert {
        each["bodySite"]["coding"][0]["display"]: each["component"][0]["valueQuantity"]["value"] for each in found[4:]
    } == {"Left breast": 20, "Right breast": 23}


def test_the_change_since_her_last_exam_is_with_the_verdict():
    components = resources(bundle(message(), {}), "Observation")[0]["component"]
    by_code = {each["code"]["coding"][0]["code"]: each for each in components}
    assert by_code["EARLIER_DATE"]["valueDateTime"] == "2024-03-01"
    assert by_code["AREA_CHANGE"]["valueQuantity"]["value"] == 31


def test_the_server_is_never_asked_to_find_her_by_an_id_alone():
    assert subject({"OTHER": "urn:oid:1.2"}, patient_name=AWKWARD_NAME) == {
        "type": "Patient",
        "identifier": {"value": "ANNA-ID", "assigner": {"display": "HOSP"}},
        "display": "Mü|ller&Co, Zoë",
    }


def test_the_images_own_oid_names_the_system():
    assert subject({}, order=Order(patient_issuer_oid="1.2.9"))["identifier"]["system"] == "urn:oid:1.2.9"


def test_an_id_cannot_widen_the_search():
    reference = subject({"HOSP": "urn:oid:1.2"}, patient_id="1,2|3&name=x")["reference"]
    assert reference == "Patient?identifier=urn:oid:1.2%7C1%5C%2C2%5C%7C3%26name%3Dx"
