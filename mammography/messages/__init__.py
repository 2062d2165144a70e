"""A result for systems that do not read DICOM. `message.Message` is what it says; `oru` and `bundle` encode it."""

from enum import StrEnum


class MessageKind(StrEnum):
    HL7 = "hl7"
    FHIR = "fhir"
