"""Structured report content items, and the document around them.

highdicom has no Mammography CAD SR and refuses by-reference items, so both reports are built from these.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from io import BytesIO

from pydicom import Dataset
from pydicom.charset import convert_encodings, default_encoding
from pydicom.dataelem import RawDataElement
from pydicom.filereader import data_element_generator

from mammography import PRODUCT, __version__, codes
from mammography.codes import Code
from mammography.findings import Model
from mammography.images.header import Header
from mammography.images.views import Side
from mammography.reports import OutputKind
from mammography.reports.context import (
    Context,
    Reference,
    assign,
    item,
    new_uid,
    series_references,
    sop_reference,
    stamp,
)

CONTAINS = "CONTAINS"
MODIFIER = "HAS CONCEPT MOD"
PROPERTY = "HAS PROPERTIES"
OBSERVATION = "HAS OBS CONTEXT"
ACQUISITION = "HAS ACQ CONTEXT"
INFERRED = "INFERRED FROM"
SELECTED = "SELECTED FROM"

Items = Sequence[Dataset]


@cache
def _encoded_code(keyword: str, concept: Code) -> RawDataElement:
    """Encode a code sequence once for all reports. Codes are half of a report, and nearly all of them repeat.

    pydicom copies such an element to the file as it is. pyproject.toml bounds its version for that reason.
    """
    buffer = BytesIO()
    item(**{keyword: [concept.item()]}).save_as(buffer, implicit_vr=False, little_endian=True)
    (element,) = data_element_generator(BytesIO(buffer.getvalue()), False, True)
    assert isinstance(element, RawDataElement)
    return element


def _with_codes(concepts: Mapping[str, Code | None], **attributes: object) -> Dataset:
    coded = (_encoded_code(keyword, concept) for keyword, concept in concepts.items() if concept)
    dataset = Dataset({element.tag: element for element in coded})
    dataset.set_original_encoding(False, True, default_encoding)  # Otherwise pydicom would decode and encode them.
    assign(dataset, **attributes)
    return dataset


def _content(
    relationship: str, value_type: str, name: Code | None, children: Items, concept: Code | None = None, **value: object
) -> Dataset:
    if children:
        value["ContentSequence"] = list(children)
    concepts = {"ConceptNameCodeSequence": name, "ConceptCodeSequence": concept}
    return _with_codes(concepts, RelationshipType=relationship, ValueType=value_type, **value)


def container(relationship: str, name: Code, children: Items, template: str | None = None) -> Dataset:
    content = _content(relationship, "CONTAINER", name, children, ContinuityOfContent="SEPARATE")
    if template:
        content.ContentTemplateSequence = [item(MappingResource="DCMR", TemplateIdentifier=template)]
    return content


def code(relationship: str, name: Code, value: Code, children: Items = ()) -> Dataset:
    return _content(relationship, "CODE", name, children, value)


def text(relationship: str, name: Code, value: str) -> Dataset:
    return _content(relationship, "TEXT", name, (), TextValue=value)


def uid(relationship: str, name: Code, value: str) -> Dataset:
    return _content(relationship, "UIDREF", name, (), UID=value)


def date(relationship: str, name: Code, value: str) -> Dataset:
    return _content(relationship, "DATE", name, (), Date=value)


def time(relationship: str, name: Code, value: str) -> Dataset:
    return _content(relationship, "TIME", name, (), Time=value)


def number(relationship: str, name: Code, value: float, unit: Code, children: Items = ()) -> Dataset:
    measured = _with_codes({"MeasurementUnitsCodeSequence": unit}, NumericValue=f"{value:.6g}")
    return _content(relationship, "NUM", name, children, MeasuredValueSequence=[measured])


def image(relationship: str, name: Code | None, target: Header | Reference, children: Items = ()) -> Dataset:
    return _content(relationship, "IMAGE", name, children, ReferencedSOPSequence=[sop_reference(target)])


def coordinates(relationship: str, name: Code, shape: str, points: Iterable[float], source: Dataset) -> Dataset:
    return _content(relationship, "SCOORD", name, [source], GraphicType=shape, GraphicData=list(map(float, points)))


def by_reference(relationship: str, position: Sequence[int]) -> Dataset:
    return item(RelationshipType=relationship, ReferencedContentItemIdentifier=list(position))


def algorithm(relationship: str, model: Model | None) -> list[Dataset]:
    """Name the algorithm as in TID 4019: the model, or the product where no model ran."""
    name, version = (model.name, model.version) if model else (PRODUCT, __version__)
    named = [text(relationship, codes.ALGORITHM_NAME, name), text(relationship, codes.ALGORITHM_VERSION, version)]
    return [*named, text(relationship, codes.ALGORITHM_PARAMETERS, f"SHA-256 {model.sha256}")] if model else named


def measurement_group(template: str, name: str, children: Items, tracking_uid: str = "") -> Dataset:
    identifier = text(OBSERVATION, codes.TRACKING_IDENTIFIER, name)
    unique = uid(OBSERVATION, codes.TRACKING_UID, tracking_uid or new_uid())
    return container(CONTAINS, codes.MEASUREMENT_GROUP, [identifier, unique, *children], template)


def finding_site(side: Side | None) -> Dataset:
    sided = [code(MODIFIER, codes.LATERALITY, codes.SIDES[side])] if side else []
    return code(MODIFIER, codes.FINDING_SITE, codes.BREAST, sided)


def image_region(header: Header, shape: str, points: Iterable[float]) -> Dataset:
    return coordinates(CONTAINS, codes.IMAGE_REGION, shape, points, image(SELECTED, None, header))


def _hierarchy(context: Context, targets: Iterable[Header | Reference]) -> list[Dataset]:
    series = series_references(targets, "ReferencedSOPSequence")
    return [item(StudyInstanceUID=context.findings.study_instance_uid, ReferencedSeriesSequence=series)]


def document(
    context: Context, kind: OutputKind, sop_class: str, root: Dataset, evidence: Iterable[Header | Reference]
) -> Dataset:
    del root.RelationshipType
    root.ContentSequence.insert(0, code(MODIFIER, codes.LANGUAGE, codes.ENGLISH))
    assign(
        root,
        CompletionFlag="COMPLETE",
        VerificationFlag="UNVERIFIED",
        PreliminaryFlag="PRELIMINARY",
        PerformedProcedureCodeSequence=[],
        ReferencedPerformedProcedureStepSequence=[],
        CurrentRequestedProcedureEvidenceSequence=_hierarchy(context, evidence),
        CodingSchemeIdentificationSequence=[
            item(CodingSchemeDesignator=codes.PRIVATE_SCHEME, CodingSchemeResponsibleOrganization=PRODUCT)
        ],
    )
    if replaced := context.replaced(kind):
        root.PredecessorDocumentsSequence = _hierarchy(context, replaced)
    stamp(root, context, kind, sop_class, "SR")
    root.set_original_encoding(False, True, convert_encodings(root.SpecificCharacterSet))
    return root
