from dataclasses import replace

import pytest
from hl7 import parse
from hypothesis import example, given
from hypothesis import strategies as st

from mammography.messages.message import Statement, Status
from mammography.messages.oru import Routing, oru
from mammography.reports.context import item
from tests.making import coded, header
from tests.mammography.messages.samples import AWKWARD_NAME, FAILURE, FINDINGS, message, observed, validated

ROUTING = Routing(sending_application="MAMMONODE", receiving_application="RIS")


def text(**changes):
    return oru(message(**changes), ROUTING).decode()


@pytest.fixture(scope="module")
def result():
    order = header(
        RequestAttributesSequence=[item(PlacerOrderNumberImagingServiceRequest="PLACER-1")],
        FillerOrderNumberImagingServiceRequest="FILLER-1",
        OrderFillerIdentifierSequence=[item(LocalNamespaceEntityID="RIS")],
        IssuerOfPatientIDQualifiersSequence=[item(UniversalEntityID="1.2.9", UniversalEntityIDType="ISO")],
        ProcedureCodeSequence=coded("MG4", "99HOSP"),
    ).order
    return validated(text(order=order, patient_name=AWKWARD_NAME))


@pytest.mark.parametrize(
    ("segment", "number", "expected"),
    [
        ("MSH", 10, "12345678901234567890"),
        ("MSH", 18, "UNICODE UTF-8"),
        ("PID", 3, "ANNA-ID^^^HOSP&1.2.9&ISO"),
        ("PID", 5, "Mü\\F\\ller\\T\\Co^Zoë"),
        ("OBR", 2, "PLACER-1"),
        ("OBR", 3, "FILLER-1^RIS"),
        ("OBR", 4, "MG4^meaning^99HOSP"),
        ("OBR", 7, "20260302101500"),
        ("OBR", 18, "ACC-A"),
        ("OBR", 25, "P"),
    ],
)
def test_the_patient_and_her_order(result, segment, number, expected):
    assert str(result.segment(segment)[number]) == expected


@pytest.mark.parametrize(
    ("key", "number", "expected"),
    [
        ("113014 1", 5, "1.2.3"),
        ("BAC total", 5, "52101004^Present^SCT"),
        ("112196 total", 5, "43"),
        ("112196 right", 6, "mm2^square millimeter^UCUM"),
        ("112199 total", 17, "414135002^Estimated^SCT"),
        ("MASS_HIGH total", 5, "18"),
        ("P_BIRADS_0 left", 5, "0.00001234"),
        ("111005 left", 8, "A"),
        ("EARLIER_DATE total", 5, "20240301"),
        ("MASS_CHANGE total", 5, "-0.4"),
        ("AREA_TREND total", 5, "35105006^Increased^SCT"),
        (
            "111033 total",
            5,
            "Breast arterial calcification is present, with an area of 43 mm2 and a mass of 4.0 to 18 mg (estimate) "
            "[AI suggestion, research use].",
        ),
    ],
)
def test_the_observations(result, key, number, expected):
    assert str(observed(result)[key][number]) == expected


@pytest.mark.parametrize(
    ("report", "categories"), [("none", set()), ("recall", {"left"}), ("categories", {"left", "right"})]
)
def test_a_breast_is_cleared_only_where_the_site_says_so(report, categories):
    assert {key[7:] for key in observed(parse(text(report=report))) if key.startswith("111005")} == categories


def test_nothing_of_birads_is_told_where_it_is_turned_off():
    assert "BI-RADS" not in text(report="none")


def test_a_failure_has_no_figure_and_is_not_a_negative_result():
    found = observed(validated(text(findings=FAILURE)))
    assert set(found) == {"113014 1", "BAC total", "111033 total", "18748-4"}
    assert str(found["BAC total"][5]) == "114006^Measurement failure^DCM"
    assert "not a negative result" in str(found["111033 total"][5])


def test_the_sentence_says_what_a_total_lacks():
    lone = FINDINGS.model_copy(update={"unmeasured_breasts": ["R"]})
    assert "the right breast was not measured" in str(observed(parse(text(findings=lone)))["111033 total"][5])


def test_a_retraction_is_valid_and_marks_everything_as_wrong():
    sent = message()
    topics = [each.topic for each in sent.statement.observations]
    retraction = replace(sent, status=Status.RETRACTION, statement=Statement.retracting("x"), taken_back=topics)
    parsed = validated(oru(retraction, ROUTING).decode())
    assert {str(each[11]) for each in parsed.segments("OBX")[1:]} == {"W"}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Abel^Anna^B^Dr^Jr", "Abel^Anna^B^Jr^Dr"),
        ("Yamada^Hana=山田^花", "Yamada^Hana^^^^^^A~山田^花^^^^^^I"),
        ("", "^^^^^^U"),
        ('""', "\\X2222\\"),
        ("A\rPID\x1c", "A PID "),
    ],
)
def test_names(name, expected):
    assert str(validated(text(patient_name=name, findings=FAILURE)).segment("PID")[5]) == expected


@given(st.text("|~\\&#Fü山 ", min_size=1, max_size=12).filter(str.strip))
@example("\\F\\")
def test_any_text_comes_back_as_it_went(typed):
    parsed = parse(text(findings=FAILURE, patient_name=f"{typed}^x", patient_id=f"^{typed}", accession_number=typed))
    assert parsed["PID.F5.R1.C1"] == typed
    assert parsed["PID.F3.R1.C1"] == f"^{typed}"
    assert parsed["OBR.F18"] == typed
