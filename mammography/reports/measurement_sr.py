"""The measurement report (TID 1500), which reporting systems and AI result viewers read."""

from collections.abc import Mapping

from pydicom import Dataset
from pydicom.uid import ComprehensiveSRStorage

from mammography import PRODUCT, codes, wording
from mammography.findings import Amount, ImageFinding
from mammography.reports import OutputKind, content
from mammography.reports.content import CONTAINS, MODIFIER, OBSERVATION
from mammography.reports.context import DEVICE_UID, Context, Reference, new_uid
from mammography.views import SIDES, Side


def measurement_sr(context: Context, segmentations: Mapping[str, Dataset]) -> Dataset:
    """`segmentations` are by the SOP Instance UID of their image."""
    findings = context.findings
    library = [content.image(CONTAINS, None, header) for header in context.sources]
    tree = [
        content.code(OBSERVATION, codes.OBSERVER_TYPE, codes.DEVICE),
        content.uid(OBSERVATION, codes.DEVICE_UID, DEVICE_UID),
        content.text(OBSERVATION, codes.DEVICE_NAME, PRODUCT),
        content.code(MODIFIER, codes.PROCEDURE_REPORTED, codes.IMAGING_PROCEDURE),
        content.container(CONTAINS, codes.IMAGE_LIBRARY, [content.container(CONTAINS, codes.IMAGE_LIBRARY_GROUP, library)]),
    ]
    if findings.used:
        total = "BAC total, one breast only" if findings.unmeasured_breasts else "BAC total"
        groups = [_group(total, None, _amounts(context, findings))]
        groups += [_breast_group(context, side) for side in SIDES if side not in findings.unmeasured_breasts]
        groups += [_image_group(context, image, segmentations.get(image.sop_instance_uid)) for image in findings.used]
        tree.append(content.container(CONTAINS, codes.IMAGING_MEASUREMENTS, groups))

    evaluations = [content.code(CONTAINS, codes.BAC_VERDICT, codes.VERDICTS[findings.bac])] if findings.bac else []
    impression = wording.impression(findings, context.birads_report)
    evaluations.append(content.text(CONTAINS, codes.IMPRESSION_DESCRIPTION, impression))
    tree.append(content.container(CONTAINS, codes.QUALITATIVE_EVALUATIONS, evaluations))
    root = content.container(CONTAINS, codes.MEASUREMENT_REPORT, tree, "1500")
    evidence = [*context.sources, *map(Reference.to, segmentations.values())]
    return content.document(context, OutputKind.MEASUREMENT_SR, ComprehensiveSRStorage, root, evidence)  # type: ignore[arg-type]


def _group(name: str, side: Side | None, results: list[Dataset], segment: list[Dataset] | None = None, uid: str = "") -> Dataset:
    sided = [content.code(MODIFIER, codes.LATERALITY, codes.SIDES[side])] if side else []
    children = [
        content.text(OBSERVATION, codes.TRACKING_IDENTIFIER, name),
        content.uid(OBSERVATION, codes.TRACKING_UID, uid or new_uid()),
        *(segment or ()),
        content.code(MODIFIER, codes.FINDING_SITE, codes.BREAST, sided),
        *results,
    ]
    return content.container(CONTAINS, codes.MEASUREMENT_GROUP, children, "1411" if segment else "1501")


def _amounts(context: Context, amount: Amount, length_mm: float | None = None) -> list[Dataset]:
    def measurement(name: codes.Code, value: float, unit: codes.Code, *modifiers: Dataset) -> Dataset:
        return content.number(CONTAINS, name, value, unit, [*modifiers, *content.algorithm(MODIFIER, model)])

    assert amount.bac_area_mm2 is not None and amount.calcium_mass_mg is not None
    model = context.findings.model("bac")
    method = content.code(MODIFIER, codes.DERIVATION, codes.ESTIMATED if amount.mass_method == "estimated" else codes.MEASURED)
    results = [measurement(codes.CALCIFICATION_AREA, amount.bac_area_mm2, codes.SQUARE_MILLIMETER)]
    if length_mm is not None:
        results.append(measurement(codes.LENGTH, length_mm, codes.MILLIMETER))
    results.append(measurement(codes.CALCIFICATION_MASS, amount.calcium_mass_mg, codes.MILLIGRAM, method))
    if amount.calcium_mass_range_mg and amount.calcium_mass_mg:
        ends = zip(codes.MASS_RANGE, amount.calcium_mass_range_mg, strict=True)
        results += [content.number(CONTAINS, name, value, codes.MILLIGRAM) for name, value in ends]
    return results


def _breast_group(context: Context, side: Side) -> Dataset:
    breast, report = context.findings.breasts[side], context.birads_report
    results = _amounts(context, breast)
    if breast.birads and report != "none":
        for name, value in zip(codes.PROBABILITIES, breast.birads.probabilities, strict=True):
            made_by = content.algorithm(MODIFIER, context.findings.model("birads"))
            results.append(content.number(CONTAINS, name, value, codes.NO_UNITS, made_by))
        if (category := wording.shown_category(breast, report)) is not None:
            follow_up = codes.NORMAL_INTERVAL if category else codes.ADDITIONAL_PROJECTIONS
            results.append(content.code(CONTAINS, codes.ASSESSMENT_CATEGORY, codes.CATEGORIES[category]))
            results.append(content.code(CONTAINS, codes.FOLLOW_UP, follow_up))
        comment = wording.breast_suggestion(breast, report)
        if region := breast.birads.region:
            view = context.header(region.sop_instance_uid).label
            comment += f" in {view} at column {region.column:.0f}, row {region.row:.0f}"
        if category is None:
            comment += ": this is not a negative result"
        results.append(content.text(CONTAINS, codes.COMMENT, wording.sentence(comment)))
    return _group(f"{wording.SIDE_NAMES[side].capitalize()} breast", side, results)


def _image_group(context: Context, image: ImageFinding, segmentation: Dataset | None) -> Dataset:
    header = context.header(image.sop_instance_uid)
    results = _amounts(context, image, image.bac_length_mm)
    if image.mass_note and image.calcium_mass_mg:
        results.append(content.text(CONTAINS, codes.COMMENT, f"The mass is an estimate, as {image.mass_note}."))
    if segmentation is None:
        return _group(f"BAC {header.label}", image.laterality, results)
    segment = content.image(CONTAINS, codes.REFERENCED_SEGMENT, Reference.to(segmentation))
    segment.ReferencedSOPSequence[0].ReferencedSegmentNumber = 1
    where = [
        content.code(CONTAINS, codes.FINDING, codes.VASCULAR_CALCIFICATION),
        segment,
        content.image(CONTAINS, codes.SOURCE_IMAGE_FOR_SEGMENTATION, header),
    ]
    return _group(f"BAC {header.label}", image.laterality, results, where, segmentation.SegmentSequence[0].TrackingUID)
