"""A message as HL7 v2.5.1 ORU^R01, laid out as IHE Results Distribution's Send Imaging Result (RAD-128)."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import hl7
import numpy as np

from mammography.codes import Code
from mammography.messages.message import DIAGNOSTIC_IMAGING_REPORT, Message, Status, control_id
from mammography.messages.observations import Observation, Quantity

# A tuple holds components, and a tuple within it subcomponents. A list holds repetitions.
Components = tuple[str | tuple[str, ...], ...]
Field = str | Components | list[Components]
Segment = tuple[str, Mapping[int, Field]]

_DICOM_STUDY = Code("113014", "DCM", "DICOM Study")
_MAMMOGRAPHY = Code("71651007", "SCT", "Mammography")
# A retraction is a corrected report whose observations are all marked as wrong. The status X would cancel the order,
# which is the mammogram's own.
_REPORT_STATUS = {Status.RESULT: "P", Status.CORRECTION: "C", Status.RETRACTION: "C"}
_OBSERVATION_STATUS = {Status.RESULT: "P", Status.CORRECTION: "C", Status.RETRACTION: "W"}
_LONGEST_LINE = 190  # some receivers hold every value to a string's 199 characters
_ESCAPER = hl7.Message()


@dataclass(frozen=True)
class Routing:
    sending_application: str
    receiving_application: str
    sending_facility: str = ""
    receiving_facility: str = ""
    default_issuer: str = ""  # of her patient ID, when the images give none


def oru(message: Message, routing: Routing) -> bytes:
    segments = [_header(message, routing), *_patient(message, routing), *_order(message), *_results(message)]
    return str(hl7.Message(sequence=[_encoded(*each) for each in segments])).encode()


def _header(message: Message, routing: Routing) -> Segment:
    return "MSH", {
        3: routing.sending_application,
        4: routing.sending_facility,
        5: routing.receiving_application,
        6: routing.receiving_facility,
        7: f"{message.created:%Y%m%d%H%M%S%z}",
        9: ("ORU", "R01", "ORU_R01"),
        10: control_id(message.uid),
        11: "P",
        12: "2.5.1",
        18: "UNICODE UTF-8",
    }


def _patient(message: Message, routing: Routing) -> Iterator[Segment]:
    identity, oid = message.identity, message.order.patient_issuer_oid
    issuer = (identity.issuer, oid, "ISO") if oid else identity.issuer or routing.default_issuer
    patient_id = (identity.patient_id, "", "", issuer)
    yield "PID", {1: "1", 3: patient_id, 5: _names(identity.patient_name), 7: identity.birth_date, 8: identity.sex}
    yield "PV1", {1: "1", 2: "U", 8: _physician(identity.referring_physician), 19: message.order.visit_number}


def _name_parts(group: str) -> tuple[str, ...]:
    """DICOM has the prefix before the suffix, and HL7 after it."""
    family, given, middle, prefix, suffix, *_ = *group.split("^", 4), *[""] * 4
    return family, given, middle, suffix, prefix


def _names(name: str) -> list[Components]:
    """Give the name once for each script that it is written in: alphabetic, ideographic and phonetic."""
    groups = {script: group for script, group in zip("AIP", name.split("=", 2), strict=False) if group.strip("^ ")}
    if not groups:
        return [(*_name_parts(""), "", "U")]  # the field is required, so it says that the name is unspecified
    if list(groups) == ["A"]:
        return [_name_parts(groups["A"])]
    return [(*_name_parts(group), "", "", script) for script, group in groups.items()]


def _physician(name: str) -> Components:
    return "", *_name_parts(name.strip("=").partition("=")[0])


def _order(message: Message) -> Iterator[Segment]:
    identity, order = message.identity, message.order
    placer = (order.placer_number, order.placer_issuer) if order.placer_number else ""
    filler = (order.filler_number, order.filler_issuer) if order.filler_number else identity.accession_number
    procedure = _coded(order.procedure or _MAMMOGRAPHY)
    request: dict[int, Field] = {
        1: "1",
        2: placer,
        3: filler,
        4: procedure,
        7: identity.study_date + identity.study_time[:6] if identity.study_date else "",
        16: _physician(identity.referring_physician),
        18: identity.accession_number,
        22: f"{message.created:%Y%m%d%H%M%S%z}",
        24: "RAD",
        25: _REPORT_STATUS[message.status],
        27: ("", "", "", "", "", "R"),
        44: procedure,
    }
    yield "ORC", {1: "RE", 2: placer, 3: filler}
    yield "OBR", request
    yield "TQ1", {1: "1", 9: ("R", "Routine", "HL70078")}


def _results(message: Message) -> Iterator[Segment]:
    statement, status = message.statement, _OBSERVATION_STATUS[message.status]
    gone, why = ("W", "Retracted") if message.status == Status.RETRACTION else ("D", "No longer applies")
    flag = "A" if any(each.abnormal for each in statement.observations) else ""
    study: dict[int, Field] = {2: "ST", 3: _coded(_DICOM_STUDY), 4: "1", 5: message.study_uid, 11: "O"}
    rows = [(study, "")]  # the fields of each OBX, and its note
    for each in statement.observations:
        rows.append((_observation(each) | {11: status}, each.note))
    for name, scope in message.taken_back:
        rows.append(({2: "ST", 3: _coded(name), 4: scope, 5: why, 11: gone}, ""))
    rows.append(({2: "TX", 3: _coded(DIAGNOSTIC_IMAGING_REPORT), 5: _lines(statement.text), 8: flag, 11: status}, ""))
    for number, (fields, note) in enumerate(rows, 1):
        yield "OBX", {1: str(number), **fields}
        if note:
            yield "NTE", {1: "1", 3: note}


def _observation(observation: Observation) -> dict[int, Field]:
    fields: dict[int, Field] = {3: _coded(observation.topic.name), 4: observation.topic.scope}
    match observation.value:
        case Quantity(value, unit):  # HL7's numbers have no exponent
            number = np.format_float_positional(value, precision=6, fractional=False, trim="-")
            fields |= {2: "NM", 5: number, 6: _coded(unit)}
        case Code() as code:
            fields |= {2: "CE", 5: _coded(code)}
        case date() as day:
            fields |= {2: "DT", 5: f"{day:%Y%m%d}"}
        case str() as text:
            fields |= {2: "TX", 5: _lines(text)}
    if observation.abnormal:
        fields[8] = "A"
    if observation.method:
        fields[17] = _coded(observation.method)
    return fields


def _lines(text: str) -> list[Components]:
    """Start a line, which is a repetition of the field, for each sentence."""
    sentences = re.split(r"(?<=\.) (?=[A-Z])", text)
    return [(line,) for each in sentences for line in textwrap.wrap(each, _LONGEST_LINE)]


def _coded(code: Code) -> Components:
    return code.value, code.meaning, code.scheme


def _encoded(name: str, fields: Mapping[int, Field]) -> hl7.Segment:
    """The library counts the separators as the header's first two fields, as the standard does."""
    start = [name, "|", "^~\\&"] if name == "MSH" else [name]
    rest = [_field(fields.get(number, "")) for number in range(len(start), max(fields) + 1)]
    return hl7.Segment(sequence=_trimmed([*start, *rest]))


def _field(value: Field) -> str:
    if isinstance(value, str):
        return _escaped(value)
    repetitions = value if isinstance(value, list) else [value]
    return str(
        hl7.Field(sequence=[hl7.Repetition(sequence=_trimmed(list(map(_component, each)))) for each in repetitions])
    )


def _component(value: str | tuple[str, ...]) -> str:
    parts = [value] if isinstance(value, str) else value
    return str(hl7.Component(sequence=[_escaped(each) for each in parts]))


def _trimmed(parts: Sequence[str]) -> Sequence[str]:
    while parts and not parts[-1]:
        parts = parts[:-1]
    return parts


def _escaped(text: str) -> str:
    """The library would write other scripts as hexadecimal, so it is given the ASCII alone."""
    if text == '""':  # which would tell the receiver to delete its own value
        return "\\X2222\\"
    printable = re.sub(r"[\x00-\x1f\x7f]", " ", text)  # a control character could end the segment, or the frame
    return re.sub(r"[ -~]+", lambda run: _ESCAPER.escape(run[0]), printable)
