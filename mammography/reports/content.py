"""Structured report content items, and the document around them.

highdicom has no Mammography CAD SR and refuses by-reference items, so both reports are built from these.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from pydicom import Dataset

from mammography import PRODUCT, __version__, codes
from mammography.codes import Code
from mammography.findings import Model
from mammography.header import Header
from mammography.reports import OutputKind
from mammography.reports.context import Context, Reference, assign, item, sop_reference, stamp

CONTAINS = "CONTAINS"
MODIFIER = "HAS CONCEPT MOD"
PROPERTY = "HAS PROPERTIES"
OBSERVATION = "HAS OBS CONTEXT"
ACQUISITION = "HAS ACQ CONTEXT"
INFERRED = "INFERRED FROM"
SELECTED = "SELECTED FROM"

Items = Sequence[Dataset]


def _content(relationship: str, value_type: str, name: Code | None, children: Items, **value: object) -> Dataset:
    content = item(RelationshipType=relationship, ValueType=value_type, **value)
    if name:
        content.ConceptNameCodeSequence = [name.item()]
    if children:
        content.ContentSequence = list(children)
    return content


def container(relationship: str, name: Code, children: Items, template: str | None = None) -> Dataset:
    content = _content(relationship, "CONTAINER", name, children, ContinuityOfContent="SEPARATE")
    if template:
        content.ContentTemplateSequence = [item(MappingResource="DCMR", TemplateIdentifier=template)]
    return content


def code(relationship: str, name: Code, value: Code, children: Items = ()) -> Dataset:
    return _content(relationship, "CODE", name, children, ConceptCodeSequence=[value.item()])


def text(relationship: str, name: Code, value: str) -> Dataset:
    return _content(relationship, "TEXT", name, (), TextValue=value)


def uid(relationship: str, name: Code, value: str) -> Dataset:
    return _content(relationship, "UIDREF", name, (), UID=value)


def number(relationship: str, name: Code, value: float, unit: Code, children: Items = ()) -> Dataset:
    measured = item(NumericValue=f"{value:.6g}", MeasurementUnitsCodeSequence=[unit.item()])
    return _content(relationship, "NUM", name, children, MeasuredValueSequence=[measured])


def image(relationship: str, name: Code | None, target: Header | Reference, children: Items = ()) -> Dataset:
    return _content(relationship, "IMAGE", name, children, ReferencedSOPSequence=[sop_reference(target)])


def coordinates(relationship: str, name: Code, shape: str, points: Iterable[float], source: Dataset) -> Dataset:
    return _content(relationship, "SCOORD", name, [source], GraphicType=shape, GraphicData=list(map(float, points)))


def by_reference(relationship: str, position: Sequence[int]) -> Dataset:
    return item(RelationshipType=relationship, ReferencedContentItemIdentifier=list(position))


def algorithm(relationship: str, model: Model | None) -> list[Dataset]:
    """TID 4019: the model, or the product where no model ran."""
    name, version = (model.name, model.version) if model else (PRODUCT, __version__)
    named = [text(relationship, codes.ALGORITHM_NAME, name), text(relationship, codes.ALGORITHM_VERSION, version)]
    return [*named, text(relationship, codes.ALGORITHM_PARAMETERS, f"SHA-256 {model.sha256}")] if model else named


def _hierarchy(context: Context, targets: Iterable[Header | Reference]) -> list[Dataset]:
    by_series = defaultdict(list)
    for target in targets:
        by_series[target.series_instance_uid].append(sop_reference(target))
    series = [item(SeriesInstanceUID=uid, ReferencedSOPSequence=instances) for uid, instances in by_series.items()]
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
    return stamp(root, context, kind, sop_class, "SR")
