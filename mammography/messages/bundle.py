"""A message as a FHIR R4 transaction Bundle: a DiagnosticReport, its Observations, and the Device that made them.

Each resource has an identifier that follows from the report's UID, and is written on condition of it. So a retry
doubles nothing, and a correction or a retraction becomes the next version of the same resources.

Some servers take at most eight entries in a transaction with conditions. So there are never more than six Observations:
the verdict, the total area and mass, the density, and each breast. The other values are their components.
"""

import re
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any
from urllib.parse import quote

from fhir.resources.R4B.bundle import Bundle  # the library's nearest to R4; all that is used here is the same in both

from mammography import PRODUCT, __version__, codes, wording
from mammography.codes import Code
from mammography.messages.message import DIAGNOSTIC_IMAGING_REPORT, Message, Status
from mammography.messages.observations import Observation, Quantity, Topic
from mammography.reports.context import DEVICE_UID

Json = dict[str, Any]

_URI = "urn:ietf:rfc:3986"
_TERMINOLOGY = "http://terminology.hl7.org/CodeSystem"
_SYSTEMS = {
    "DCM": "http://dicom.nema.org/resources/ontology/DCM",
    "SCT": "http://snomed.info/sct",
    "LN": "http://loinc.org",
    "UCUM": "http://unitsofmeasure.org",
    codes.PRIVATE_SCHEME: f"urn:oid:{DEVICE_UID}.1",
}
_RADIOLOGY = Code("RAD", f"{_TERMINOLOGY}/v2-0074", "Radiology")
_IMAGING = Code("imaging", f"{_TERMINOLOGY}/observation-category", "Imaging")
_ABNORMAL = Code("A", f"{_TERMINOLOGY}/v3-ObservationInterpretation", "Abnormal")
_ACCESSION = Code("ACSN", f"{_TERMINOLOGY}/v2-0203", "Accession ID")
_PLACER = Code("PLAC", f"{_TERMINOLOGY}/v2-0203", "Placer Identifier")
_FILLER = Code("FILL", f"{_TERMINOLOGY}/v2-0203", "Filler Identifier")
_BODY_SITES = {"total": codes.BREAST, "left": codes.BREASTS["L"], "right": codes.BREASTS["R"]}
_ONE_BREAST = Code("BREAST", codes.PRIVATE_SCHEME, "Results of one breast")
_STATUSES = {Status.RESULT: "preliminary", Status.CORRECTION: "corrected", Status.RETRACTION: "entered-in-error"}


def bundle(message: Message, patient_systems: Mapping[str, str]) -> bytes:
    """`patient_systems` has the server's identifier system for each issuer of patient IDs."""
    statement, day = message.statement, message.identity.study_date
    shared = {
        "status": _STATUSES[message.status],
        "subject": _subject(message, patient_systems),
        "effectiveDateTime": date.fromisoformat(day) if day else None,  # a time would need its zone
        "issued": message.created.replace(microsecond=0),
    }
    device = _device(statement.models)
    made_by = {"device": {"reference": device["fullUrl"]}}
    groups = defaultdict(list)
    for each in statement.observations:
        groups[_group(each.topic)].append(each)
    standing = [
        _observation(message, topic, shared | made_by | _values(topic, group)) for topic, group in groups.items()
    ]
    in_error = shared | {"status": _STATUSES[Status.RETRACTION]}
    gone = [topic for topic in dict.fromkeys(map(_group, message.taken_back)) if topic not in groups]
    taken_back = [_observation(message, topic, in_error) for topic in gone]
    report = _report(message, shared | {"result": [{"reference": each["fullUrl"]} for each in standing] or None})
    entries = [report, *standing, *taken_back]
    if standing:
        entries.append(device)
    transaction = {"identifier": _identifier(message.uid), "type": "transaction", "entry": entries}
    return Bundle.model_validate(transaction).model_dump_json().encode()


def _group(topic: Topic) -> Topic:
    """Return the topic of the Observation that holds a value."""
    if topic.scope != "total":
        return Topic(_ONE_BREAST, topic.scope)
    if topic.name.value in (each.value for each in codes.MASS_RANGE):
        return Topic(codes.CALCIFICATION_MASS, "total")
    alone = (codes.CALCIFICATION_AREA, codes.CALCIFICATION_MASS, codes.BREAST_COMPOSITION)
    return Topic(next((each for each in alone if each.value == topic.name.value), codes.BAC_VERDICT), "total")


def _uuid(name: str) -> uuid.UUID:
    return uuid.uuid5(uuid.NAMESPACE_OID, name)


def _identifier(name: str) -> Json:
    """It is an OID, because some servers replace an entry's urn:uuid with a reference wherever they find it."""
    return {"system": _URI, "value": f"urn:oid:2.25.{_uuid(name).int}"}


