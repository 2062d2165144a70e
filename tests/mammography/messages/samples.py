"""A result with everything in it, and ways to read messages back."""

import json

import hl7
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.parser import parse_message

from mammography.findings import Birads, BreastFinding, Density, Findings, ImageFinding
from mammography.identity import Identity
from mammography.messages.message import Message, Statement, Status
from mammography.order import Order
from tests.mammography.reports.cases import CHANGE, MODELS

AWKWARD_NAME = "Mü|ller&Co^Zoë"
ANNA = Identity(
    patient_name="Abel^Anna",
    patient_id="ANNA-ID",
    issuer="HOSP",
    birth_date="19510101",
    sex="F",
    accession_number="ACC-A",
    study_date="20260302",
    study_time="101500.25",
)


def breast(category, area=20.0):
    birads = Birads(probabilities=(0.00001234, 0.7, 0.29998766), category=category, threshold=0.13)
    return BreastFinding(
        bac_area_mm2=area,
        calcium_mass_mg=area / 4,
        mass_method="estimated",
        calcium_mass_range_mg=(2, 9),
        birads=birads,
    )


RESULTS = {
    "bac": "present",
    "bac_area_mm2": 43.0,
    "calcium_mass_mg": 10.75,
    "mass_method": "estimated",
    "calcium_mass_range_mg": (4, 18),
    "bac_band": "moderate",
    "change": CHANGE,
    "recall": True,
    "density": Density(category="c", probabilities=(0.1, 0.2, 0.6, 0.1)),
    "breasts": {"L": breast(0), "R": breast(2, 23.0)},
    "models": MODELS,
}
_VIEWS = [
    ImageFinding(sop_instance_uid=f"{side}{view}", laterality=side, view=view, used=True)
    for side in "LR"
    for view in ("CC", "MLO")
]
FINDINGS = Findings(study_instance_uid="1.2.3", images=_VIEWS, **RESULTS)
FAILURE = Findings(study_instance_uid="1.2.3", images=[], failure="the worker died")


def message(findings=FINDINGS, report="recall", order=None, **identity):
    return Message(
        uid="2.25.123456789012345678901234567890",
        report_uid="2.25.7",
        status=Status.RESULT,
        study_uid="1.2.3",
        identity=ANNA.model_copy(update=identity),
        order=order or Order(),
        statement=Statement.of(findings, report),
    )


def validated(text):
    """Return the message as python-hl7 reads it, once hl7apy has passed it at its strict level."""
    assert parse_message(text, validation_level=VALIDATION_LEVEL.STRICT).validate()
    return hl7.parse(text)


def observed(parsed):
    """Return the OBX segments by their code and sub-ID, such as "BAC total"."""
    return {f"{each[3][0][0]} {each[4]}".strip(): each for each in parsed.segments("OBX")}


def resources(content, kind):
    return [each["resource"] for each in json.loads(content)["entry"] if each["resource"]["resourceType"] == kind]
