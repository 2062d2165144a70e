"""The order that an exam was made for, as the modality copied it from its worklist into the images."""

from pydantic import BaseModel, ConfigDict
from pydicom import Dataset

from mammography.attributes import first, term, text
from mammography.codes import Code

_LONGEST = 64


class Order(BaseModel):
    """Like `Identity`, it is patient data: it goes into messages, and never into logs or names."""

    model_config = ConfigDict(frozen=True)

    placer_number: str = ""
    placer_issuer: str = ""
    filler_number: str = ""
    filler_issuer: str = ""
    visit_number: str = ""
    patient_issuer_oid: str = ""  # names the issuer of her patient ID beyond this hospital
    procedure: Code | None = None

    @classmethod
    def of(cls, dataset: Dataset) -> "Order":
        """Some modalities write the order numbers at the top level, and others in the Request Attributes Sequence."""
        request = first(dataset, "RequestAttributesSequence")

        def number(keyword: str) -> str:
            return _short(dataset, keyword) or _short(request, keyword)

        def issuer(keyword: str) -> str:
            return _short(first(dataset, keyword) or first(request, keyword), "LocalNamespaceEntityID")

        qualifiers = first(dataset, "IssuerOfPatientIDQualifiersSequence")
        is_oid = term(qualifiers, "UniversalEntityIDType") == "ISO"
        coded = first(dataset, "ProcedureCodeSequence") or first(request, "RequestedProcedureCodeSequence")
        procedure = Code(
            *(_short(coded, keyword) for keyword in ("CodeValue", "CodingSchemeDesignator", "CodeMeaning"))
        )
        return cls(
            placer_number=number("PlacerOrderNumberImagingServiceRequest"),
            placer_issuer=issuer("OrderPlacerIdentifierSequence"),
            filler_number=number("FillerOrderNumberImagingServiceRequest"),
            filler_issuer=issuer("OrderFillerIdentifierSequence"),
            visit_number=_short(dataset, "AdmissionID"),
            patient_issuer_oid=_short(qualifiers, "UniversalEntityID") if is_oid else "",
            procedure=procedure if procedure.value else None,
        )

    def __repr__(self) -> str:
        return "Order(...)"

    __str__ = __repr__


def _short(dataset: Dataset, keyword: str) -> str:
    return text(dataset, keyword)[:_LONGEST]