def _search(system: str, value: str) -> str:
    """In a search, a comma would mean "or", and a bar would end the system."""
    parts = (quote(re.sub(r"[\\|,$]", r"\\\g<0>", each), safe=":/") for each in (system, value))
    return f"identifier={'%7C'.join(parts)}"


def _entry(kind: str, name: str, fields: Json) -> Json:
    return {
        "fullUrl": _uuid(name).urn,
        "resource": {"resourceType": kind, "identifier": [_identifier(name)], **fields},
        "request": {"method": "PUT", "url": f"{kind}?{_search(**_identifier(name))}"},
    }


def _concept(code: Code) -> Json:
    return {"coding": [{"system": _SYSTEMS.get(code.scheme, code.scheme), "code": code.value, "display": code.meaning}]}


def _text(value: str) -> str | None:
    """FHIR has no empty strings, and no control characters."""
    return re.sub(r"[\x00-\x1f]", " ", value).strip() or None


def _subject(message: Message, patient_systems: Mapping[str, str]) -> Json:
    """The server is asked to find her only by a system that the site has named: the ID alone could be another's."""
    identity, oid = message.identity, message.order.patient_issuer_oid
    system = patient_systems.get(identity.issuer or oid)
    identifier = {
        "system": system or (f"urn:oid:{oid}" if re.fullmatch(r"[0-2](\.\d+)+", oid) else None),
        "value": _text(identity.patient_id),
        "assigner": {"display": issuer} if (issuer := _text(identity.issuer)) else None,
    }
    return {
        "reference": f"Patient?{_search(system, identity.patient_id)}" if system else None,
        "type": "Patient",
        "identifier": identifier,
        "display": _text(wording.person(identity.patient_name)),
    }


def _report(message: Message, fields: Json) -> Json:
    order = message.order
    numbers = {
        _ACCESSION: message.identity.accession_number,
        _PLACER: order.placer_number,
        _FILLER: order.filler_number,
    }
    requests = [
        {"type": "ServiceRequest", "identifier": {"type": _concept(kind), "value": value}}
        for kind, number in numbers.items()
        if (value := _text(number))
    ]
    study = {"system": "urn:dicom:uid", "value": f"urn:oid:{message.study_uid}"}
    report = {
        "basedOn": requests or None,
        "category": [_concept(_RADIOLOGY)],
        "code": _concept(DIAGNOSTIC_IMAGING_REPORT) | {"text": f"Mammogram analysis ({wording.DISCLAIMER})"},
        "imagingStudy": [{"type": "ImagingStudy", "identifier": study}],
        "conclusion": message.statement.text,
    }
    return _entry("DiagnosticReport", message.report_uid, report | fields)


def _observation(message: Message, topic: Topic, fields: Json) -> Json:
    about = {
        "category": [_concept(_IMAGING)],
        "code": _concept(topic.name),
        "bodySite": _concept(_BODY_SITES[topic.scope]),
    }
    return _entry("Observation", f"{message.report_uid}/{topic.key}", about | fields)


def _values(topic: Topic, group: Sequence[Observation]) -> Json:
    """An Observation is often shown without its report, so each carries the disclaimer."""
    fields: Json = {"note": [{"text": each.note} for each in group if each.note] + [{"text": wording.DISCLAIMER}]}
    for each in group:
        if each.topic == topic:
            fields |= _value(each) | {"method": _concept(each.method) if each.method else None}
        else:
            fields.setdefault("component", []).append({"code": _concept(each.topic.name)} | _value(each))
    return fields


def _value(observation: Observation) -> Json:
    fields: Json = {}
    match observation.value:
        case Quantity(value, unit):
            in_ucum = {"unit": unit.value, "system": _SYSTEMS[unit.scheme], "code": unit.value}
            fields["valueQuantity"] = {"value": f"{value:.6g}", **in_ucum}
        case Code() as code:
            fields["valueCodeableConcept"] = _concept(code)
        case date() as day:
            fields["valueDateTime"] = day
        case str() as text:
            fields["valueString"] = text
    if observation.abnormal:
        fields["interpretation"] = [_concept(_ABNORMAL)]
    return fields


def _device(models: str) -> Json:
    """A Device is a release with its models. Many reports share it, so it is created once and then left alone."""
    name = f"{DEVICE_UID}/{__version__}/{models}"
    device = {
        "deviceName": [{"name": PRODUCT, "type": "model-name"}],
        "type": _concept(codes.ARTIFICIAL_INTELLIGENCE),
        "version": [
            {"type": {"text": "software"}, "value": __version__},
            {"type": {"text": "models"}, "value": models},
        ],
    }
    creation = {"method": "POST", "url": "Device", "ifNoneExist": _search(**_identifier(name))}
    return _entry("Device", name, device) | {"request": creation}
